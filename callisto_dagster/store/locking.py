"""Where a store is, its lock, and the reads that are saved while the lock is held."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl
from deltalake import DeltaTable
from filelock import BaseFileLock, FileLock
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.errors import StoreError
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.store.aws import S3_SCHEMES, delta_options
from callisto_dagster.store.failures import store_errors
from callisto_dagster.store.files import has_local_version
from callisto_dagster.store.frames import empty_frame
from callisto_dagster.store.held import Held
from callisto_dagster.store.lease import Lease, lease_on
from callisto_dagster.store.reader import StoreReader

DEFAULT_HOME = ".callisto"

# delta-rs panics on a path that holds one of these, and reads %20 as a space.
_UNUSABLE = re.compile(r"[\[\]^|]|%[0-9A-Fa-f]{2}")


class LockingReader(StoreReader):
    """While it holds the lock, it keeps tables open and remembers the rows of small ones."""

    def __init__(self, home: str | Path | None = None, options: Mapping[str, str] | None = None) -> None:
        given = str(home or os.environ.get("CALLISTO_HOME") or DEFAULT_HOME)
        self._remote = "://" in given
        url = given.rstrip("/") if self._remote else str(Path(given).expanduser().resolve())
        if found := _UNUSABLE.search(url):
            next_step = "Point CALLISTO_HOME at another folder."
            raise StoreError(
                f"Delta tables cannot live in a path with `{found[0]}`", place=url, next_step=next_step
            )
        super().__init__(url, options or {} if self._remote else {})
        self._indexes: Path = self.folder / "id-index"
        self._lease = lease_on(url, **options or {}) if url.startswith(S3_SCHEMES) else None
        # Kept while the lock is held: catching up with a table's log takes a tenth of the time to open it.
        self._opened: dict[str, DeltaTable] = {}
        self._held = Held()
        self._opened_with: dict[str, str] | None = None

    @property
    def folder(self) -> Path:
        """Where this machine keeps the store's lock, spool and caches. It may not exist yet."""
        if self._remote:
            return Path.home() / DEFAULT_HOME / xxh3_64_hexdigest(self.url.encode())
        return Path(self.url)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits until no other process is writing: on this machine, and for S3 on any. It may be nested."""
        with store_errors(self.url):
            self._lock.acquire()
        try:
            with self._lease.held() if self._lease and self._lock.lock_counter == 1 else nullcontext():
                yield
        finally:
            if self._lock.lock_counter == 1:
                self._opened.clear()
                self._held = Held()
            self._lock.release()

    @contextmanager
    def alone_with(self, name: str) -> Iterator[None]:
        """Locks one thing, such as a pull request, in the way of `locked`. A refresh does not block it."""
        path = f"locks/{quote(name, safe='')}"
        lease = Lease(f"{self.url}/{path}", self._options).held() if self._lease else nullcontext()
        with FileLock(self.folder / f"{path}.lock"), lease:
            yield

    def _confirm_lock(self) -> None:
        if self._lease and self._lock.is_locked:
            self._lease.confirm()

    def _open(self, table: Table[Any]) -> DeltaTable | None:
        # The lock counts by thread, so a handle is never shared between two.
        if not self._lock.is_locked:
            return super()._open(table)
        # A handle keeps the keys that it was opened with, and those may have been renewed since.
        if (options := delta_options(self.url, self._options)) != self._opened_with:
            self._opened, self._opened_with = {}, options
        if delta := self._opened.get(table.name):
            with store_errors(url := self._url_of(table)):
                if self._remote or has_local_version(url, delta.version() + 1):
                    delta.update_incremental()
        elif delta := super()._open(table):
            self._opened[table.name] = delta
        return delta

    def scan_files(self, table: Table[Any], files: Sequence[str]) -> pl.LazyFrame:
        held = self._held.rows(table, files) if self._lock.is_locked else None
        return super().scan_files(table, files) if held is None else held.lazy()

    def frame(self, table: Table[Any], *where: pl.Expr) -> pl.DataFrame:
        if where or not self._lock.is_locked:
            return super().frame(table, *where)
        if not (files := self.files(table)):
            return empty_frame(table)
        if (rows := self._held.rows(table, files)) is None:
            self._held.remember_rows(
                table, files, rows := self._collect(table, self.scan_files(table, files))
            )
        return rows

    def files(self, table: Table[Any], version: int | None = None) -> list[str]:
        held = self._held.files(table, version) if self._lock.is_locked else None
        return super().files(table, version) if held is None else held

    @cached_property
    def _lock(self) -> BaseFileLock:
        return FileLock(self.folder / "write.lock", is_singleton=True)
