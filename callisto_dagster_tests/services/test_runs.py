"""From event files to the `runs` table."""

import gzip
import json
import random
from collections import Counter

import pytest

from callisto_dagster.model.tables.events import FACET_SETS, RAW_EVENTS, RAW_REJECTS, RUNS, SQL_TEXTS
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.questions.status import reported_runs, status
from callisto_dagster.services.steps import events as events_step
from callisto_dagster.services.steps import runs as runs_step
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.conftest import SHARED
from callisto_dagster_tests.events import dataset, event, write_lines

FOLDERS = sorted(path.name for path in SHARED.glob("openlineage/events/*")) or ["absent"]


def load(workspace, *paths):
    outcome = events_step.STEP.load(workspace, paths, None)
    run_step(workspace, runs_step.STEP)
    workspace.store.publish(events_step.STEP.writes + runs_step.STEP.writes, "")
    return outcome


def one_run(workspace, tmp_path, *events):
    load(workspace, write_lines(tmp_path / "events.jsonl", events))
    (run,) = workspace.store.rows(RUNS)
    return run


def events_of(folder):
    for file in sorted(folder.glob("*.json*")):
        for text in file.read_text().splitlines() if file.suffix == ".jsonl" else [file.read_text()]:
            value = json.loads(text)
            yield from value if isinstance(value, list) else [value]


@pytest.mark.parametrize("name", FOLDERS)
def test_real_producers_agree_with_their_expected_counts(shared, tmp_path, workspace, name):
    expectations = json.loads((shared / "openlineage/expected.json").read_text())
    expected, folder = expectations["folders"][name], shared / "openlineage/events" / name
    load(workspace, folder)
    held, runs = status(workspace), reported_runs(workspace).runs
    keys = ("distinct_events", "distinct_runs", "distinct_jobs", "distinct_datasets")
    assert (held.events, held.runs, held.jobs, held.datasets, held.rejected) == (*map(expected.get, keys), 0)
    assert (
        Counter(run.state.replace("RUNNING", "NO_TERMINAL") for run in runs)
        == expected["runs_by_final_state"]
    )
    for fact in (fact for fact in expectations["spot_facts"] if fact["folder"] == name):
        (run,) = (run for run in runs if (run.run_id, run.job.name) == (fact["run_id"], fact["job_name"]))
        assert run.duration_ms == pytest.approx(fact["duration_ms"], abs=0.5)

    if doubled := list(events_of(folder)) * 2:
        random.Random(name).shuffle(doubled)
        other = open_workspace(home=tmp_path / "other")
        for part in range(2):
            load(other, write_lines(tmp_path / f"{part}.jsonl", doubled[part::2]))
        assert status(other).events == held.events
        tables = [w.store.frame(RUNS).drop("batch").sort(RUNS.key) for w in (workspace, other)]
        assert tables[0].equals(tables[1])


def test_facets_and_datasets_add_up_and_statistics_are_replaced(workspace, tmp_path):
    def wrote(rows):
        return [dataset("out", outputFacets={"outputStatistics": {"rowCount": rows}})]

    run = one_run(
        workspace,
        tmp_path,
        event("COMPLETE", "2026-01-05T20:00:38+10:00", job_facets={"owner": {"_deleted": True}}),
        event("RUNNING", "2026-01-05T10:00:20Z", outputs=wrote("100"), inputs=[dataset("b"), dataset("b")]),
        event("START", "2026-01-05T10:00:00", outputs=wrote(0), inputs=[dataset("a")],
              job_facets={"sql": {"query": "select 1"}, "owner": {"name": "x"}}),
    )  # fmt: skip
    assert (run.state, run.duration_ms) == ("COMPLETE", 38_000)
    assert [read.name for read in run.inputs] == ["a", "b"]
    assert [(out.row_count, out.size_bytes) for out in run.outputs] == [(100, None)]
    assert [(row.sql_id, row.query) for row in workspace.store.rows(SQL_TEXTS)] == [(run.sql_id, "select 1")]
    assert [row.facets_json for row in workspace.store.rows(FACET_SETS)] == ['{"owner":{"_deleted":true}}']


def test_parts_of_the_wrong_shape_do_not_cost_the_event(workspace, tmp_path):
    odd = event(
        None, inputs=[None, {"name": "no namespace"}, dataset("a", facets=None)], outputs=None, producer=1
    )
    odd["run"]["facets"] = {"parentRun": {"run": {"runId": "p"}, "job": "text"}, "externalQuery": []}
    odd["job"]["facets"] = {"sql": {"query": 5}}
    run = one_run(workspace, tmp_path, odd)
    assert (run.state, run.duration_ms, run.parent_run_id, run.sql_id) == ("RUNNING", None, "p", None)
    assert [read.name for read in run.inputs] == ["a"]


def test_one_run_id_can_span_jobs(workspace, tmp_path):
    load(workspace, write_lines(tmp_path / "e.jsonl", [event(job="a"), event("FAIL", job="b")]))
    assert [(run.job.name, run.state) for run in reported_runs(workspace).runs] == [
        ("a", "COMPLETE"),
        ("b", "FAIL"),
    ]


def test_a_file_that_was_still_growing_is_read_again(workspace, tmp_path):
    file = write_lines(tmp_path / "e.jsonl", [event("START"), event(at="2026-01-05T10:00:01Z")])
    whole = file.read_text()
    file.write_text(whole[:-20])
    assert load(workspace, file).facts["rejected"] == 1
    file.write_text(whole)
    assert load(workspace, file).facts["new events"] == 1
    assert (workspace.store.count(RAW_EVENTS), workspace.store.count(RAW_REJECTS)) == (2, 0)
    assert workspace.store.rows(RUNS)[0].duration_ms == 1000


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_only_the_added_lines_of_a_file_are_parsed_until_an_earlier_one_changes(workspace, tmp_path, pack):
    def after_writing(*lines):
        (tmp_path / "log").write_bytes(pack(b"".join(lines)))
        outcome = load(workspace, tmp_path / "log")
        assert not outcome.problems
        rejects = sorted(row.line for row in workspace.store.rows(RAW_REJECTS))
        return outcome.facts["new events"], outcome.facts["duplicates"], rejects

    a, b, c, d = (json.dumps(event("START", f"2026-01-0{n}T10:00:00Z")).encode() + b"\n" for n in range(1, 5))
    assert after_writing(a, b"bad\n", b"\n") == (1, 0, [2])
    assert after_writing(a, b"bad\n", b"\n", b[:20]) == (0, 0, [2, 4])
    assert after_writing(a, b"bad\n", b"\n", b, b"worse\n", c) == (2, 0, [2, 5])
    assert after_writing(a, d, b"\n", b, b"worse\n", c) == (1, 3, [5])
    assert after_writing(c) == (0, 1, [])
