"""Works out the one commit that gives a table the wanted rows, reading and rewriting as little as it can."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.store.frames import with_keys, without_keys

# With more ranges than this, one range covers them all.
_MAX_RANGES = 32


@dataclass(frozen=True)
class TableWrite:
    rows: pl.DataFrame
    mode: Literal["append", "overwrite"]
    changed: int
    # An overwrite replaces only the rows that match this SQL condition.
    predicate: str | None = None

    @property
    def is_whole(self) -> bool:
        return self.mode == "overwrite" and not self.predicate


def adding(table: Table[Any], stored: pl.LazyFrame, offered: pl.DataFrame) -> TableWrite:
    met = with_keys(stored.select(table.key), offered, table).collect(engine="streaming")
    new = without_keys(offered, met, table)
    return TableWrite(new, "append", new.height)


def replacing(stored: pl.LazyFrame, offered: pl.DataFrame, matches: pl.Expr | None) -> TableWrite:
    replaced = (stored if matches is None else stored.filter(matches)).collect()
    if _same_rows(replaced, offered):
        return TableWrite(offered, "overwrite", 0)
    rows = offered if matches is None else pl.concat([stored.filter(~matches).collect(), offered])
    return TableWrite(rows, "overwrite", 1)


def _same_rows(left: pl.DataFrame, right: pl.DataFrame) -> bool:
    if left.height != right.height or left.is_empty():
        return left.height == right.height
    # Times and counts are what differs most often, and they are far quicker to compare than the rest.
    plain = [name for name, kind in left.schema.items() if kind.is_temporal() or kind.is_integer()]
    return all(
        left[names].hash_rows().sort().equals(right[names].hash_rows().sort())
        for names in (plain, left.columns)
        if names
    )


def upserting(
    table: Table[Any],
    stored: pl.LazyFrame,
    searched: pl.LazyFrame,
    offered: pl.DataFrame,
    deleted: pl.DataFrame,
) -> TableWrite:
    """A table with a `recency` column is rewritten only on the days, or in the batches, that change.

    `searched` holds at least those of the stored rows whose key is offered or deleted.
    """
    narrow = searched.select(dict.fromkeys([*table.key, table.recency or table.key[0]]).keys())
    deleted = without_keys(deleted, offered, table)
    met = with_keys(narrow, pl.concat([offered.select(table.key), deleted]), table).collect(
        engine="streaming"
    )
    if met.is_empty():
        return TableWrite(offered, "append", offered.height)
    near = stored.filter(around(table, met)).collect()
    hashes, offered_hashes = near.hash_rows(), offered.hash_rows()
    changed = offered.filter(~offered_hashes.is_in(hashes.implode()))
    outdated = with_keys(near.filter(~hashes.is_in(offered_hashes.implode())).lazy(), met, table).collect()
    if outdated.is_empty():
        return TableWrite(changed, "append", changed.height)
    matches, predicate = _within(table, pl.concat([outdated, changed]))
    kept = without_keys(stored.filter(matches).collect() if predicate else near, outdated, table)
    count = changed.height + without_keys(outdated, changed, table).height
    return TableWrite(pl.concat([kept, changed]), "overwrite", count, predicate)


def around(table: Table[Any], rows: pl.DataFrame) -> pl.Expr:
    """A filter for the days or batches of these rows, by which a scan skips the table's other files."""
    return _within(table, rows)[0] if rows.height else pl.lit(False)


def _within(table: Table[Any], rows: pl.DataFrame) -> tuple[pl.Expr, str | None]:
    """A filter for the days or batches of these rows, for polars and as SQL."""
    if not table.recency:
        return pl.lit(True), None
    name, values = table.recency, rows[table.recency]
    ranges = (
        _ranges(values.dt.truncate("1d"), timedelta(days=1))
        if values.dtype.is_temporal()
        else _ranges(values, 1)
    )
    matches = pl.any_horizontal((pl.col(name) >= start) & (pl.col(name) < end) for start, end in ranges)
    return matches, " or ".join(
        f"({name} >= {_sql(start)} and {name} < {_sql(end)})" for start, end in ranges
    )


def _ranges(starts: pl.Series, width: Any) -> list[tuple[Any, Any]]:
    ranges: list[tuple[Any, Any]] = []
    for start in starts.unique().sort():
        joins_last = ranges and ranges[-1][1] == start
        ranges.append((ranges.pop()[0] if joins_last else start, start + width))
    return ranges if len(ranges) <= _MAX_RANGES else [(ranges[0][0], ranges[-1][1])]


def _sql(value: int | datetime) -> str:
    return f"'{value.isoformat()}'" if isinstance(value, datetime) else str(value)
