"""Where the server keeps what it has acknowledged until a refresh moves it into Delta.

A Delta commit takes tens of milliseconds and a refresh may hold the store for minutes, so senders wait
only for one synced SQLite transaction.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from callisto_dagster.model.errors import StoreError

_SET_UP = """
pragma page_size = 16384;
pragma journal_mode = wal;
pragma synchronous = full;
create table if not exists groups (id integer primary key autoincrement, events blob, rejects blob);
"""


class Group(NamedTuple):
    """What one transaction stored: events as JSON lines, and rejects as a JSON array.

    Release 0.1.0 left the senders' own line breaks in the events, so read them as JSON in any layout.
    """

    id: int
    events: bytes
    rejects: bytes


class Spool:
    """One thread at a time may use an instance; any number of processes may use the file."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "spool" / "events.sqlite"
        self._at_most_bytes: int | None = None

    def put(self, events: bytes, rejects: bytes) -> None:
        """Returns once they are on disk."""
        with self._open() as database:
            database.execute("insert into groups (events, rejects) values (?, ?)", (events, rejects))
        if self._at_most_bytes is not None:
            self._at_most_bytes += len(events) + len(rejects)

    def newest(self) -> int | None:
        """The id of the last group, or None when nothing waits."""
        if not self._file.exists():
            return None
        with self._open() as database:
            newest: int | None = database.execute("select max(id) from groups").fetchone()[0]
        return newest

    def after(self, group_id: int) -> Group | None:
        with self._open() as database:
            row = database.execute(
                "select * from groups where id > ? order by id limit 1", (group_id,)
            ).fetchone()
        return Group(*row) if row else None

    def discard_through(self, group_id: int) -> None:
        with self._open() as database:
            database.execute("delete from groups where id <= ?", (group_id,))

    def erase_discarded(self) -> None:
        """Wipes deleted rows from disk. SQLite otherwise leaves them in its free pages and its journal."""
        if self._file.exists():
            with self._open() as database:
                database.executescript("vacuum; pragma wal_checkpoint(truncate);")

    def holds_more_than(self, limit_bytes: int) -> bool:
        """Measures the file only when the last size, plus all that was put since, is over the limit."""
        if self._at_most_bytes is None or self._at_most_bytes > limit_bytes:
            self._at_most_bytes = self._waiting_bytes()
        return self._at_most_bytes > limit_bytes

    def _waiting_bytes(self) -> int:
        used = "select (page_count - freelist_count) * page_size"
        with self._open() as database:
            sizes = database.execute(
                f"{used} from pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
            return int(sizes.fetchone()[0])

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._database
        except (sqlite3.Error, OSError) as error:
            next_step = "Check the folder's permissions and free space."
            raise StoreError(str(error), place=str(self._file), next_step=next_step) from error

    @cached_property
    def _database(self) -> sqlite3.Connection:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._file, timeout=30, isolation_level=None, check_same_thread=False)
        database.executescript(_SET_UP)
        return database
