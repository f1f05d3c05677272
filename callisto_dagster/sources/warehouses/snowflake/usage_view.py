"""How a view of Snowflake's is declared: its columns, who may read it, and how late its rows come."""

from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Literal

import polars as pl

# An `id` is a number that is useless once a spreadsheet has rounded it.
Kind = Literal["text", "id", "count", "ratio", "time"]
# Each read goes back this much further than a view's documented lag, in case a clock is off.
MARGIN = timedelta(hours=1)
_ROW_COLUMNS = ("column_name", "step_id", "operator_id", "last_load_time", "interval_start_time")


@dataclass(frozen=True, eq=False)
class UsageView:
    name: str
    # A row is of no use without these.
    required: tuple[str, ...]
    # The other columns: `name` for text, else `name:kind`.
    optional: str
    # What Callisto loses if it cannot read this view, as a clause for messages.
    cost: str = ""
    # The database role that may read it; None for what is not in ACCOUNT_USAGE.
    role: str | None = None
    # For a history: the column that it is read by, and how late its rows may arrive.
    time: str | None = None
    lag: timedelta = timedelta()
    # The column that names an object's database.
    database: str | None = None
    # Other headers under which a column is exported.
    synonyms: dict[str, str] = field(default_factory=dict)
    # The columns that name the object which a row is about, where those are not the first three.
    about: tuple[str, ...] = ()
    # The columns that tell one object's rows apart, such as a function's signature.
    parts: tuple[str, ...] = ()
    # SQL that leaves out rows of no use.
    condition: str | None = None

    @cached_property
    def columns(self) -> dict[str, Kind]:
        parts = (column.partition(":") for column in (*self.required, *self.optional.split()))
        return {name: kind or "text" for name, _, kind in parts}  # type: ignore[misc]

    @cached_property
    def keys(self) -> list[str]:
        return list(self.columns)[: len(self.required)]

    @property
    def title(self) -> str:
        return self.name.upper()

    @property
    def lists_objects(self) -> bool:
        """Whether it gives the account as it is now, and no history."""
        return not self.time and self.keys != ["query_id"] and "interval_start_time" not in self.columns

    @property
    def overlap(self) -> timedelta:
        """How far before one read the next must start, to find the rows that arrived late."""
        return self.lag + MARGIN

    @property
    def deleted(self) -> str | None:
        """The column that says when a row's object was dropped."""
        return next(
            (name for name in ("deleted", "object_deleted", "deleted_on") if name in self.columns), None
        )

    @property
    def is_live(self) -> pl.Expr:
        return pl.col(self.deleted).is_null() if self.deleted else pl.lit(True)

    @property
    def object_columns(self) -> tuple[str, ...]:
        return self.about or tuple(self.keys[:3])

    @property
    def object_name(self) -> pl.Expr:
        return pl.concat_str(self.object_columns, separator=".", ignore_nulls=True)

    @property
    def row_name(self) -> pl.Expr:
        """A key that identifies a row within an export."""
        others = (name for name in _ROW_COLUMNS if name in self.columns)
        columns = dict.fromkeys([*self.object_columns, *self.keys, *self.parts, *others])
        return pl.concat_str(list(columns), separator=".", ignore_nulls=True)
