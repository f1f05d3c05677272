"""`runs` and `folded_runs` give the same tables in any portions, and among any number of shards."""

import random
import subprocess
import sys
from dataclasses import replace

import pytest

from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.events import JOB_EVENTS, RUNS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.services.derive import slices, whole_runs
from callisto_dagster.services.derive.refresh import forget_derived_steps
from callisto_dagster.services.derive.step import run_shard, run_step
from callisto_dagster.services.ingest import event_batches
from callisto_dagster.services.steps import events, folded_runs, runs
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.events import event, write_lines
from callisto_dagster_tests.faults.tables import lines_of


def history():
    """Runs with two statements each, which name their parent only when they end."""
    for day in range(10, 25):
        at, parent = f"2026-01-{day}T10:00:0", {"run": {"runId": f"r{day}"}, "job": {"name": "load"}}
        yield event("START", f"{at}0Z", run=f"r{day}")
        for number in (1, 2):
            names = {"job": f"load.sql.{number}", "run": f"s{day}-{number}"}
            yield event("START", f"{at}{number}Z", **names, job_facets={"sql": {"query": f"select {number}"}})
            yield event("COMPLETE", f"{at}{number}.5Z", **names, run_facets={"parent": parent})
        yield event("COMPLETE", f"{at}9Z", run=f"r{day}")
        yield {"eventTime": f"{at}9Z", "job": {"namespace": "etl", "name": "load"}}


def load(workspace, path, sent):
    events.STEP.load(workspace, [write_lines(path, sent)], None)


def tables(workspace):
    return [lines_of(workspace.store.frame(table)) for table in (RUNS, JOB_EVENTS, FOLDED_RUNS)]


@pytest.mark.parametrize(("shards", "waves"), [(0, 3), (3, 2)])
def test_shuffled_events_in_small_portions(workspace, tmp_path, monkeypatch, shards, waves):
    at_once, sent = open_workspace(home=tmp_path / "at-once"), list(history())
    load(at_once, tmp_path / "all.jsonl", sent)
    run_step(at_once, runs.STEP), run_step(at_once, folded_runs.STEP)
    assert list(map(len, tables(at_once))) == [45, 15, 15]

    monkeypatch.setattr(event_batches, "_BATCH_BYTES", 3000)
    monkeypatch.setattr(event_batches, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(whole_runs, "_PORTION_EVENTS", 20)
    monkeypatch.setattr(whole_runs, "_EVENTS_MATCHED", 40)
    monkeypatch.setattr(slices, "_SLICE_ROWS", 15)
    random.Random(shards).shuffle(sent)
    for wave in range(waves):
        load(workspace, tmp_path / f"{wave}.jsonl", sent[wave::waves] + sent[:3])
        for step in (runs.STEP, folded_runs.STEP):
            for number in reversed(range(shards)):
                run_shard(workspace, step, Shard(number, shards))
            assert run_step(workspace, step).facts.get("done by shards", 0) == shards
    assert tables(workspace) == tables(at_once)


@pytest.mark.parametrize("mishap", ["a shard is lost", "more events arrive", "a rebuild begins"])
def test_the_step_does_the_work_unless_all_shards_did(workspace, tmp_path, mishap):
    sent = list(history())
    load(workspace, tmp_path / "first.jsonl", sent[:50] if mishap == "more events arrive" else sent)
    for number in (1,) if mishap == "a shard is lost" else (0, 1):
        run_shard(workspace, runs.STEP, Shard(number, 2))
    load(workspace, tmp_path / "second.jsonl", sent)
    if mishap == "a rebuild begins":
        forget_derived_steps(workspace.store)
        workspace.store.clear(RUNS)
    assert run_step(workspace, runs.STEP).facts == {"runs merged": 45}
    assert workspace.store.count(RUNS) == 45


def test_a_slow_shard_does_not_overwrite_newer_rows(workspace, tmp_path):
    load(workspace, tmp_path / "first.jsonl", [event("START")])

    def overtake(_):
        load(workspace, tmp_path / "second.jsonl", [event("COMPLETE")])
        run_step(workspace, runs.STEP)

    run_step(workspace, runs.STEP)
    load(workspace, tmp_path / "running.jsonl", [event("RUNNING")])
    assert run_shard(replace(workspace, progress=overtake), runs.STEP, Shard(0, 1)).skipped
    assert [run.state for run in workspace.store.rows(RUNS)] == ["COMPLETE"]


@pytest.mark.skipif(sys.platform != "linux", reason="steps are forked only on Linux")
def test_the_process_that_steps_are_forked_from_has_no_pool_of_threads():
    script = """
import pathlib, callisto_dagster.definitions, callisto_dagster.defs.preload
print(*(file.read_text() for file in pathlib.Path("/proc/self/task").glob("*/comm")))
"""
    threads = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    # Importing polars starts these two kinds, which only clean up. No step waits for them.
    assert len([name for name in threads.split() if not name.startswith(("jemalloc", "polars-ooc"))]) == 1
