"""The cache of reviews on disk: one SQLite file, which many processes may use at once.

A file that is damaged, locked or read-only costs only time.
"""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from xxhash import xxh3_64_digest

MAX_BYTES = 250_000_000
_FILE_NAME = "reviews.sqlite"
# New entries are written together, at the end or once they come to this much.
_BATCH_BYTES = 20_000_000
_WAIT_SECONDS = 5
_CHECKSUM_BYTES = 8
# A message about a damaged file may quote bytes that are not text.
_FAULTS = (OSError, sqlite3.Error, UnicodeDecodeError)
# The faults that do not mean damage.
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_FULL")
_SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS entries (key BLOB UNIQUE, version TEXT, used_on INTEGER, content BLOB);
"""
# Keeps the entries that were used last, up to a number of bytes. 100 bytes stand for a row and its index.
_EVICT = """
    DELETE FROM entries WHERE rowid IN (
        SELECT rowid FROM (
            SELECT rowid, sum(length(content) + 100) OVER (ORDER BY used_on DESC, rowid DESC) AS total
            FROM entries
        ) WHERE total > ?
    )
"""


class CacheFile:
    def __init__(self, folder: Path, version: str, max_bytes: int = MAX_BYTES) -> None:
        """Entries of another `version` of the code are never read, and go when this one first writes."""
        self._file, self._version, self._max_bytes = folder / _FILE_NAME, version, max_bytes
        self._today = int(time.time() // 86_400)
        self._new: dict[bytes, bytes] = {}
        self._new_bytes = 0
        self._used_again: list[bytes] = []
        self._database: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self._file.parent.iterdir()):
                (self._file.parent / ".gitignore").write_text("*\n")
            self._database = sqlite3.connect(self._file, timeout=_WAIT_SECONDS)
            self._database.executescript(_SCHEMA)
        except _FAULTS as error:
            self._give_up(error)
        return self

    def __exit__(self, *_: object) -> None:
        self._write()
        self._close()

    def get(self, key: bytes) -> bytes | None:
        if self._database is None:
            return None
        query = "SELECT used_on, CAST(content AS BLOB) FROM entries WHERE key = ? AND version = ?"
        try:
            used_on, stored = self._database.execute(query, (key, self._version)).fetchone() or (None, None)
        except _FAULTS as error:
            self._give_up(error)
            return None
        if not stored or stored != _with_checksum(key, content := stored[_CHECKSUM_BYTES:]):
            return None
        if used_on != self._today:
            self._used_again.append(key)
        return bytes(content)

    def put(self, key: bytes, content: bytes) -> None:
        if self._database is not None and len(content) < self._max_bytes // 10:
            self._new[key] = _with_checksum(key, content)
            self._new_bytes += len(content)
            if self._new_bytes > _BATCH_BYTES:
                self._write()

    def _write(self) -> None:
        new, used_again = self._new, self._used_again
        self._new, self._new_bytes, self._used_again = {}, 0, []
        if self._database is None or not (new or used_again):
            return
        try:
            with self._database as database:
                database.execute("BEGIN IMMEDIATE")
                self._drop_other_version(database)
                rows = ((key, self._version, self._today, content) for key, content in new.items())
                database.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                dates = ((self._today, key) for key in used_again)
                database.executemany("UPDATE entries SET used_on = ? WHERE key = ?", dates)
                if _bytes_in_use(database) > self._max_bytes:
                    database.execute(_EVICT, (self._max_bytes // 2,))
        except _FAULTS as error:
            self._give_up(error)

    def _drop_other_version(self, database: sqlite3.Connection) -> None:
        """All entries are of one version, so the first tells."""
        if database.execute("SELECT version FROM entries LIMIT 1").fetchone() != (self._version,):
            database.execute("DELETE FROM entries")

    def _give_up(self, error: Exception) -> None:
        """Goes on without the file. A damaged one is deleted, so that the next review starts afresh."""
        self._close()
        if not (isinstance(error, OSError) or getattr(error, "sqlite_errorname", "").startswith(_PASSING)):
            with suppress(OSError):
                self._file.unlink()

    def _close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None


def _with_checksum(key: bytes, content: bytes) -> bytes:
    """SQLite does not notice damage inside a value."""
    return xxh3_64_digest(key + content) + content


def _bytes_in_use(database: sqlite3.Connection) -> int:
    query = """
        SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size
    """
    return int(database.execute(query).fetchone()[0])
