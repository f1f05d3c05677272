"""Searches the jobs whose executions changed for regressions."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from callisto_dagster.model.config.catalog import Runtime
from callisto_dagster.model.names import Job
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.catalog import DATASET_IDENTITIES
from callisto_dagster.model.tables.runtime import (
    EXECUTIONS,
    JOB_VARIANTS,
    JOB_VERSIONS,
    REGRESSIONS,
)
from callisto_dagster.model.traversal import reachable
from callisto_dagster.openlineage.clock import present
from callisto_dagster.runtime.analysis.causes import CauseFinder
from callisto_dagster.runtime.analysis.regressions import find_regressions
from callisto_dagster.runtime.analysis.series import RUN_COLUMNS, everyday_runs, varying_jobs
from callisto_dagster.runtime.analysis.stats import COUNTED
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB
from callisto_dagster.store.changes import Since
from callisto_dagster.store.reader import StoreReader
from callisto_dagster.store.store import Store


def write_regressions(store: Store, settings: Runtime, since: Since | None, cursor: str | None) -> Outcome:
    """The cursor is the start of the period that was last searched."""
    started = pl.col("started_at")
    counted = store.scan(EXECUTIONS).filter(IN_PRODUCTION, COUNTED)
    now = present(counted.select(started.max()).collect().item(), counted.select(at=started))
    found, start = [], now and now - timedelta(days=settings.regression_days)
    if start:
        recent = counted.filter(started >= start)
        changed = (
            _changed_jobs(store, since, datetime.fromisoformat(cursor), start) if since and cursor else None
        )
        searched = recent if changed is None else _of_jobs(recent, changed)
        runs = _runs(_of_jobs(recent, varying_jobs(searched, settings.regression_ratio)))
        found = find_regressions(runs, partial(_causes, store, recent), settings.regression_ratio)
    store.replace(REGRESSIONS, found)
    return Outcome({"regressions": len(found)}, cursor=start.isoformat() if start else "")


def _changed_jobs(store: Store, since: Since, *starts: datetime) -> pl.Series | None:
    """The names of the jobs with other executions in the period, and of those whose causes may change."""
    if (changes := since.changes(EXECUTIONS)) is None:
        return None
    passed = store.scan(EXECUTIONS).filter(pl.col("started_at").is_between(min(starts), max(starts)))
    tables = (changes.touched, passed, store.scan(REGRESSIONS))
    return pl.concat(rows.select("job_name") for rows in tables).unique().collect().to_series()


def _of_jobs(executions: pl.LazyFrame, names: pl.Series) -> pl.LazyFrame:
    return executions.filter(pl.col("job_name").is_in(names.implode())) if names.len() else executions.clear()


def _runs(executions: pl.LazyFrame) -> pl.DataFrame:
    records = pl.col("records_read").list.eval(pl.element().struct.field("records")).list.sum()
    counted = pl.when(pl.col("records_source").is_not_null()).then(records)
    return everyday_runs(executions.select(*RUN_COLUMNS, records=counted).collect())


def _causes(store: StoreReader, executions: pl.LazyFrame, jobs: Collection[Job]) -> CauseFinder:
    feeders = _feeders(store)
    names = pl.Series([job.name for job in reachable(jobs, lambda job: feeders.get(job, ()))])
    versions = store.rows(JOB_VERSIONS, IN_PRODUCTION, pl.col("job_name").is_in(names.implode()))
    return CauseFinder(_runs(_of_jobs(executions, names)), versions, feeders)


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
