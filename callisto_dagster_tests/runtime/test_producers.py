"""Each producer's way of reporting, folded into executions with their figures."""

import json
from datetime import timedelta

import pytest

from callisto_dagster.model.tables.runtime import (
    EXECUTIONS,
    FOLDED_RUNS,
    JOB_VARIANTS,
    JOB_VERSIONS,
    SourceRead,
)
from callisto_dagster.services.steps import events
from callisto_dagster_tests.runtime.events import SNOWFLAKE, dataset, day, load, model, new_id, run, save

SELECT = "select id from shop.raw.orders"


def figures(row):
    return row.duration_ms, row.rows_returned, row.bytes_returned, row.bytes_scanned, row.records_read


def load_folder(workspace, *paths):
    events.STEP.load(workspace, paths, None)
    return load(workspace, [])


def production_versions(store):
    counts = {}
    for row in store.rows(JOB_VERSIONS):
        counts[row.job_name] = counts.get(row.job_name, 0) + (row.environment == "production")
    return counts


@pytest.mark.parametrize("database", ["postgres", "duckdb"])
@pytest.mark.parametrize("mode", ["default", "structured-logs"])
def test_real_dbt_events(workspace, shared, database, mode):
    *merged, preview = sorted((shared / f"openlineage/events/dbt-{database}-{mode}").iterdir())
    store = load_folder(workspace, *merged)

    def production():
        tables = (EXECUTIONS, JOB_VARIANTS, JOB_VERSIONS)
        return [
            sorted(repr(row) for row in store.rows(table) if row.environment == "production")
            for table in tables
        ]

    before = production()
    load_folder(workspace, preview)
    assert production() == before
    versions = production_versions(store)
    assert versions.pop("model.shop.revenue_daily") == 2
    assert set(versions.values()) == {1}
    assert {row.pull_request for row in store.rows(EXECUTIONS) if row.environment != "production"} == {42}


def test_real_airflow_events(workspace, shared):
    versions = production_versions(load_folder(workspace, shared / "openlineage/events/airflow3-postgres"))
    assert versions == {"orders_etl": 1, "orders_etl.load_daily": 2} | {
        f"orders_etl.{task}": 1 for task in ("report", "check", "flaky_export")
    }


def test_real_dbt_on_snowflake_does_not_report_one_row(workspace, shared):
    rows = load_folder(workspace, shared / "openlineage/events/dbt-snowflake-default").rows(EXECUTIONS)
    assert [row.rows_returned for row in rows] == [None] * 5


def test_dbt_reports_real_row_counts_elsewhere(workspace):
    reported = [
        model(0, SELECT, platform=SNOWFLAKE, rows=1),
        model(1, SELECT, platform=SNOWFLAKE, rows=70),
        model(2, SELECT, rows=1),
    ]
    rows = sorted(load(workspace, reported).rows(EXECUTIONS), key=lambda row: row.started_at)
    assert [row.rows_returned for row in rows] == [None, 70, 1]


def built(job, at, sql, platform, kind=None, size=None):
    """A run of a dbt model that reports 500 rows. `kind` is the type of its column."""
    output = dataset(
        "shop.mart.t", platform, {"schema": {"fields": [{"name": "id", "type": kind}]}}, 500, size
    )
    return run(f"model.shop.{job}", at, sql, writes=[output], kind="DBT MODEL")


def test_the_sizes_in_dbts_catalog_are_not_a_runs_figures(workspace):
    cases = {
        ("snowflake://a", "NUMBER", 900): (None, None),
        ("snowflake://b", None, 900): (None, None),
        ("bigquery", "INT64", 900): (None, None),
        ("redshift://db:5439", "integer", None): (None, None),
        ("bigquery", None, 900): (500, 900),
        ("postgres://db:5432", "integer", None): (500, None),
    }
    reported = [built(f"m{n}", n, SELECT, *case) for n, case in enumerate(cases)]
    rows = sorted(load(workspace, reported).rows(EXECUTIONS), key=lambda row: row.started_at)
    assert [(row.rows_returned, row.bytes_returned) for row in rows] == list(cases.values())


def test_a_comparison_says_why_dbts_rows_are_left_out(callisto):
    edits = enumerate([SELECT, f"{SELECT} where id > 9"])
    callisto("ingest", save(built("orders", at, sql, "bigquery", "INT64", 900) for at, sql in edits))
    compared = callisto("compare", "orders", "--format", "json").json
    assert [change["metric"] for change in compared["changes"]] == ["duration_ms"]
    assert "catalog.json" in compared["notes"][0]


def logged_model(at, *statements):
    parent = ("model.shop.orders", new_id())
    output = dataset("shop.mart.orders", facets={"dbt_model": {"config": {"materialized": "table"}}})
    children = [
        run(
            f"{parent[0]}.sql.{n}",
            day(at) + timedelta(seconds=n),
            sql,
            seconds=1,
            reads=[],
            writes=[],
            kind="DBT SQL",
            parent=parent,
        )
        for n, sql in enumerate(statements, 1)
    ]
    return [run(parent[0], at, kind="DBT MODEL", writes=[output], run_id=parent[1]), *children]


def test_both_dbt_naming_modes_are_one_job_and_version(workspace):
    logged = logged_model(
        1,
        "BEGIN",
        "insert into shop.audit.log select 'orders', 17",
        f'/* {{"app": "dbt"}} */ create table "shop"."mart"."orders__dbt_tmp" as ({SELECT});',
        'alter table "shop"."mart"."orders__dbt_tmp" rename to "orders"',
    )
    store = load(workspace, [model(0, SELECT, "table"), *logged])
    assert [(row.job_name, row.version) for row in store.rows(EXECUTIONS)] == [("model.shop.orders", 1)] * 2


def test_statements_that_arrive_before_their_model_join_it_later(workspace):
    parent, *children = logged_model(0, f"create table shop.mart.orders as ({SELECT})")
    assert [row.state for row in load(workspace, children).rows(EXECUTIONS)] == ["RUNNING"]
    assert [row.state for row in load(workspace, [parent]).rows(EXECUTIONS)] == ["COMPLETE"]


def test_a_statement_that_names_its_parent_late_leaves_no_job_behind(workspace):
    parent, (start, end) = logged_model(0, SELECT)
    load(workspace, [parent, [start | {"run": {"runId": start["run"]["runId"]}}]])
    assert [row.job_name for row in load(workspace, [[end]]).rows(EXECUTIONS)] == ["model.shop.orders"]


def test_scratch_tables_are_folded_away(workspace):
    work = "mart.work_20260102"
    sql = f"create table {work} as {SELECT}; insert into mart.orders select * from {work}; drop table {work}"
    scratch = [dataset("shop.mart.work_20260102", rows=9), dataset("shop.mart.orders__dbt_tmp", rows=9)]
    reported = run(
        "load",
        0,
        sql,
        reads=["shop.raw.orders", *scratch],
        writes=[*scratch, dataset("shop.mart.orders", rows=5)],
    )
    (row,) = load(workspace, [reported]).rows(FOLDED_RUNS)
    assert [d.name for d in row.inputs + row.outputs] == ["shop.raw.orders", "shop.mart.orders"]
    assert row.rows_returned == 5


def test_a_script_that_fails_midway_makes_no_version(workspace):
    reported = []
    for at, state, statements in (
        (0, "COMPLETE", ["delete from o", "insert into o select 1"]),
        (1, "FAIL", ["delete from o"]),
    ):
        task = ("dag.load", new_id())
        reported.append(run(task[0], at, state=state, run_id=task[1]))
        reported += [run(f"dag.load.query.{n}", at, sql, parent=task) for n, sql in enumerate(statements)]
    assert [row.version for row in load(workspace, reported).rows(EXECUTIONS)] == [1, 1]


def test_spark_siblings_are_one_execution_and_the_application_sums_them(workspace):
    app, written = ("app", new_id()), dataset("lake/out/dt=2026-03-02", "s3://b", rows=40, size=900)
    read = dataset("lake/in", "s3://b", rows=100, size=5000)
    common = {"kind": "SPARK SQL_JOB", "parent": app}
    reported = [
        run("app", 0, seconds=300, reads=[], writes=[], kind="SPARK APPLICATION", run_id=app[1]),
        run("app.ctas.out_1772424000000", 0, SELECT, seconds=20, reads=[], writes=[written], **common),
        run(
            "app.insert.out",
            day(0) + timedelta(seconds=2),
            SELECT,
            seconds=17,
            reads=[read],
            writes=[written],
            **common,
        ),
        run(
            "app.save.other",
            day(0) + timedelta(seconds=60),
            reads=[read],
            writes=[dataset("other", "s3://b", rows=2)],
            **common,
        ),
    ]
    rows = {row.job_name: row for row in load(workspace, reported).rows(EXECUTIONS)}
    assert set(rows) == {"app", "app.ctas.out", "app.save.other"}
    assert figures(rows["app.ctas.out"]) == (20_000, 40, 900, 5000, [SourceRead("lake/in", 100)])
    assert figures(rows["app"]) == (300_000, 42, 900, 10_000, [SourceRead("lake/in", 200)])


def test_trino_runs_are_named_after_what_they_write(workspace):
    statistics = {
        "writtenRows": "7",
        "outputRows": "1",
        "writtenBytes": "70",
        "physicalInputBytes": "900",
        "physicalInputRows": "55",
    }
    reported = [
        run(
            f"2026030{n}_040000_0000{n}_abcde",
            n,
            f"insert into mart.orders {SELECT}",
            trino_query_statistics=statistics,
        )
        for n in (1, 2)
    ]
    rows = load(workspace, reported).rows(EXECUTIONS)
    assert [(row.job_name, row.version) for row in rows] == [("shop.mart.orders", 1)] * 2
    assert figures(rows[0]) == (30_000, 7, 70, 900, [SourceRead("shop.raw.orders", 55)])


def test_producers_own_facets(workspace):
    properties = json.dumps({"statistics": {"query": {"totalBytesProcessed": "1234"}}})
    scanned = dataset("t", icebergScanReport={"scanMetrics": {"totalFileSizeInBytes": 800}})
    committed = dataset(
        "u", icebergCommitReport={"commitMetrics": {"addedRecords": 6, "addedFilesSizeInBytes": 60}}
    )
    plugin = {
        "durationNs": "2500000000",
        "recordsWritten": "3",
        "bytesWritten": "30",
        "bytesRead": "300",
        "recordsRead": "33",
    }
    reported = [
        run(
            "bigquery", 0, bigQueryJob={"cached": False, "billedBytes": 10_485_760, "properties": properties}
        ),
        run("cached", 0, bigQueryJob={"cached": True, "billedBytes": 0}),
        run("iceberg", 0, reads=[scanned], writes=[committed]),
        run("plugin", 0, seconds=0, reads=["a", "b"], **plugin),
        run(
            "malformed",
            0,
            trino_query_statistics=[1],
            bigQueryJob={"properties": "{", "billedBytes": {}},
            durationNs="soon",
            airflow=3,
        ),
    ]
    rows = {row.job_name: row for row in load(workspace, reported).rows(EXECUTIONS)}
    assert (rows["bigquery"].bytes_scanned, rows["bigquery"].cached, rows["cached"].cached) == (
        1234,
        False,
        True,
    )
    assert figures(rows["iceberg"]) == (30_000, 6, 60, 800, [])
    assert figures(rows["plugin"]) == (2500, 3, 30, 300, [SourceRead("(all sources)", 33)])
    assert figures(rows["malformed"]) == (30_000, None, None, None, [])


def test_partitions_make_one_variant_and_a_job_event_makes_its_own(workspace):
    reported = [run("spark", n, writes=[dataset(f"out/dt=2026-03-0{n}", "s3://b")]) for n in (1, 2, 3)]
    static = {
        key: value for key, value in run("declared", 0, SELECT)[0].items() if key not in ("run", "eventType")
    }
    variants = {row.job_name: row for row in load(workspace, [*reported, [static]]).rows(JOB_VARIANTS)}
    assert (len(variants), variants["spark"].executions) == (2, 3)
    assert [(s.text, s.dialect) for s in variants["declared"].statements] == [(SELECT, "postgres")]


def test_times_at_the_ends_of_the_calendar_do_no_harm(workspace):
    reported = [
        run("odd", day(0).replace(year=year, month=month, day=date), f"select {year} from t")
        for year, month, date in ((1900, 1, 1), (2199, 12, 30))
    ]
    # An event that is dated in the future is held back.
    rows = load(workspace, reported, with_regressions=True).rows(EXECUTIONS)
    assert [row.started_at.year for row in rows] == [1900]
