"""The catalog follows dbt's semantic layer, and the queries that a model runs to compile."""

import tomllib

from callisto_dagster.api import connect as open_api
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster_tests.doubles.pipelines import connect
from callisto_dagster_tests.impact.pull_request_cases import FOLDER, base_of

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

PIVOT = """
{% set plans = dbt_utils.get_column_values(ref('riders'), 'plan') %}
select ride_id, {{ dbt_utils.pivot('bell', plans, then_value='minutes') }} from {{ ref('rides') }} group by 1
"""


def test_trace_follows_metrics_exports_exposures_and_pivots(github):
    cases = tomllib.loads((FOLDER / "dbt-metrics.toml").read_text())
    github.git.commit("main", base_of(cases, "legacy") | {"models/by_plan.sql": PIVOT})
    refresh(connect(github, repository='path = "origin.git"'))
    api = open_api()

    def reached(table, column):
        return {edge.to.name for edge in api.trace(table, column=column).edges}

    fare = reached("bikes.rides", "fare")
    assert {"metric takings", "metric growth", "saved query by_county", "reports.by_county", "board"} <= fare
    assert fare.isdisjoint({"metric member_rides", "bikes.by_plan"})
    assert {"metric member_rides", "bikes.by_plan"} <= reached("bikes.riders", "plan")
    assert "bikes.by_plan" in reached("bikes.rides", "minutes")
