"""Which runs are production."""

from pathlib import Path

import pytest

from callisto_dagster.model.config.catalog import EnvironmentRule
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.runtime import EXECUTIONS
from callisto_dagster.runtime.executions.environments import RunTraits, classify
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.runtime.events import POSTGRES, load, model, run


def placed(*written, rules=(), namespace=POSTGRES):
    datasets = tuple(Dataset(namespace, name) for name in written)
    return tuple(classify(RunTraits(Job("etl", "load"), "main", None, datasets, ()), rules))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shop.dbt_cloud_pr_1234_42.orders", ("preview", 42)),
        ("SHOP.DBT_CLOUD_PR_1234_42_MARTS.ORDERS", ("preview", 42)),
        ("shop.pr_42.orders", ("preview", 42)),
        ('"SHOP"."CI_PR_42"."ORDERS"', ("preview", 42)),
        ("SHOP_CLONE_42.mart.orders", ("preview", 42)),
        ("lake/pr-42/orders", ("preview", 42)),
        ("shop.dbt_ci.orders", ("preview", None)),
        ("shop_dev.mart.orders", ("development", None)),
        ("shop.staging.orders", ("production", None)),
        ("shop.devices.pr_42", ("production", None)),
        ("shop.gdpr_2.orders", ("production", None)),
        ("shop_clone_20260101.mart.orders", ("production", None)),
        ("/home/dev/orders", ("production", None)),
    ],
)
def test_defaults(name, expected):
    assert placed(name) == expected


def test_redshifts_first_database_is_not_a_developers():
    assert placed("dev.mart.orders", namespace="redshift://c:5439") == ("production", None)


def test_a_job_that_writes_any_production_table_is_production():
    assert placed("shop.pr_1.orders", "shop.mart.orders") == ("production", None)


def test_the_first_rule_that_matches_decides():
    rules = (
        EnvironmentRule("production", writes="*.pr_2024.*"),
        EnvironmentRule("preview", writes="review{pr}.*", branch="m*"),
        EnvironmentRule("development", job_namespace="laptop"),
    )
    assert placed("shop.pr_2024.releases", rules=rules) == ("production", None)
    assert placed("REVIEW17.mart.orders", rules=rules) == ("preview", 17)
    assert placed("shop.pr_5.orders", rules=rules) == ("preview", 5)


def test_a_changed_rule_applies_to_stored_runs(workspace):
    load(workspace, [run("load", 0, namespace="laptop")])
    Path("callisto.toml").write_text(
        '[[environments.rules]]\nenvironment = "development"\njob_namespace = "lap*"'
    )
    assert [row.environment for row in load(open_workspace(), []).rows(EXECUTIONS)] == ["development"]


def test_a_rule_with_no_pattern_is_refused():
    Path("callisto.toml").write_text('[[environments.rules]]\nenvironment = "preview"')
    with pytest.raises(ConfigError, match="at least one of"):
        open_workspace()


def test_other_environments_are_matched_to_the_production_job(workspace):
    sql = "select a from t"
    reported = [
        model(0, sql, "table"),
        model(1, sql, "table", schema="dbt_someone", namespace="laptop"),
        model(2, sql, "table", schema="pr_3", namespace="ci"),
        run("nightly.totals", 3, sql, writes=["shop.mart.totals"]),
        run("ci_build", 4, sql, writes=["shop_clone_3.mart.totals"], namespace="ci"),
    ]
    rows = sorted(load(workspace, reported).rows(EXECUTIONS), key=lambda row: row.started_at)
    assert [(row.job_namespace, row.job_name, row.environment) for row in rows] == [
        ("etl", "model.shop.orders", "production"),
        ("etl", "model.shop.orders", "development"),
        ("etl", "model.shop.orders", "preview"),
        ("etl", "nightly.totals", "production"),
        ("etl", "nightly.totals", "preview"),
    ]
