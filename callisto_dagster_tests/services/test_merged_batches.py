"""Runs that are merged while their events are stored equal those merged from the stored events."""

import json
import random
import tempfile

import pytest

from callisto_dagster.model.tables.events import FACET_SETS, RAW_EVENTS, RUNS, SQL_TEXTS
from callisto_dagster.openlineage import runs as ordering
from callisto_dagster.services.derive import merged_batches
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.ingest import event_batches
from callisto_dagster.services.steps import events, runs
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.events import dataset, event, write_lines
from callisto_dagster_tests.faults.tables import lines_of

TYPES = ["START", "START", "RUNNING", "COMPLETE", "COMPLETE", "FAIL", "other", None]
ODD = [
    {},
    {},
    {"producer": "https://spark", "schemaURL": "https://spec"},
    {"producer": 7},
    {"inputs": None, "outputs": None},
    {"outputs": [{"name": "nameless"}, dataset("a", more=1)]},
    {"inputs": [dataset("in", "jdbc:oracle:thin:etl/hunter2@db:1521")]},
    {"outputs": [dataset("out", "postgres://etl:hunter2@db")]},
    {"eventTime": "2150-01-01T00:00:00Z"},
]


def made_up(chance):
    for number in range(60):
        for _ in range(chance.randrange(1, 5)):
            counts = {"outputStatistics": {"rowCount": chance.randrange(9)}}
            facets = chance.choice([{}, {"errorMessage": {"message": "no"}}, {"own": {"n": chance.random()}}])
            yield event(
                chance.choice(TYPES),
                f"2026-01-05T10:00:0{chance.randrange(4)}Z",
                run=f"r{number}",
                run_facets=facets,
                job_facets={"sql": {"query": f"select {chance.randrange(40)}"}},
                outputs=[dataset("out", facets={f"f{chance.randrange(9)}": {}}, outputFacets=counts)],
            ) | chance.choice(ODD)
    yield {"eventTime": "2026-01-05T10:00:00Z", "job": {"namespace": "etl", "name": "static"}}


def tables(workspace, files, *, is_handed_on):
    for file in files:
        with workspace.writing(), merged_batches.merging_batches(workspace) as merging:
            used = merging if is_handed_on else workspace
            events.STEP.load(used, [file], None)
            run_step(used, runs.STEP)
    return [lines_of(workspace.store.frame(table)) for table in (RAW_EVENTS, RUNS, FACET_SETS, SQL_TEXTS)]


def assert_alike(workspace, tmp_path, files):
    stored = tables(open_workspace(home=tmp_path / "stored"), files, is_handed_on=False)
    assert all(stored)
    assert tables(workspace, files, is_handed_on=True) == stored


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_late_repeated_and_odd_events_in_small_batches(workspace, tmp_path, monkeypatch, is_shuffled):
    monkeypatch.setattr(event_batches, "_CHUNK_BYTES", 1_000)
    monkeypatch.setattr(event_batches, "_BATCH_BYTES", 10_000)
    monkeypatch.setattr(merged_batches, "_BYTES_WAITING", 2_000)
    monkeypatch.setattr(merged_batches, "_BYTES_IN_MEMORY", 5_000)
    monkeypatch.setattr(runs, "_BYTES_PER_WRITE", 5_000)
    chance = random.Random(is_shuffled)
    sent = [one for one in made_up(chance) for _ in range(chance.choice([1] * 9 + [2]))]
    if is_shuffled:
        chance.shuffle(sent)
    waves = sent[: len(sent) // 2], sent[len(sent) // 2 - 10 :]
    assert_alike(workspace, tmp_path, [write_lines(tmp_path / f"{n}.jsonl", waves[n]) for n in (0, 1)])


def test_a_load_needs_no_temporary_folder(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    monkeypatch.setattr(event_batches, "_CHUNK_BYTES", 500)
    monkeypatch.setattr(event_batches, "_BATCH_BYTES", 2_000)
    monkeypatch.setattr(merged_batches, "_BYTES_IN_MEMORY", 2_000)
    sent = [
        event("COMPLETE", run=f"r{n}", job_facets={"sql": {"query": f"select {n // 9}"}, "own": {}})
        for n in range(40)
    ]
    assert_alike(workspace, tmp_path, [write_lines(tmp_path / "events.jsonl", sent)])


def test_real_producers(workspace, tmp_path, shared):
    assert_alike(workspace, tmp_path, [shared / "openlineage" / "events"])


def test_events_of_runs_that_overlap_are_decoded_once(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(event_batches, "_CHUNK_BYTES", 500)
    monkeypatch.setattr(event_batches, "_BATCH_BYTES", 2_000)
    for module in (ordering, merged_batches):
        monkeypatch.setattr(module, "decode_event", lambda text: pytest.fail(f"{json.loads(text)}"))
    sent = [
        event(kind, f"2026-01-05T10:{minute}:00Z", run=f"r{minute - lag}")
        for minute in range(10, 40)
        for kind, lag in (("START", 0), ("COMPLETE", 5))
    ]
    found = tables(workspace, [write_lines(tmp_path / "events.jsonl", sent)], is_handed_on=True)
    assert len(found[1]) == 35
    assert workspace.store.frame(RAW_EVENTS)["batch"].n_unique() > 2
