"""Divides the rows of a table into ranges of batches that fit in memory."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.store.reader import StoreReader

_ROWS_SAMPLED = 200


class BatchRange(NamedTuple):
    first: int
    last: int
    rows: int

    @property
    def holds(self) -> pl.Expr:
        return pl.col("batch").is_between(self.first, self.last)


def among(column: str, values: Iterable[str | None]) -> pl.Expr:
    listed = values if isinstance(values, pl.Series) else pl.Series(list(values), dtype=pl.String)
    return pl.col(column).is_in(listed.drop_nulls().implode())


def after_batch(store: StoreReader, table: Table[Any], batch: int) -> pl.LazyFrame:
    return store.scan_from(table, "batch", batch + 1)


def last_batch(store: StoreReader, table: Table[Any], known: int) -> int:
    """The greatest batch number, or `known` if none is greater."""
    return after_batch(store, table, known).select(pl.max("batch")).collect().item() or known


def batch_sizes(rows: pl.LazyFrame) -> list[tuple[int, int]]:
    """Each batch with its number of rows, in order."""
    return rows.group_by("batch").len().sort("batch").collect().rows()


def batch_ranges(sizes: Iterable[tuple[int, int]], max_rows: int) -> list[BatchRange]:
    """A batch is never divided, so a range of just one may have more rows."""
    ranges: list[BatchRange] = []
    for batch, size in sizes:
        if ranges and ranges[-1].rows + size <= max_rows:
            ranges[-1] = BatchRange(ranges[-1].first, batch, ranges[-1].rows + size)
        else:
            ranges.append(BatchRange(batch, batch, size))
    return ranges


def rows_that_fit(table: pl.LazyFrame, largest_column: str, max_bytes: int, max_rows: int) -> int:
    """How many of the table's rows take about that much memory, judged by its first few."""
    sample = table.select(largest_column).head(_ROWS_SAMPLED).collect().to_series()
    size = int(sample.str.len_bytes().sum()) // max(1, sample.len())
    return max(1, min(max_rows, max_bytes // max(1, size)))
