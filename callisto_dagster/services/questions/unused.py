"""Tables and columns that nothing has read for a while, with what they cost and how sure we can be."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from callisto_dagster.catalog.graph.edge_frames import alive
from callisto_dagster.catalog.questions.usage import datasets_in_use, read_visibility, unread_columns
from callisto_dagster.model.answers import Cost, ReadVisibility, Unused, UnusedColumns, UnusedTable
from callisto_dagster.model.graph import is_consumer
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE, COLUMNS, TABLE_LINEAGE, DatasetRow
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.runs import production_runs
from callisto_dagster.store.frames import to_rows

_LONGEST_DAYS = 36_500
# A dataset first seen this soon after the store's first event is assumed to be older than the store.
_FIRST_DAYS = timedelta(days=2)


def unused(catalog: Catalog, days: int) -> Unused:
    """The period ends at the store's newest event, so a store that is behind raises no false alarm."""
    now, datasets = catalog.now, catalog.datasets()
    if now is None:
        return Unused(days=days, since=None, tables=[], columns=[], sight=[])
    since = now - timedelta(days=min(days, _LONGEST_DAYS))
    used = datasets_in_use(datasets, to_rows(TABLE_LINEAGE, catalog.table_lineage), catalog.jobs(), since)
    stored = [
        row
        for row in datasets
        if not is_consumer(row.kind)
        and row.kind not in ("stage", "stream", "object")
        and row.seen_in != "code"
    ]
    first_event = min((row.first_seen for row in stored if row.first_seen), default=now)
    old_enough = [row for row in stored if (row.first_seen or since) <= max(since, first_event + _FIRST_DAYS)]
    visibility = _visibility(catalog, stored, since, now)
    tables = _tables(catalog, [row for row in old_enough if row.dataset not in used], used, visibility, since)
    columns = _columns(catalog, [row for row in old_enough if row.dataset in used], used, visibility, since)
    namespaces = {one.dataset.namespace for one in tables} | {one.dataset.namespace for one in columns}
    visible = [visibility[namespace] for namespace in sorted(namespaces)]
    return Unused(days=days, since=since, tables=tables, columns=columns, sight=visible)


def _visibility(
    catalog: Catalog, datasets: Sequence[DatasetRow], since: datetime, now: datetime
) -> dict[str, ReadVisibility]:
    ended = pl.col("ended_at")
    spans = (
        catalog.snapshot.scan(QUERIES)
        .drop_nulls("ended_at")
        .group_by("namespace")
        .agg(a=ended.min(), b=ended.max())
    )
    queries = {catalog.identities.namespace(name): (a, b) for name, a, b in spans.collect().iter_rows()}
    seen_from: dict[str, datetime | None] = dict.fromkeys(row.namespace for row in datasets)
    for row in datasets:
        seen_from[row.namespace] = min(filter(None, (seen_from[row.namespace], row.first_seen)), default=None)
    return {
        row.namespace: read_visibility(
            row, seen_from.get(row.namespace), queries.get(row.namespace), (since, now)
        )
        for row in catalog.coverage
    }


def _tables(
    catalog: Catalog,
    rows: Sequence[DatasetRow],
    used: set[Dataset],
    visibility: Mapping[str, ReadVisibility],
    since: datetime,
) -> list[UnusedTable]:
    jobs = {
        row.dataset: [job.job for job in catalog.writers(row.dataset) if used.isdisjoint(job.outputs)]
        for row in rows
    }
    costs = _costs(catalog, {job for found in jobs.values() for job in found}, since)
    tables = [
        UnusedTable(
            dataset=row.dataset,
            last_read_at=row.last_read_at,
            last_written_at=row.last_written_at,
            owners=row.owners,
            jobs=[job for job in jobs[row.dataset] if job in costs],
            cost=_total([costs[job] for job in jobs[row.dataset] if job in costs]),
            certainty=visibility[row.namespace].certainty,
        )
        for row in rows
    ]
    return sorted(
        tables,
        key=lambda one: (-(one.cost.credits or 0), -(one.cost.duration_ms or 0)) if one.cost else (1, 0),
    )


def _costs(catalog: Catalog, jobs: Collection[Job], since: datetime) -> dict[Job, Cost]:
    figures = pl.col("duration_ms", "bytes_scanned", "credits")
    runs = (
        production_runs(catalog, jobs)
        .filter(pl.col("started_at") >= since)
        .group_by("job_namespace", "job_name")
    )
    totals = runs.agg(pl.when(figures.count() > 0).then(figures.sum()), runs=pl.len()).collect()
    return {Job(row.pop("job_namespace"), row.pop("job_name")): Cost(**row) for row in totals.to_dicts()}


def _total(costs: Sequence[Cost]) -> Cost | None:
    def summed(figure: str) -> Any:
        known = [value for cost in costs if (value := getattr(cost, figure)) is not None]
        return sum(known) if known else None

    return Cost(**{figure: summed(figure) for figure in Cost.__struct_fields__}) if costs else None


def _columns(
    catalog: Catalog,
    rows: Sequence[DatasetRow],
    used: set[Dataset],
    visibility: Mapping[str, ReadVisibility],
    since: datetime,
) -> list[UnusedColumns]:
    closed = {row.dataset for row in rows if row.schema_closed}
    into_used = pl.col("to_name").is_in([dataset.name for dataset in used])
    reads = catalog.table_lineage.filter((pl.col("last_seen") >= since) | into_used)
    found = unread_columns(
        catalog.snapshot.scan(COLUMNS), reads, catalog.snapshot.scan(COLUMN_LINEAGE).filter(alive(None))
    )
    return [
        UnusedColumns(
            dataset=Dataset(namespace, name),
            columns=unread,
            column_count=total,
            certainty=visibility[namespace].certainty,
        )
        for namespace, name, unread, total in found.sort("namespace", "name").iter_rows()
        if Dataset(namespace, name) in closed
    ]
