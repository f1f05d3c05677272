"""Snowflake's query history, joined to executions or standing alone."""

import csv
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest

from callisto_dagster.model.tables.runtime import EXECUTIONS, FOLDED_RUNS, JOB_VARIANTS, JOB_VERSIONS
from callisto_dagster.model.tables.snowflake import QUERIES, QueryRow
from callisto_dagster.services.derive.refresh import snapshot_tables
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.runtime.events import SNOWFLAKE, dataset, day, load, model, new_id, run, save

SELECT = "select id from shop.raw.orders"
INSERT = f"insert into shop.mart.orders {SELECT}"
NODE = ' /* {"app": "dbt", "node_id": "model.shop.orders"} */'
TABLES = {
    "reads": [dataset("SHOP.RAW.ORDERS", SNOWFLAKE)],
    "writes": [dataset("SHOP.MART.ORDERS", SNOWFLAKE)],
}


def query(at, text=INSERT, second=1, **more):
    started_at = day(at) + timedelta(seconds=second)
    given = {
        "query_id": new_id(),
        "status": "success",
        "elapsed_ms": 2000,
        "bytes_scanned": 1000,
        "session_id": "1",
    } | more
    return QueryRow(
        SNOWFLAKE,
        batch=0,
        started_at=started_at,
        ended_at=started_at + timedelta(seconds=2),
        query_text=text,
        **given,
    )


def with_history(workspace, reported, queries):
    batch = (workspace.store.version(QUERIES) or 0) + 1 + workspace.store.count(QUERIES)
    for row in queries:
        row.batch = batch
    workspace.store.upsert(QUERIES, queries)
    return sorted(load(workspace, reported).rows(EXECUTIONS), key=lambda row: row.started_at)


def test_a_query_id_counts_once_and_rows_are_those_written(workspace):
    task = ("dag.load", new_id())
    reported = [
        run(task[0], 0, INSERT, run_id=task[1], query_id="Q1", **TABLES),
        run("dag.load.query.1", 0, INSERT, parent=task, query_id="q1", reads=[], writes=[]),
    ]
    written = query(
        0,
        query_id="q1",
        rows_written_to_result=1,
        bytes_written_to_result=9,
        rows_inserted=70,
        bytes_written=700,
    )
    (row,) = with_history(workspace, reported, [written])
    assert (row.duration_ms, row.wall_ms, row.rows_returned, row.bytes_returned, row.bytes_scanned) == (
        2000,
        30_000,
        70,
        700,
        1000,
    )


def test_dbts_comment_finds_the_scratch_table_that_does_the_scanning(workspace):
    queries = [
        query(
            0,
            f"create or replace temporary table shop.mart.orders__dbt_tmp as ({SELECT}){NODE}",
            rows_inserted=50,
            bytes_scanned=9000,
        ),
        query(
            0,
            f"merge into shop.mart.orders using shop.mart.orders__dbt_tmp s on true{NODE}",
            5,
            query_id="m",
            rows_inserted=30,
            rows_updated=20,
        ),
        query(0, f"insert into shop.audit.log values (1){NODE}", 9, rows_inserted=1, bytes_scanned=0),
        query(0, f"create table shop.pr_5.orders as ({SELECT}){NODE}", 2, rows_inserted=3),
    ]
    rows = with_history(workspace, [model(0, SELECT, platform=SNOWFLAKE, query_id="m", rows=1)], queries)
    assert [(row.job_name, row.environment, row.rows_returned, row.bytes_scanned) for row in rows] == [
        ("model.shop.orders", "production", 50, 10_000),
        ("model.shop.orders", "preview", 3, 1000),
    ]


@pytest.mark.parametrize(
    "tag",
    [
        "dag.report",
        "report",
        '{"dag_id": "dag", "task_id": "report"}',
        "run 00000000-0000-4000-8000-000000000001",
    ],
)
def test_a_tag_ties_a_read_to_the_run_that_was_under_way(workspace, tag):
    reported = [
        run("dag.report", 0, SELECT, run_id="00000000-0000-4000-8000-000000000001", writes=[]),
        run("dag.report", 1, SELECT, writes=[]),
    ]
    read = query(0, SELECT, query_tag=tag, rows_written_to_result=12, bytes_written_to_result=340)
    rows = with_history(workspace, reported, [read])
    assert [(row.rows_returned, row.bytes_returned) for row in rows] == [(12, 340), (None, None)]


def test_a_late_event_claims_the_query_that_stood_alone(workspace):
    assert [row.job_name for row in with_history(workspace, [], [query(0)])] == ["shop.mart.orders"]
    (row,) = with_history(workspace, [run("load", 0, INSERT, **TABLES)], [])
    assert (row.job_name, row.bytes_scanned) == ("load", 1000)


def test_jobs_seen_only_in_the_history_get_versions_and_numbers(workspace):
    queries = [query(0, "select * from shop.mart.orders", 900, query_type="SELECT")]
    for at, column in enumerate("aab"):
        script = [
            ("begin", None),
            (
                f"create temp table work as select {column} from raw.orders where d = '{day(at):%Y-%m-%d}'",
                40,
            ),
            (f"delete from orders where d = '{day(at):%Y-%m-%d}'", 0),
            ("insert into orders select * from work", 40),
        ]
        queries += [
            query(at, text, 3 * n, rows_inserted=rows, database="shop", schema="mart")
            for n, (text, rows) in enumerate(script)
        ]
    rows = with_history(workspace, [], queries)
    assert [(row.job_name, row.version, row.rows_returned, row.bytes_scanned) for row in rows] == [
        ("shop.mart.orders", version, 40, 3000) for version in (1, 1, 2)
    ]
    (variant,) = [row for row in workspace.store.rows(JOB_VARIANTS) if row.current]
    assert [d.name for d in variant.inputs + variant.outputs] == ["shop.raw.orders", "shop.mart.orders"]


def test_runs_a_minute_apart_stay_apart_when_an_export_has_no_sessions(workspace):
    queries = [query(0, INSERT + " limit 9" * (n > 1), 60 * n, session_id=None) for n in range(4)]
    assert [row.version for row in with_history(workspace, [], queries)] == [1, 1, 2, 2]


def test_an_export_with_no_text_still_gives_a_writes_figures(workspace):
    bare = query(0, None, query_id="q", query_type="MERGE", rows_written_to_result=1, rows_updated=8)
    (row,) = with_history(workspace, [run("load", 0, query_id="q", **TABLES)], [bare])
    assert (row.rows_returned, row.bytes_scanned) == (8, 1000)


def test_a_reused_result_is_cached_and_a_secure_view_is_not_zero(workspace):
    reported = [run("report", at, SELECT, writes=[], query_id=f"q{at}") for at in (0, 1)]
    common = {"bytes_scanned": 0, "rows_written_to_result": 5}
    rows = with_history(
        workspace,
        reported,
        [query(at, SELECT, query_id=f"q{at}", elapsed_ms=ms, **common) for at, ms in ((0, 60), (1, 9000))],
    )
    assert [(row.cached, row.bytes_scanned) for row in rows] == [(True, None), (False, None)]


def compared(workspace, callisto):
    workspace.store.publish(snapshot_tables(), "")
    return callisto("compare", "load", "--format", "json").json


def test_pending_then_measured_without_blame_for_the_queue(workspace, callisto):
    reported = [
        run("load", at, INSERT + " limit 9" * (at == 3), query_id=f"q{at}", **TABLES) for at in range(4)
    ]
    with_history(
        workspace, reported, [query(at, query_id=f"q{at}", warehouse_size="Small") for at in range(3)]
    )
    waiting = compared(workspace, callisto)
    assert (waiting["case"], waiting["after"]["bytes_scanned"], waiting["before"]["duration_ms"]) == (
        "pending",
        None,
        2000,
    )

    with_history(workspace, [], [query(3, query_id="q3", elapsed_ms=62_000, waiting_ms=60_000)])
    queued = compared(workspace, callisto)
    assert (queued["case"], queued["changes"][0]["direction"]) == ("measured", "unclear")

    with_history(workspace, [], [query(3, query_id="q3", warehouse_size="Large")])
    assert "warehouse size differs" in compared(workspace, callisto)["notes"][0]


def test_any_order_of_arrival_gives_the_same_tables(workspace, tmp_path):
    random, events, queries = Random(0), [], []
    for number in range(12):
        at, task = number * 0.415, ("dag.load", new_id())
        sql = f"{INSERT} where n > {number // 5}"
        events += run(task[0], at, run_id=task[1], **TABLES) + run(
            "dag.load.query.1", at, sql, parent=task, query_id=f"q{number}"
        )
        events += model(at, SELECT, platform=SNOWFLAKE, schema="other")
        queries += [
            query(at, sql, query_id=f"q{number}"),
            query(at, f"create table shop.other.orders as {SELECT}{NODE}"),
            query(at, "delete from a.b.c"),
        ]
    whole = open_workspace(home=tmp_path / "whole")
    with_history(whole, [events], queries)
    random.shuffle(events)
    random.shuffle(queries)
    for part in range(3):
        with_history(workspace, [events[part::3]], queries[part::3])
    for table in (FOLDED_RUNS, EXECUTIONS, JOB_VERSIONS, JOB_VARIANTS):
        assert workspace.store.frame(table).sort(table.key).equals(whole.store.frame(table).sort(table.key))


def two_versions(first_at):
    """Events, and the rows of Snowflake's views, for three runs of each of two versions."""
    reported, views = [], {"query_history": [], "operator_stats": [], "query_attribution_history": []}
    for number in range(6):
        at, factor, query_id = first_at + timedelta(hours=number), 1 if number < 3 else 4, new_id()
        sql = INSERT + " where d > current_date - 7" * (factor == 1)
        reported.append(run("orders_ingest", at, sql, seconds=60, query_id=query_id, **TABLES))
        times = {"start_time": at, "end_time": at + timedelta(seconds=55)}
        views["query_history"].append(
            {
                "query_id": query_id,
                "query_text": sql,
                "query_type": "INSERT",
                "execution_status": "SUCCESS",
                **times,
            }
            | {
                "total_elapsed_time": 38_000 if factor == 1 else 51_000,
                "bytes_scanned": 1_200_000_000 * factor,
            }
            | {"rows_written_to_result": 1, "rows_inserted": 18_420, "bytes_written": 2_100_000}
        )
        views["operator_stats"].append(
            {"query_id": query_id, "operator_id": 1, "step_id": 1, "operator_type": "TableScan"}
            | {"operator_statistics": json.dumps({"output_rows": 92_100 * factor})}
            | {"operator_attributes": json.dumps({"table_name": "SHOP.RAW.ORDERS"})}
        )
        views["query_attribution_history"].append(
            {"query_id": query_id, "end_time": times["end_time"], "credits_attributed_compute": 0.25 * factor}
        )
    return save(reported), views


def assert_all_five_metrics(callisto):
    result = callisto("compare", "orders_ingest", "--format", "json").json
    assert result["comparable"]
    for side, factor, duration in (("before", 1, 38_000), ("after", 4, 51_000)):
        expected = {"runs": 3, "duration_ms": duration, "rows_returned": 18_420, "bytes_returned": 2_100_000}
        expected |= {"bytes_scanned": 1_200_000_000 * factor, "credits": 0.25 * factor}
        assert (expected | {"records_read": {"shop.raw.orders": 92_100 * factor}}).items() <= result[
            side
        ].items()


@pytest.mark.parametrize(
    ("encoding", "separator", "heading"), [("utf-8", ",", str.upper), ("utf-8-sig", ";", str.lower)]
)
def test_all_five_metrics_from_an_export(callisto, encoding, separator, heading):
    events, views = two_versions(day(0))
    Path("export").mkdir()
    for name, rows in views.items():
        with Path("export", f"{name}.csv").open("w", encoding=encoding, newline="") as stream:
            csv.writer(stream, delimiter=separator).writerows(
                [map(heading, rows[0]), *(row.values() for row in rows)]
            )
    assert callisto("ingest", events).status == 0
    assert callisto("ingest", "export", "--kind", "snowflake", "--namespace", SNOWFLAKE).status == 0
    assert_all_five_metrics(callisto)


def test_all_five_metrics_from_a_live_account(callisto, snowflake):
    events, views = two_versions(datetime.now(UTC) - timedelta(days=1))
    for name, rows in views.items():
        for row in rows:
            snowflake.insert(name, **row)
    Path("callisto.toml").write_text(snowflake.config)
    assert callisto("ingest", events).status == callisto("refresh").status == 0
    assert_all_five_metrics(callisto)
