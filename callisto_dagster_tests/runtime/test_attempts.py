"""Runs that end twice or never: Spark's failures, Airflow's cleared runs, and streams."""

from datetime import timedelta

import pytest

from callisto_dagster.model.tables.events import RUNS
from callisto_dagster.model.tables.runtime import EXECUTIONS, FOLDED_RUNS
from callisto_dagster_tests.runtime.events import dataset, day, load, new_id, run

KAFKA, LAKE = "kafka://broker:9092", "s3://lake"


def steps(job, text, **more):
    """The events of one run, from `START:0 FAIL:4` with times in seconds."""
    (event,) = run(job, 0, state=None, **more)
    pairs = (step.split(":") for step in text.split())
    return [
        event | {"eventType": kind, "eventTime": (day(0) + timedelta(seconds=int(at))).isoformat()}
        for kind, at in pairs
    ]


def application(name, *actions):
    """Each action is its name, its steps, its inputs and its outputs."""
    own = (name, new_id())
    parent = steps(name, "START:0 COMPLETE:900", reads=[], writes=[], kind="SPARK APPLICATION", run_id=own[1])
    return [parent] + [
        steps(f"{name}.{action}", text, reads=reads, writes=writes, kind="SPARK SQL_JOB", parent=own)
        for action, text, reads, writes in actions
    ]


def test_a_run_is_its_last_attempt(workspace):
    cases = {
        ("AIRFLOW TASK", "START:0 FAIL:30 START:21600 COMPLETE:21660"): ("COMPLETE", 60_000),
        ("AIRFLOW DAG", "START:0 COMPLETE:30 START:21600 FAIL:21660"): ("FAIL", 60_000),
        ("AIRFLOW TASK", "FAIL:30 START:21600 COMPLETE:21660"): ("COMPLETE", 60_000),
        ("AIRFLOW TASK", "START:0 COMPLETE:30 START:21600"): ("RUNNING", None),
        ("AIRFLOW TASK", "START:0 FAIL:30 COMPLETE:21600"): ("COMPLETE", None),
        ("AIRFLOW TASK", "START:0 START:20 COMPLETE:30 COMPLETE:31"): ("COMPLETE", 31_000),
        ("AIRFLOW TASK", "COMPLETE:0 START:1"): ("COMPLETE", None),
        ("SPARK SQL_JOB", "START:0 FAIL:4 COMPLETE:5"): ("FAIL", 4000),
        ("SPARK SQL_JOB", "START:0 COMPLETE:4 START:5 COMPLETE:9"): ("COMPLETE", 9000),
        ("SPARK APPLICATION", "START:0 FAIL:4 START:100 COMPLETE:160"): ("COMPLETE", 60_000),
    }
    reported = [steps(text, text, kind=kind, namespace=kind) for kind, text in cases]
    rows = load(workspace, reported).rows(RUNS)
    assert {(row.job_namespace, row.job_name): (row.state, row.duration_ms) for row in rows} == cases


def test_a_cleared_run_keeps_nothing_of_its_failed_attempt(workspace):
    task, later = ("dag.load", new_id()), day(0) + timedelta(hours=6)
    failed = [
        run(
            task[0], 0, state="FAIL", reads=["shop.raw.typo"], run_id=task[1], errorMessage={"message": "no"}
        ),
        run("dag.load.query.1", 0, "insert into o select 1", reads=["shop.raw.typo"], parent=task),
    ]
    load(workspace, failed)
    cleared = [
        run(task[0], later, seconds=60, run_id=task[1]),
        run("dag.load.query.1", later, "insert into o select 2", parent=task),
    ]
    (row,) = load(workspace, cleared).rows(FOLDED_RUNS)
    assert (row.started_at, row.duration_ms, row.error, len(row.statements)) == (later, 60_000, None, 1)
    assert [one.name for one in row.inputs] == ["shop.raw.orders"]


def test_mapped_instances_that_share_an_id_keep_their_datasets(workspace):
    more = {"run_id": new_id(), "airflow": {"task": {"mapped": True}}}
    reported = [run("dag.copy", n / 24, writes=[name], **more) for n, name in enumerate("ab")]
    (row,) = load(workspace, reported).rows(RUNS)
    assert [one.name for one in row.outputs] == ["a", "b"]


@pytest.mark.parametrize(
    ("tries", "state"),
    [
        (["START:1 FAIL:4 COMPLETE:5"], "FAIL"),
        (["START:1 FAIL:4"], "FAIL"),
        (["START:1 FAIL:4", "START:10 COMPLETE:20"], "COMPLETE"),
        (["START:1 COMPLETE:4", "START:10 FAIL:20"], "FAIL"),
    ],
)
def test_a_spark_application_fails_with_an_action_that_is_not_made_good(workspace, tries, state):
    actions = [("save", text, ["a"], ["b"]) for text in tries] + [
        ("log", "START:30 COMPLETE:31", [], ["log"])
    ]
    rows = load(workspace, application("app", *actions)).rows(EXECUTIONS)
    assert [row.state for row in rows if row.job_name == "app"] == [state]


def test_the_sinks_of_a_batch_take_the_inputs_of_their_own_stream(workspace):
    scans, fares = dataset("scans", KAFKA, rows=50), dataset("fares", KAFKA)
    boarded, merged, takings = (dataset(name, LAKE) for name in ("boarded", "merged", "takings"))
    reported = application(
        "app",
        ("project", "START:1 COMPLETE:30", [scans], []),
        ("insert", "START:2 COMPLETE:10", [], [boarded]),
        ("merge", "START:11 COMPLETE:29", [merged, "ports"], [merged]),
        # The two streams overlap once, and then each runs alone.
        ("project", "START:1 COMPLETE:40", [fares], []),
        ("save", "START:5 COMPLETE:39", [], [takings]),
        ("project", "START:100 COMPLETE:130", [scans], []),
        ("insert", "START:102 COMPLETE:110", [], [boarded]),
        ("merge", "START:111 COMPLETE:129", [merged, "ports"], [merged]),
        ("project", "START:200 COMPLETE:240", [fares], []),
        ("save", "START:205 COMPLETE:239", [], [takings]),
        # Another stream fills the same sink less often, beside work that has a source of its own.
        ("project", "START:250 COMPLETE:260", [dataset("late", KAFKA)], []),
        ("insert", "START:251 COMPLETE:259", [], [boarded]),
        ("sink", "START:252 COMPLETE:258", [fares], ["fares_copy"]),
        ("copy", "START:253 COMPLETE:290", ["ports"], ["ports_copy"]),
        # A count feeds neither what has a source of its own nor what comes after it.
        ("count", "START:300 COMPLETE:400", ["audit"], []),
        ("copy", "START:310 COMPLETE:320", ["ports"], ["ports_copy"]),
        ("values", "START:410 COMPLETE:420", [], ["constants"]),
    )
    rows = load(workspace, reported).rows(FOLDED_RUNS)
    assert {(row.job_name, *sorted(one.name for one in row.inputs)) for row in rows if row.outputs} == {
        ("app.insert", "scans"),
        ("app.insert", "late"),
        ("app.sink", "fares"),
        ("app.merge", "merged", "ports", "scans"),
        ("app.save", "fares"),
        ("app.copy", "ports"),
        ("app.values",),
    }
    (whole,) = (row for row in rows if row.job_name == "app")
    assert [(read.dataset, read.records) for read in whole.records_read] == [("scans", 100)]
