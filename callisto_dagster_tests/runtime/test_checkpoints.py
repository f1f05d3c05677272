"""Whatever a job's history, a run that is versioned from its checkpoint gets what a replay would give."""

from datetime import timedelta
from itertools import pairwise
from random import Random

import polars as pl

from callisto_dagster.model.tables.runtime import FOLDED_RUNS, FoldedRunRow
from callisto_dagster.runtime.executions.jobs import JOB
from callisto_dagster.runtime.versions.checkpoints import carry_on
from callisto_dagster.runtime.versions.logic import CODE, SEPARATOR
from callisto_dagster.runtime.versions.summaries import with_versions
from callisto_dagster.services.derive.versions.changes import deciding
from callisto_dagster.store.frames import to_frame
from callisto_dagster_tests.faults.tables import lines_of
from callisto_dagster_tests.runtime.events import day

CONSTANTS = (
    *(lambda at: "7", lambda at: "8", lambda at: str(at.timestamp())),
    *(lambda at: f"{at:%m}", lambda at: str(at.day // 2)),
)
DATES = (
    *(lambda at: "", lambda at: "2026-03-20", lambda at: "2026-03-27", lambda at: f"{at:%Y-%m}-01"),
    *(lambda at: f"{at:%F}", lambda at: f"{at - timedelta(30):%F}"),
)
CHOICES = {
    "constant": CONSTANTS,
    "date": DATES,
    "shape": ("a", "a", "b", "full", None, f"{CODE}job.py"),
    "materialization": (None, "table", "incremental"),
    "environment": ("production", "production", "preview"),
    "delivered": (True, True, False),
}


def history(chance, name, runs):
    """Each trait lasts for a while, or differs in one run alone."""
    lasting = {trait: chance.choice(values) for trait, values in CHOICES.items()}
    lasting |= {"environment": "production", "delivered": True}
    step = chance.choice([0.25, 1, 1])
    for number in range(runs):
        trait = chance.choice(list(CHOICES))
        now = lasting | ({trait: chance.choice(CHOICES[trait])} if chance.random() < 0.3 else {})
        lasting = now if chance.random() < 0.5 and trait != "environment" else lasting
        at, shape = day(10 + number * step), now["shape"]
        yield FoldedRunRow(
            execution_id=f"{name} {number:02}",
            family="",
            started_at=at,
            last_event_at=at,
            job_namespace="etl",
            job_name=name,
            origin="events",
            state="COMPLETE" if now["delivered"] else "FAIL",
            delivered=now["delivered"],
            environment=now["environment"],
            commit=str(number // 4),
            dbt_unique_id=name if len(name) % 2 else None,
            materialization=now["materialization"],
            mode={"a": "incremental", "full": "full"}.get(shape) if int(name) % 3 else None,
            shape_id=shape,
            core_id=SEPARATOR.join([shape, "full"]) if shape else None,
            constants=now["constant"](at) if shape else None,
            dates=now["date"](at) if shape else None,
        )


def check_checkpoints(seed, jobs, cuts):
    """Returns how many executions were versioned from a checkpoint, and how many were new."""
    chance, carried_on, offered = Random(seed), 0, 0
    rows = [row for job in range(jobs) for row in history(chance, str(job), max(cuts))]
    folded = deciding(to_frame(FOLDED_RUNS, rows).lazy()).collect().with_columns(by_commit=False)
    number = pl.col("execution_id").str.tail(2).cast(int)
    earlier, checkpoints = with_versions(folded.filter(number < cuts[0]))
    for start, end in pairwise(cuts):
        new = folded.filter(number.is_between(start, end, "left"))
        latest = earlier.group_by(JOB).agg(latest_at=pl.max("started_at"))
        carried, advanced = carry_on(new, checkpoints, latest)
        replayed, checkpoints = with_versions(folded.filter(number < end))
        own = pl.col("job_name").is_in(carried["job_name"].implode())
        columns = ("execution_id", "version_id", "mode")
        found = pl.concat([earlier.filter(own).select(columns), carried.select(columns)])
        assert lines_of(found) == lines_of(replayed.filter(own).select(columns))
        assert lines_of(advanced.filter(own)) == lines_of(checkpoints.filter(own))
        earlier, carried_on, offered = replayed, carried_on + carried.height, offered + new.height
    return carried_on, offered


def test_carrying_on_equals_a_replay():
    carried_on, offered = check_checkpoints(seed=1, jobs=300, cuts=[2, 3, 5, 6, 9, 10, 13, 14, 20, 22])
    assert offered / 4 < carried_on < offered
