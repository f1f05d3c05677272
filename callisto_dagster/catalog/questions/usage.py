"""Which datasets and columns are in use. Where it cannot tell, it says that they are."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import polars as pl

from callisto_dagster.catalog.build.job_spec import EVERY_COLUMN, LONG_AGO
from callisto_dagster.catalog.graph.edge_frames import ENDS
from callisto_dagster.model.answers import Certainty, ReadVisibility
from callisto_dagster.model.graph import VIEW_LIKE_KINDS, is_consumer
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import CoverageRow, DatasetRow, JobRow, TableEdgeRow
from callisto_dagster.model.traversal import reachable
from callisto_dagster.model.units import plural, span

Period = tuple[datetime, datetime]

# A read by a test and that test's run are dated by different clocks.
_SAME_READ = timedelta(minutes=10)


def datasets_in_use(
    datasets: Sequence[DatasetRow], edges: Sequence[TableEdgeRow], jobs: Iterable[JobRow], since: datetime
) -> set[Dataset]:
    """Reads by a test or by the table's own incremental model do not count. A used view uses its inputs."""
    idle_reads: dict[Dataset, datetime] = defaultdict(lambda: LONG_AGO)
    for job in jobs:
        for dataset in job.inputs:
            if job.last_seen and (job.kind == "test" or job.outputs == [dataset]):
                idle_reads[dataset] = max(idle_reads[dataset], job.last_seen)
    used = {
        row.dataset
        for row in datasets
        # A consumer that was only declared has no recorded use, so it is assumed to be in use.
        if (is_consumer(row.kind) and row.last_written_at is None)
        or (row.last_read_at or LONG_AGO) > max(since, idle_reads[row.dataset] + _SAME_READ)
    }
    inputs: dict[Dataset, list[Dataset]] = defaultdict(list)
    for edge in edges:
        source = Dataset(edge.from_namespace, edge.from_name)
        target = Dataset(edge.to_namespace, edge.to_name)
        if source != target and edge.last_seen and edge.last_seen >= since:
            used.add(source)
        inputs[target].append(source)
    passes_on = {
        row.dataset for row in datasets if row.kind in VIEW_LIKE_KINDS or row.last_written_at is None
    }
    return set(reachable(used, lambda dataset: inputs[dataset] if dataset in passes_on else ()))


def unread_columns(
    columns: pl.LazyFrame, table_edges: pl.DataFrame, column_edges: pl.LazyFrame
) -> pl.DataFrame:
    """`namespace`, `name`, `unread` and `total`, for datasets whose every reader's columns are known.

    `table_edges` are the reads that count, and `columns` are those of datasets whose schema is closed.
    """
    source = {"from_namespace": "namespace", "from_name": "name"}
    key = list(source.values())
    reads = column_edges.join(table_edges.lazy(), on=ENDS, how="semi").rename(source)
    read = reads.select(*key, column=pl.col("from_column")).unique()
    known = (
        table_edges.lazy()
        .rename(source)
        .group_by(key)
        .agg(pl.col("columns_known").all())
        .filter("columns_known")
    )
    known = known.join(read.filter(pl.col("column") == EVERY_COLUMN), on=key, how="anti")
    roots = read.with_columns(pl.col("column").str.split(".").list.first())
    read = pl.concat([read, roots]).unique().with_columns(is_read=True)
    listed = (
        columns.filter(~pl.col("nested"))
        .join(known, on=key, how="semi")
        .join(read, on=[*key, "column"], how="left")
    )
    unread = pl.col("column").sort_by("position").filter(pl.col("is_read").sort_by("position").is_null())
    return (
        listed.group_by(key)
        .agg(unread=unread, total=pl.len())
        .filter(pl.col("unread").list.len() > 0)
        .collect()
    )


def read_visibility(
    coverage: CoverageRow, seen_from: datetime | None, queries: Period | None, period: Period
) -> ReadVisibility:
    """How sure we are to have seen a namespace's reads. `queries` is the period of its query history."""

    def visibility(certainty: Certainty, reason: str) -> ReadVisibility:
        return ReadVisibility(namespace=coverage.namespace, certainty=certainty, reason=reason)

    since, now = period
    slack = (now - since) / 10
    if queries and queries[0] <= since + slack and queries[1] >= now - slack:
        if coverage.unparsed_jobs:
            return visibility(
                "medium", f"The SQL of {plural(coverage.unparsed_jobs, 'job')} could not be read."
            )
        return visibility(
            "high", "Its query history covers the period; only reads through data shares are unseen."
        )
    if coverage.status != "mapped":
        return visibility("low", "It is not yet mapped: only jobs that report their lineage are seen.")
    if seen_from is None or seen_from > since + slack:
        held = f"only {span((now - seen_from).total_seconds())} of its history" if seen_from else "no history"
        return visibility("low", f"The store holds {held}.")
    if queries:
        return visibility("medium", "Its query history covers only part of the period.")
    return visibility("medium", "With no query history, only jobs that report their lineage are seen.")
