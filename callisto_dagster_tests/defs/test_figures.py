"""The sample's job versions and regressions, as the Dagster UI is given them."""

import dagster as dg
from msgspec.structs import replace

from callisto_dagster.defs import figures
from callisto_dagster.defs.estate.sensor import estate_sensor
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.model.tables.runtime import JOB_VERSION_STATS, JOB_VERSIONS, REGRESSIONS
from callisto_dagster.services.questions import recent_versions

METRICS = ("Duration", "Rows returned", "Bytes returned", "Bytes scanned", "Records read")


def holds_the_versions(page):
    preview, production = (
        next(row for row in page.splitlines() if row.startswith(f"| v{n}")) for n in (8, 7)
    )
    assert all(metric in page for metric in METRICS)
    assert all(cell in preview for cell in ("51 s", "18,420", "2.1 MB", "4.8 GB", "368,400", "#42"))
    assert "1.2 GB" in production
    return page.startswith("![") and "raw.orders" in page


def test_the_tables_of_versions_show_each_jobs_figures(sample):
    for table in (JOB_VERSIONS, JOB_VERSION_STATS):
        assert holds_the_versions(
            figures.table_figures(sample.store, table)["versions of orders_ingest"].value
        )


def test_the_statistics_take_over_what_the_same_run_showed_on_the_versions(sample, workspace):
    shown = figures.table_figures(sample.store, JOB_VERSIONS)
    assert figures.table_figures(workspace.store, JOB_VERSION_STATS, shown | {"Delta version": 3}) == shown


def test_jobs_past_the_budget_are_counted(sample, monkeypatch):
    monkeypatch.setattr(recent_versions, "MAX_EXECUTIONS", 1)
    shown = figures.table_figures(sample.store, JOB_VERSIONS)
    assert list(shown) == ["versions of orders_ingest", "other jobs"]


def test_ended_regressions_are_shown_too(sample, workspace):
    (row,) = sample.store.rows(REGRESSIONS)
    workspace.store.replace(REGRESSIONS, [row, replace(row, rank=2, job_name="mended", ongoing=False)])
    shown = figures.table_figures(workspace.store, REGRESSIONS)
    assert (shown["ongoing"], shown["ended"]) == (1, 1)
    assert "`mended`" in shown["ended regressions"].value
    assert "](data:image/svg+xml" in shown["ended regressions"].value


def test_a_table_shows_the_versions_of_the_job_that_writes_it(sample, monkeypatch):
    monkeypatch.delenv("CALLISTO_DAGSTER_URL", raising=False)
    monkeypatch.setattr(CallistoResource, "workspace", lambda _: sample)
    instance = dg.DagsterInstance.ephemeral()
    estate_sensor(dg.build_sensor_context(instance), callisto=CallistoResource())
    key = dg.AssetKey(["snowflake", "acme-prod", "analytics", "staging", "stg_orders"])
    (latest,) = instance.fetch_materializations(key, 1).records
    assert holds_the_versions(latest.asset_materialization.metadata["versions of orders_ingest"].value)
