"""Finds the regressions of all jobs, and reads them back."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import polars as pl

from callisto_dagster.model.config.catalog import Runtime
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.catalog import DATASET_IDENTITIES
from callisto_dagster.model.tables.runtime import (
    EXECUTIONS,
    JOB_VARIANTS,
    JOB_VERSIONS,
    REGRESSIONS,
    RegressionRow,
)
from callisto_dagster.openlineage.clock import present
from callisto_dagster.render.pictures.chart import regression_chart
from callisto_dagster.runtime.analysis.causes import CauseFinder
from callisto_dagster.runtime.analysis.regressions import find_regressions
from callisto_dagster.runtime.analysis.series import RUN_COLUMNS, everyday_runs
from callisto_dagster.runtime.analysis.stats import COUNTED
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB
from callisto_dagster.services.questions.job_history import find_job
from callisto_dagster.store.reader import Snapshot, StoreReader


def read_regressions(snapshot: Snapshot, job: str | None = None) -> list[RegressionRow]:
    """In order of rank. With a job: its own, and those that it caused downstream."""
    rows = sorted(snapshot.rows(REGRESSIONS), key=lambda row: row.rank)
    if job is None:
        return rows
    found = find_job(snapshot, job)
    wanted = (found.namespace, found.name)
    return [
        row
        for row in rows
        if wanted in ((row.job_namespace, row.job_name), (row.cause_namespace, row.cause_name))
    ]


def save_charts(folder: Path, regressions: Sequence[RegressionRow]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for row in regressions:
            name = re.sub(r"[^\w.-]+", "_", row.job_name, flags=re.ASCII)[-100:]
            (folder / f"{row.rank:02}-{name}.svg").write_text(regression_chart(row), encoding="utf-8")
    except OSError as error:
        raise InputError(
            error.strerror or str(error), place=str(folder), next_step="Name another folder."
        ) from error


def compute_regressions(store: StoreReader, settings: Runtime) -> list[RegressionRow]:
    started = pl.col("started_at")
    records = pl.col("records_read").list.eval(pl.element().struct.field("records")).list.sum()
    counted = store.scan(EXECUTIONS).filter(IN_PRODUCTION, COUNTED)
    now = present(counted.select(started.max()).collect().item(), counted.select(at=started))
    executions = counted.filter(
        started >= now - timedelta(days=settings.regression_days) if now else False
    ).select(*RUN_COLUMNS, records=pl.when(pl.col("records_source").is_not_null()).then(records))
    runs = everyday_runs(executions.collect())
    causes = CauseFinder(runs, store.rows(JOB_VERSIONS, IN_PRODUCTION), _feeders(store))
    return find_regressions(runs, causes, settings.regression_ratio)


def _feeders(store: StoreReader) -> dict[Job, set[Job]]:
    """For each job, those that write what it reads."""
    identities = store.scan(DATASET_IDENTITIES).select(
        namespace="reported_namespace",
        name="reported_name",
        identity=pl.concat_str("namespace", "name", separator="/"),
    )

    def datasets(side: str) -> pl.LazyFrame:
        named = store.scan(JOB_VARIANTS).filter(IN_PRODUCTION).select(*JOB, side).explode(side).unnest(side)
        return (
            named.join(identities, on=["namespace", "name"], how="left")
            .select(*JOB, dataset=pl.coalesce("identity", pl.concat_str("namespace", "name", separator="/")))
            .unique()
        )

    feeders: dict[Job, set[Job]] = defaultdict(set)
    pairs = datasets("inputs").join(datasets("outputs"), on="dataset").drop("dataset").collect()
    for namespace, name, writer_namespace, writer_name in pairs.iter_rows():
        feeders[Job(namespace, name)].add(Job(writer_namespace, writer_name))
    return feeders
