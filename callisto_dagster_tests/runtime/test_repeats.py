"""Runs that copy the row of another run of their job get the rows that folding each of them gives."""

import random

import polars as pl
from polars.testing import assert_frame_equal

from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.services.derive import folding, slices
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import events, folded_runs, runs
from callisto_dagster_tests.events import write_lines
from callisto_dagster_tests.runtime.events import POSTGRES, SNOWFLAKE, dataset, day, run

TYPED = {"schema": {"fields": [{"name": "id", "type": "int"}]}}
# What each run may differ in. A job keeps to the first or to a choice of its own, but for a few.
CHOICES = {
    "state": ["COMPLETE", "FAIL", "RUNNING"],
    "seconds": [30, 900, -5],
    "sql": [None, "select 1", "insert into a select * from b where d = '{day}' -- {day}", "select 2"],
    "query_id": [None, "Q-{number}"],
    "platform": [POSTGRES, SNOWFLAKE, "bigquery"],
    "output": ["shop.mart.orders", "shop.pr_7.orders", "shop.mart.orders__dbt_tmp"],
    "facets": [None, TYPED, {"dbt_model": {"config": {"materialized": "incremental"}}}],
    "rows": [None, 0, 1, "any", 2**63 - 1],
    "size": [None, "any"],
    "read": [None, "any", 2**63 - 1],
    "commit": [{}, {"icebergCommitReport": {"commitMetrics": {"addedRecords": 5}}}],
    "scan": [{}, {"icebergScanReport": {"scanMetrics": {"totalFileSizeInBytes": 7}}}],
    "job_type": [{}, {"integration": "DBT"}, {"integration": "FLINK"}, {"integration": "SPARK"}],
    "run_facets": [
        {},
        {"airflow": {"dag": {"fileloc": "a.py"}, "taskInstance": {"map_index": -1}}},
        {"airflow": {"dag": {"fileloc": "b.py"}}},
        {"airflow": {"taskInstance": {"map_index": "any"}}},
        {"dbt_run": {"full_refresh": True}},
        {"dbt_run": {"full_refresh": True, "_deleted": True}},
        {"bigQueryJob": {"billedBytes": "any"}},
        {"trino_query_statistics": {"writtenRows": "any"}},
        {"durationNs": "any"},
        {"errorMessage": {"message": "no {number}"}},
    ],
}


def filled(value, number, chance):
    if isinstance(value, dict):
        return {key: filled(item, number, chance) for key, item in value.items()}
    if value == "any":
        return chance.randrange(2, 10**9)
    return value.format(number=number, day=day(number).date()) if isinstance(value, str) else value


def runs_of(job, chance):
    usual = {key: chance.choice([values[0], *values]) for key, values in CHOICES.items()}
    varying = chance.sample(list(CHOICES), 2)
    for number in range(12):
        # The last run is often like the one before it.
        for key in varying[: 1 if number == 11 else 2]:
            usual[key] = chance.choice(CHOICES[key])
        one = filled(usual, number, chance)
        written = [one["platform"], one["facets"], one["rows"], one["size"]]
        yield from run(
            job,
            day(number),
            one["sql"],
            seconds=one["seconds"],
            state=one["state"],
            query_id=one["query_id"],
            reads=[
                dataset("raw.b_20260101", rows=one["read"], size=one["size"]),
                dataset("raw.b_20260102", rows=one["read"], **one["scan"]),
                dataset("raw.a", rows=one["rows"]),
            ],
            writes=[dataset(one["output"], *written, **one["commit"])],
            job_facets={"jobType": one["job_type"]},
            **one["run_facets"],
        )


def test_copied_rows_equal_folded_ones(workspace, tmp_path, monkeypatch):
    chance = random.Random(1)
    sent = [one for job in range(150) for one in runs_of(f"model.shop.m{job}", chance)]
    copies, copy = [], folding.copied_rows
    monkeypatch.setattr(
        folding, "copied_rows", lambda own, *rest: copies.append(own.height) or copy(own, *rest)
    )
    monkeypatch.setattr(slices, "_FEWEST_TO_COMPARE", 1)
    # On the last day each job runs once, and so can only copy a stored row.
    for is_last in (False, True):
        part = [one for one in sent if (one["eventTime"] > str(day(11).date())) == is_last]
        events.STEP.load(workspace, [write_lines(tmp_path / f"{is_last}.jsonl", part)], None)
        run_step(workspace, runs.STEP)
        run_step(workspace, folded_runs.STEP)
    assert copies[0] > 300
    assert copies[1] > 8

    # In a rebuild, the last day copies the rows of the slice before it.
    monkeypatch.setattr(slices, "_SLICE_ROWS", 1)
    builder = folding.ExecutionBuilder(workspace.store, ())
    rebuilt = pl.concat(map(builder.rows, slices.Slices(workspace.store, {}).of(Shard(0, 1))))
    assert copies[3] > 8
    assert_frame_equal(workspace.store.frame(FOLDED_RUNS).sort("execution_id"), rebuilt.sort("execution_id"))

    monkeypatch.setattr(slices, "_SLICE_ROWS", 10_000)
    monkeypatch.setattr(folding, "with_facts", lambda own: own)
    monkeypatch.setattr(
        folding, "with_groups", lambda own, _: own.with_columns(group=pl.lit(None, pl.UInt64))
    )
    (part,) = slices.Slices(workspace.store, {}).of(Shard(0, 1))
    expected = folding.ExecutionBuilder(workspace.store, ()).rows(part)
    assert_frame_equal(workspace.store.frame(FOLDED_RUNS).sort("execution_id"), expected.sort("execution_id"))
