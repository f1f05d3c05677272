"""The version histories of many jobs at once, as far as a budget of executions allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import History
from callisto_dagster.model.tables.runtime import JOB_VERSIONS
from callisto_dagster.runtime.analysis.record import history
from callisto_dagster.runtime.executions.jobs import JOB
from callisto_dagster.services.questions.job_history import read_records
from callisto_dagster.store.reader import StoreReader

# Each execution of a job is read for its history. This many take a few seconds.
MAX_EXECUTIONS = 50_000


@dataclass(frozen=True)
class VersionedJob:
    job: Job
    versions: int
    executions: int
    last_run_at: datetime


def versioned_jobs(store: StoreReader) -> list[VersionedJob]:
    """Those that have been edited come first, the latest edit first."""
    numbered = store.scan(JOB_VERSIONS).filter(pl.col("version").is_not_null())
    jobs = numbered.group_by(*JOB).agg(
        pl.len(), pl.col("executions").sum(), pl.col("last_seen_at").max(), pl.col("first_seen_at").max()
    )
    order = [pl.col("len") > 1, "first_seen_at", *JOB]
    rows = jobs.sort(order, descending=[True, True, False, False]).drop("first_seen_at").collect().iter_rows()
    return [VersionedJob(Job(namespace, name), *counts) for namespace, name, *counts in rows]


def within_budget(jobs: Sequence[VersionedJob], at_least: int = 1) -> Sequence[VersionedJob]:
    """The first of these jobs, as many as `MAX_EXECUTIONS` allows."""
    executions = 0
    for place, job in enumerate(jobs):
        executions += job.executions
        if place >= at_least and executions > MAX_EXECUTIONS:
            return jobs[:place]
    return jobs


def histories(store: StoreReader, jobs: Sequence[VersionedJob]) -> list[History]:
    records = read_records(store, [one.job for one in jobs]) if jobs else {}
    return [history(records[one.job]) for one in jobs if one.job in records]
