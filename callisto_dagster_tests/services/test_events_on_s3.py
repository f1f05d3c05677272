"""Events read from S3, and a store that lives there."""

import gzip
import json

import polars as pl
from deltalake import write_deltalake

from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import events, runs
from callisto_dagster.services.workspace import open_workspace, storage_options
from callisto_dagster_tests.events import event


def test_a_prefix_and_the_rpc_service_s_table_into_a_store_on_s3(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    paths = '[events]\npaths = ["s3://lake/events", "s3://lake/table", "s3://absent"]\n'
    (tmp_path / "callisto.toml").write_text(paths + s3.config)
    workspace = open_workspace(home="s3://lake/store")
    s3.put("s3://lake/events/2026/a.jsonl.gz", gzip.compress(json.dumps(event(run="a")).encode()))
    s3.put("s3://lake/events/b.json", json.dumps([event(run="b")], indent=2).encode())
    s3.put("s3://lake/events-old/c.json", json.dumps(event(run="c")).encode())
    row = {
        "event_time": "2026-01-05",
        "job_namespace": "etl",
        "job_name": "load",
        "run_id": "d",
        "raw_json": "",
    }
    table = pl.DataFrame([row]).with_columns(pl.col("event_time").str.to_datetime(time_zone="UTC"))
    write_deltalake("s3://lake/table", table, storage_options=storage_options(workspace.config.aws))

    outcome = run_step(workspace, events.STEP)
    run_step(workspace, runs.STEP)
    assert sorted(workspace.store.frame(RUNS)["run_id"]) == ["a", "b", "d"]
    assert ["NoSuchBucket" in problem for problem in outcome.problems] == [True]

    s3.requests.clear()
    assert run_step(workspace, events.STEP).facts["files unchanged"] == 3
    asked = [request for request in s3.requests if not request[1].endswith("/write.lease")]
    assert not [request for request in asked if request[0] != "GET" or "/lake/events/" in request[1]]
    assert workspace.store.count(RAW_EVENTS) == 3
