"""Events with a wrong date, and removing those that should never have been sent."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from callisto_dagster.defs.checks import no_future_events
from callisto_dagster.model.tables.events import RAW_EVENTS, RAW_REJECTS, RUNS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.openlineage.clock import present
from callisto_dagster.services.admin.upkeep import maintain
from callisto_dagster.services.derive.refresh import all_steps, refresh
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.ingest.receive import check_values, keep
from callisto_dagster.services.questions.unused import unused
from callisto_dagster.services.review.impact import what_if
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.store.spool import Spool
from callisto_dagster_tests.catalog.estates import START, Estate, at, run, table
from callisto_dagster_tests.events import event, write_lines
from callisto_dagster_tests.faults.tables import contents, differences

NOW = datetime.now(UTC)
TODAY = (NOW - START) / timedelta(days=1)
DERIVED = [table for step in all_steps() if not step.is_source for table in step.writes]


def copies(source, columns, days, job="copy"):
    sql = f"create or replace table db.s.out as select {columns} from db.s.{source}"
    inputs = [table(f"db.s.{source}", "id tax")]
    return [one for day in days for one in run(job, inputs, ["db.s.out"], sql, day)]


def history(last_day=TODAY - 1):
    days = [last_day - n for n in range(10)]
    return copies("old", "id", days[5:]) + copies("new", "id, tax", days[:5])


def static(day):
    job = {"namespace": "jobs", "name": "designed"}
    return [
        {"eventTime": at(day), "job": job, "inputs": [table("db.s.planned")]},
        {"eventTime": at(day), "dataset": table("db.s.new", "id")},
    ]


def load(workspace, name, events):
    return ingest(workspace, [write_lines(Path(name), events)])


def test_events_dated_in_the_future_are_flagged_and_change_nothing(workspace, callisto):
    load(workspace, "good.jsonl", history())
    before = contents(workspace, DERIVED)
    wrong = copies("old", "id", [TODAY + 1, TODAY + 365]) + static(TODAY + 13_000)
    assert "6 events dated in the future" in load(workspace, "wrong.jsonl", wrong).notes[0]
    assert differences(contents(workspace, DERIVED), before) == {}
    held = callisto("status", "--format", "json").json
    assert (held["events"], held["future_events"], held["newest_event_at"] < NOW.isoformat()) == (26, 6, True)
    assert "dated in the future" in callisto("status").out
    assert no_future_events(workspace)
    assert what_if(workspace, "drop", "db.s.new", "tax").verdict == "breaks"
    assert what_if(workspace, "drop", "db.s.out").unanalysed == ()

    load(workspace, "reader.jsonl", run("report", ["db.s.out"], ["db.s.report"], day=TODAY + 9))
    report = what_if(workspace, "drop", "db.s.out")
    assert (report.verdict, "job `report` reads" in report.unanalysed[0].reason) == ("unknown", True)

    assert callisto("remove-events", "--future", "--yes", "--format", "json").json["matched"] == 8
    assert (no_future_events(workspace), workspace.store.count(RAW_EVENTS)) == ([], 20)


def test_a_time_zone_s_lead_is_used_and_brings_no_old_version_back(workspace):
    ahead = TODAY + 10 / 24
    load(workspace, "a.jsonl", history() + copies("old", "id", [ahead]) + run("east", ["db.s.a"], day=ahead))
    assert "east" in workspace.store.frame(RUNS)["job_name"]
    assert what_if(workspace, "drop", "db.s.new", "tax").verdict == "breaks"


def test_a_store_that_derived_rows_from_such_events_loses_them(workspace, monkeypatch):
    load(workspace, "good.jsonl", history())
    before = contents(workspace, DERIVED)
    with monkeypatch.context() as earlier:
        earlier.setattr("callisto_dagster.services.steps.runs.IN_FUTURE", pl.lit(False))
        load(workspace, "wrong.jsonl", copies("old", "id", [TODAY + 13_000]) + static(TODAY + 13_000))
    assert differences(contents(workspace, DERIVED), before)
    monkeypatch.setattr("callisto_dagster.services.derive.step.code_version", lambda: "newer")
    refresh(workspace)
    assert differences(contents(workspace, DERIVED), before) == {}


def test_one_run_long_after_all_others_makes_nothing_stale_or_unused(workspace, callisto):
    load(workspace, "a.jsonl", history(TODAY - 200) + run("stray", ["db.s.x"], ["db.s.y"], day=TODAY - 1))
    catalog = Estate(callisto).catalog
    assert [job.name for job in catalog.jobs() if job.stale] == []
    assert unused(catalog, 30).since < NOW - timedelta(days=200)


@pytest.mark.parametrize(
    ("days_ago", "expected"),
    [
        ([9, 8, 7, 6, 5], 5),
        ([90, 89, 88, 87, 86, 1], 86),
        ([90, 89, 88, 87, 2, 1], 1),
        ([120, 90, 60, 30, 1], 1),
        ([90, 1], 1),
        ([2, 1, -400, -401], 1),
    ],
)
def test_the_present(days_ago, expected):
    times = [NOW - timedelta(days=days) for days in days_ago]
    assert present(max(times), pl.LazyFrame({"at": times})) == NOW - timedelta(days=expected)


def test_removed_events_leave_no_trace_and_do_not_come_back(workspace, callisto):
    Path("callisto.toml").write_text('[events]\npaths = ["events"]')
    good = history()
    load(workspace, "events/good.jsonl", good)
    before = contents(workspace, DERIVED)
    late_failure = good[-1] | {"eventType": "FAIL", "eventTime": at(TODAY - 0.5)}
    wrong = [*copies("test", "id", [TODAY - 0.2]), *static(TODAY - 0.2), late_failure]
    load(workspace, "events/laptop/wrong.jsonl", wrong)

    listed = callisto("remove-events", "--origin", "events/laptop")
    assert "Add --yes to remove 5 events" in listed.out
    assert workspace.store.count(RAW_EVENTS) == 25
    assert "Removed 5 events" in callisto("remove-events", "--origin", "events/laptop", "--yes").out
    assert differences(contents(workspace, DERIVED), before) == {}

    write_lines(Path("events/laptop/wrong.jsonl"), [*run("next", ["db.s.a"], day=TODAY), *wrong])
    facts = refresh(open_workspace())["events"].facts
    assert (facts["new events"], facts["removed earlier"]) == (2, 5)
    assert "next" in [job.name for job in Estate(callisto).catalog.jobs()]

    assert callisto("remove-events", "--undo", "--job", "copy", "--yes").status == 0
    assert refresh(open_workspace())["events"].facts["new events"] == 3


def test_choosing_the_events_to_remove(workspace, callisto):
    days = [f"2026-01-0{day}T10:00:00Z" for day in (1, 2, 3)]
    load(
        workspace,
        "a.jsonl",
        [event(at=at, job=job, run=job + at[9]) for at in days for job in ("a.x", "b.x")],
    )

    def matched(*options):
        return callisto("remove-events", *options, "--format", "json").json["matched"]

    assert matched("--job", "A.X") == 3
    assert matched("--namespace", "etl", "--after", "2026-01-01", "--until", "2026-01-02") == 2
    assert (matched("--run", "b.x2"), matched("--origin", "a.json"), matched("--future")) == (1, 0, 0)
    for options, message in {
        (): "nothing says",
        ("--job", "x"): "several",
        ("--job", "a.y"): "no event",
    }.items():
        finished = callisto("remove-events", *options, "--yes")
        assert (finished.status, message in finished.err) == (2, True)

    keep(Spool(workspace.store.folder), check_values([event(at=None)]))
    refresh(workspace)
    assert matched("--rejects", "--origin", "callisto serve", "--yes") == 1
    assert [workspace.store.snapshot().count(one) for one in (RAW_EVENTS, RAW_REJECTS)] == [6, 0]


def test_neither_a_stream_nor_a_wrong_date_holds_back_retention(callisto):
    def checkpoint(day, *outputs):
        return event(
            "RUNNING", at(TODAY - day), "flink", outputs=[table(name) for name in ("sink", *outputs)]
        )

    Path("callisto.toml").write_text("[events]\nkeep_days = 30")
    workspace = open_workspace()
    stream = [checkpoint(day) for day in (90, 80, 70, 60, 50, 1)] + [checkpoint(75, "once")]
    old, wrong = event(at=at(TODAY - 40), run="old"), event(at="2062-01-01T00:00:00Z", run="old")
    load(workspace, "a.jsonl", [wrong, *stream, old])
    before = workspace.store.frame(RUNS, pl.col("job_name") == "flink").drop("batch")
    assert maintain(workspace).facts["events expired"] == 4
    assert callisto("rebuild").status == 0
    assert workspace.store.frame(RUNS).drop("batch").equals(before)


def test_events_that_follow_an_emptied_table_are_read(workspace):
    Path("callisto.toml").write_text("[events]\nkeep_days = 30")
    load(workspace, "a.jsonl", run("before", ["db.s.a"], day=TODAY - 40))
    assert maintain(open_workspace()).facts["events expired"] == 2
    assert maintain(open_workspace()).facts["events expired"] == 0
    load(workspace, "b.jsonl", run("after", ["db.s.a"], day=TODAY))
    assert sorted(workspace.store.frame(FOLDED_RUNS)["state"]) == ["COMPLETE", "COMPLETE"]
