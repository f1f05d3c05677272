"""The latest production runs of jobs, which several questions start from."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.questions.timeline import Timeline
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.runtime import EXECUTIONS, ExecutionRow
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.store.frames import to_rows

_RUNS_PER_JOB = 60


def production_runs(catalog: Catalog, jobs: Collection[Job]) -> pl.LazyFrame:
    named = pl.col("job_name").is_in([job.name for job in jobs])
    return catalog.snapshot.scan(EXECUTIONS).filter(pl.col("environment") == "production", named)


def timelines(catalog: Catalog, jobs: Collection[Job], at: datetime | None = None) -> dict[Job, Timeline]:
    """Each job's latest runs as of `at`. One that ended later counts as still running."""
    runs = production_runs(catalog, jobs).filter(pl.col("started_at") <= at if at else True)
    latest = pl.col("started_at").rank("ordinal", descending=True).over("job_namespace", "job_name")
    found: dict[Job, list[ExecutionRow]] = defaultdict(list)
    for run in to_rows(EXECUTIONS, runs.filter(latest <= _RUNS_PER_JOB).collect()):
        under_way = at and run.ended_at and run.ended_at > at
        found[Job(run.job_namespace, run.job_name)].append(
            replace(run, state="RUNNING", ended_at=None) if under_way else run
        )
    return {job: Timeline(job, found[job]) for job in jobs}


def writer_timelines(
    catalog: Catalog, datasets: Collection[Dataset], at: datetime | None = None
) -> dict[Dataset, list[Timeline]]:
    """For each dataset, those of its writers that have runs."""
    writers = {dataset: [row.job for row in catalog.writers(dataset)] for dataset in datasets}
    found = timelines(catalog, {job for jobs in writers.values() for job in jobs}, at)
    return {dataset: [found[job] for job in jobs if found[job].runs] for dataset, jobs in writers.items()}
