"""What Callisto needs from a warehouse account. `snowflake/account.py` provides it for Snowflake.

An adapter turns its own metadata into rows of the tables in `model/tables/snowflake.py`. Those are keyed by
the account's namespace, and all later steps read only them.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import polars as pl
from msgspec import Struct

from callisto_dagster.model.admin import Check
from callisto_dagster.model.tables.declare import Table


class AccountTables(Protocol):
    """One account's part of the raw tables. Rows are given without their `namespace` and `batch` columns."""

    def scan(self, table: Table[Any]) -> pl.LazyFrame: ...

    def put_tables(self, rows: pl.DataFrame, whole: bool) -> pl.Expr:
        """Returns a filter for the dropped tables. If `whole`, a table that `rows` lacks is dropped too."""

    def put_columns(self, rows: pl.DataFrame, stale: pl.Expr) -> None:
        """Like `put`, and records each table whose columns changed in the schema history."""

    def put(self, table: Table[Any], rows: pl.DataFrame, stale: pl.Expr) -> None:
        """For objects: replaces the stored rows that have the same key or match `stale`."""

    def append(self, table: Table[Any], rows: pl.DataFrame) -> None:
        """For history: stores the new or changed rows as the next batch. A null erases no stored value."""


class ReadState(Struct, omit_defaults=True):
    """How far one account has been read. It is kept from one refresh to the next."""

    # When the last read logged in, and a hash of the account's settings then.
    started_at: datetime | None = None
    settings: str = ""
    # How many reads in a row have failed or were killed, counting one that is under way.
    failures: int = 0
    problems: list[str] = []
    # When each part of the account was last read.
    read_at: dict[str, datetime] = {}
    # For each history, the time before which no more rows are expected.
    complete_until: dict[str, datetime] = {}
    # A hash of each list of objects, as it was when last read.
    digests: dict[str, str] = {}
    # What the last read of the objects found, for the reads that skip them.
    aliases: list[str] = []
    object_gaps: list[str] = []
    # The stamp of its `exports` folder when that was last read with no problem.
    exports: str = ""


class ReadJob(NamedTuple):
    """What one read of an account works with."""

    tables: AccountTables
    state: ReadState
    now: datetime
    # Stores the state, so that a read which is killed goes on from there.
    save: Callable[[], None]
    progress: Callable[[str], None]
    # To be called once the login has worked, since statements cost money from then on.
    logged_in: Callable[[], None]


class AccountRead(NamedTuple):
    # The other namespaces under which producers may report this account.
    aliases: list[str]
    # What the login may not see, each with its cost and its remedy.
    gaps: list[str]
    problems: list[str]


class Warehouse(Protocol):
    """One live account. Each method logs in for itself."""

    def read(self, job: ReadJob) -> AccountRead:
        """Stores the objects that changed and the new history, and keeps its place in `job.state`."""

    def checks(self) -> Iterator[Check]:
        """For `callisto doctor`. Raises an error that ends the checks, such as a failed login."""

    def estimate_bytes(self, sql: str) -> int | None:
        """The most that the query would scan, found without running it. None if there is no estimate."""
