"""The latest runs of jobs, which several questions start from."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.questions.timeline import Timeline, summary_of
from callisto_dagster.model.answers import RunSummary
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.runtime import EXECUTIONS, FOLDED_RUNS, JOB_VARIANTS, ExecutionRow
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.store.frames import to_rows

_RUNS_PER_JOB = 60


def production_runs(catalog: Catalog, jobs: Collection[Job]) -> pl.LazyFrame:
    named = pl.col("job_name").is_in([job.name for job in jobs])
    return catalog.snapshot.scan(EXECUTIONS).filter(pl.col("environment") == "production", named)


def has_production_runs(catalog: Catalog) -> bool:
    ran = catalog.snapshot.scan(JOB_VARIANTS).filter(IN_PRODUCTION, pl.col("executions") > 0)
    return not ran.select("variant_id").head(1).collect().is_empty()


def failing_jobs(catalog: Catalog) -> list[Job]:
    """Those whose latest finished run in production failed or was aborted."""
    finished = pl.col("state").is_in(["COMPLETE", "FAIL", "ABORT"])
    runs = catalog.snapshot.scan(EXECUTIONS).filter(finished, environment="production")
    latest = runs.group_by(JOB).agg(pl.col("state").sort_by("started_at").last())
    return [
        Job(*job)
        for job in latest.filter(pl.col("state") != "COMPLETE").select(JOB).sort(JOB).collect().rows()
    ]


def unreleased_jobs(catalog: Catalog) -> pl.LazyFrame:
    """The jobs that have run only in CI or in development, under the column names of `jobs`."""
    ran = catalog.snapshot.scan(JOB_VARIANTS).filter(pl.col("executions") > 0, kind="job")
    return (
        ran.filter(~IN_PRODUCTION.any().over(JOB))
        .group_by(namespace="job_namespace", name="job_name")
        .agg(
            pl.col("environment", "integration").sort_by("last_seen_at").last(),
            runs=pl.col("executions").sum(),
            last_seen=pl.col("last_seen_at").max(),
        )
    )


def latest_runs(catalog: Catalog, jobs: Collection[Job], most: int, *where: pl.Expr) -> list[RunSummary]:
    """The newest first, each with its error."""
    is_theirs = [
        (pl.col("job_namespace") == job.namespace) & (pl.col("job_name") == job.name) for job in jobs
    ]
    found = catalog.snapshot.scan(EXECUTIONS).filter(pl.any_horizontal(False, *is_theirs), *where)
    runs = to_rows(EXECUTIONS, found.sort("started_at", "execution_id", descending=True).head(most).collect())
    errors = errors_of(catalog, runs)
    return [summary_of(run, errors.get(run.execution_id)) for run in runs]


def errors_of(catalog: Catalog, runs: Iterable[ExecutionRow]) -> dict[str, str | None]:
    """By `execution_id`, for those of the runs that failed."""
    failed = [run.execution_id for run in runs if run.state in ("FAIL", "ABORT")]
    errors = catalog.snapshot.scan(FOLDED_RUNS).filter(pl.col("execution_id").is_in(failed))
    return dict(errors.select("execution_id", "error").collect().iter_rows()) if failed else {}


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
