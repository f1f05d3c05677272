"""However the input is split and ordered, the tables are those of a rebuild, and of one refresh over all."""

from pathlib import Path
from random import Random

import polars as pl
import pytest

from callisto_dagster.model.tables.catalog import COLUMNS, CONSUMERS
from callisto_dagster.services.admin.upkeep import maintain, rebuild
from callisto_dagster.services.derive.catalog import part
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.steps import events
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.faults.daily import DailyJob, daily_waves
from callisto_dagster_tests.faults.estate import Estate, copy_store
from callisto_dagster_tests.faults.other_sources import in_snowflake, write_other_sources
from callisto_dagster_tests.faults.refreshing import check_refreshes, derive, rebuilt, tables_of
from callisto_dagster_tests.faults.tables import ORDERLESS, contents, differences
from callisto_dagster_tests.runtime.events import POSTGRES, dataset, run, save


@pytest.mark.parametrize("seed", [1])
def test_refreshes_in_waves_equal_a_rebuild(tmp_path, home, seed):
    estate = Estate(tmp_path / "estate", waves=3, seed=seed)
    workspace = estate.open(home)
    for wave in estate.waves:
        estate.deliver(wave)
        refresh(workspace)
    in_waves = contents(workspace)
    rebuild(workspace)
    assert differences(in_waves, contents(workspace)) == {}


def test_they_equal_one_refresh_over_everything(history, home):
    workspace = history.estate.open(home)
    refresh(workspace)
    assert all(history.tables[name] for name in ("column_lineage", "job_versions", "quality_assertions"))
    assert differences(history.tables, contents(workspace, ORDERLESS)) == {}


def test_maintenance_after_a_kill_changes_nothing_that_follows(history, home):
    midway = next(commit for commit in history.commits if commit.table == "executions")
    workspace = history.estate.open(copy_store(midway.home, home))
    maintain(workspace, unused_hours=0)
    refresh(workspace)
    assert differences(contents(workspace), history.tables) == {}


def test_new_events_rebuild_a_part_of_a_graph_that_has_other_sources_too(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "MAX_SHARE", 2)
    write_other_sources(count=27)
    waves = in_snowflake(daily_waves(4, 15, count=27, changing=0.02))
    ways = check_refreshes(tmp_path, waves, seed=4, first=12, compared=(14,))
    assert ways["part"] >= 1


def test_an_alias_and_a_rule_that_come_and_go_between_new_events(tmp_path, home):
    edited = f"""
    [catalog.aliases]
    "{POSTGRES}/shop.mart.t1" = "{POSTGRES}/shop.mart.t2"
    [[environments.rules]]
    job = "job_3"
    environment = "development"
    """
    waves, jobs = daily_waves(2, 8, count=9), []
    for config, days in (("", range(6)), (edited, [6]), ("", [7])):
        Path("callisto.toml").write_text(config)
        workspace = open_workspace(home=home)
        events.STEP.load(workspace, [save(waves[day] for day in days)], None)
        jobs.append(derive(workspace)["catalog"]["jobs"])
        if days != range(6):
            again = rebuilt(workspace, tmp_path / f"rebuilt-{len(jobs)}")
            assert differences(tables_of(workspace), tables_of(again)) == {}
    assert jobs[1] < jobs[2]


def test_a_new_column_reaches_views_code_and_dashboards_in_a_part(tmp_path, home, monkeypatch):
    monkeypatch.setattr(part, "MAX_SHARE", 2)
    write_other_sources(count=15)
    workspace, chance = open_workspace(home=home), Random(1)
    sources = ["shop.raw.orders", *(f"shop.mart.t{n // 2}" for n in range(1, 15))]
    jobs = [DailyJob(n, "model", source, f"shop.mart.t{n}") for n, source in enumerate(sources)]
    events.STEP.load(workspace, [save(in_snowflake([job.run(chance, 0, failing=0) for job in jobs]))], None)
    refresh(workspace)
    jobs[4].extra = ["extra_4"]
    events.STEP.load(workspace, [save(in_snowflake([job.run(chance, 1, failing=0) for job in jobs]))], None)
    facts = derive(workspace)["catalog"]
    assert 0 < facts["jobs rebuilt"] < facts["jobs"] * 0.7
    view = workspace.store.frame(COLUMNS, pl.col("name") == "shop.mart.v9")
    assert "extra_4" in view["column"]
    assert differences(tables_of(workspace), tables_of(rebuilt(workspace, tmp_path / "rebuilt"))) == {}


def test_an_exposure_follows_its_models_as_they_change(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr(part, "MAX_SHARE", 2)
    exposed = {"dbt_exposures": {"exposures": [{"name": "board", "type": "dashboard"}]}}
    unexposed = {"dbt_exposures": {"exposures": []}}
    days = [
        {"a": ("id", {}), "b": ("id", {}), "other": ("id", {})},
        {"a": ("id", exposed), "b": ("id", exposed)},
        {"a": ("id, amount", exposed)},
        {"b": ("id", unexposed)},
    ]
    rebuilt_jobs = []
    for today, models in enumerate(days):
        runs = [
            run(
                name,
                today,
                f"select {columns} from shop.raw.{name}",
                reads=[f"shop.raw.{name}"],
                writes=[dataset(f"shop.mart.{name}", facets=facets)],
            )
            for name, (columns, facets) in models.items()
        ]
        events.STEP.load(workspace, [save(runs)], None)
        rebuilt_jobs.append(derive(workspace)["catalog"]["jobs rebuilt"])
        if today > 1:
            assert (
                differences(tables_of(workspace), tables_of(rebuilt(workspace, tmp_path / str(today)))) == {}
            )
    assert [row.name for row in workspace.store.rows(CONSUMERS)] == ["board"]
    assert rebuilt_jobs[2] < rebuilt_jobs[1]
