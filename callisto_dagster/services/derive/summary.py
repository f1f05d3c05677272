"""A table that sums up groups of another's rows, and is kept current from the rows that changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.store.frames import with_keys, without_keys


@dataclass(frozen=True)
class SummaryTable:
    """The table's key names the groups. A row to sum up has the table's columns, as a group of one."""

    table: Table[Any]
    # The column that counts a group's rows.
    count: str
    sums: tuple[str, ...] = ()
    least: tuple[str, ...] = ()
    greatest: tuple[str, ...] = ()
    # These are all taken from one row: the last, when the group is sorted by them.
    last: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [*self.table.key, self.count, *self.sums, *self.least, *self.greatest, *self.last]

    def of(self, rows: pl.LazyFrame) -> pl.DataFrame:
        groups = rows.select(self.columns).group_by(self.table.key)
        summed = groups.agg(
            *(pl.col(name).cast(pl.Int64).sum() for name in (self.count, *self.sums)),
            *map(pl.min, self.least),
            *map(pl.max, self.greatest),
            *(pl.col(name).sort_by(self.last).last() for name in self.last),
        )
        return summed.collect(engine="streaming")

    def updated(
        self,
        stored: pl.DataFrame,
        removed: pl.LazyFrame,
        added: pl.LazyFrame,
        everything: Callable[[], pl.LazyFrame],
    ) -> pl.DataFrame:
        """`everything` is read only for a group that lost its least, greatest or last row for good."""
        stored, gone, new = stored.select(self.columns), self.of(removed), self.of(added)
        if gone.is_empty():
            return self._merged(stored, new)
        beside = stored.join(gone, on=self.table.key, how="left", nulls_equal=True, suffix="_gone")
        beside = beside.join(new, on=self.table.key, how="left", nulls_equal=True, suffix="_new")
        left = beside.with_columns(
            pl.col(name) - pl.col(f"{name}_gone").fill_null(0) for name in (self.count, *self.sums)
        ).filter(pl.col(self.count) > 0)
        unknown = left.filter(self._lost_an_extreme())
        merged = without_keys(self._merged(left.select(self.columns), new), unknown, self.table)
        if unknown.is_empty():
            return merged
        return pl.concat([merged, self.of(with_keys(everything(), unknown, self.table))])

    def _merged(self, first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
        return self.of(pl.concat([first, second]).lazy()) if second.height else first

    def _lost_an_extreme(self) -> pl.Expr:
        def lost(name: str, is_made_up: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> pl.Expr:
            made_up = is_made_up(pl.col(f"{name}_new"), pl.col(name)).fill_null(False)
            return (pl.col(f"{name}_gone") == pl.col(name)).fill_null(False) & ~made_up

        return pl.any_horizontal(
            *(lost(name, pl.Expr.le) for name in self.least),
            *(lost(name, pl.Expr.ge) for name in self.greatest),
            *(lost(name, pl.Expr.gt) for name in self.last[:1]),
        )
