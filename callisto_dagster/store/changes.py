"""The rows in which a table differs from an earlier version, found from the files that differ.

Delta's change feed would write each changed row twice, and the stores of earlier releases do not have it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from callisto_dagster.model.errors import StoreError
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.store.failures import SCAN_FAILURES
from callisto_dagster.store.frames import with_keys
from callisto_dagster.store.reader import StoreReader

# More rows than this are not held in memory to be compared, but read twice.
_ROWS_AT_HAND = 30_000


@dataclass(frozen=True)
class RowChanges:
    """A row that was edited is in both frames: in `removed` as it was, and in `added` as it is."""

    added: pl.LazyFrame
    removed: pl.LazyFrame
    has_added: bool
    has_removed: bool

    def __bool__(self) -> bool:
        return self.has_added or self.has_removed

    @property
    def touched(self) -> pl.LazyFrame:
        return pl.concat([self.removed, self.added])


class Since:
    """What has changed in a store since its tables had these versions. One with no version was empty."""

    def __init__(self, store: StoreReader, versions: Mapping[str, int]) -> None:
        self._store, self._versions = store, versions

    def changes(self, table: Table[Any], columns: Sequence[str] | None = None) -> RowChanges | None:
        """None if the earlier version cannot be read any more, as after a vacuum.

        Given `columns`, the frames hold only those and the key, and an edit to any other column is no change.
        """
        names = list(dict.fromkeys([*table.key, *columns])) if columns is not None else pl.all()
        scan = partial(self._store.scan_files, table)
        now = set(self._store.files(table))
        try:
            before = set(self._earlier_files(table))
            new, old = (scan(sorted(files)).select(names) for files in (now - before, before - now))
            if before <= now:
                return RowChanges(new, old, now != before, False)
            sizes = (scan(sorted(files)).select(pl.len()) for files in (now - before, before - now))
            if max(size.collect().item() for size in sizes) <= _ROWS_AT_HAND:
                return _between(new.collect(), old.collect())
            new_hashes, old_hashes = _hashes(table, new), _hashes(table, old)
        except (StoreError, *SCAN_FAILURES):
            return None
        added, removed = (
            new_hashes.join(old_hashes, "hash", "anti"),
            old_hashes.join(new_hashes, "hash", "anti"),
        )
        return RowChanges(
            with_keys(new, added, table),
            with_keys(old, removed, table),
            bool(added.height),
            bool(removed.height),
        )

    def all_changes(self, tables: Iterable[Table[Any]]) -> dict[Table[Any], RowChanges] | None:
        """The changes of each table, or None if those of any are unknown."""
        found = {}
        for table in tables:
            if (changes := self.changes(table)) is None:
                return None
            found[table] = changes
        return found

    def rewritten(self, table: Table[Any]) -> pl.LazyFrame | None:
        """All rows of the files that are new, whether or not they differ. None if those are unknown."""
        try:
            before = self._earlier_files(table)
        except StoreError:
            return None
        return self._store.scan_files(table, sorted(set(self._store.files(table)).difference(before)))

    def earlier(self, table: Table[Any]) -> pl.LazyFrame:
        """The table as it was. Only for a table whose `changes` are known."""
        return self._store.scan_files(table, self._earlier_files(table))

    def _earlier_files(self, table: Table[Any]) -> list[str]:
        return self._store.files(table, self._versions[table.name]) if table.name in self._versions else []

    def is_unchanged(self, tables: Iterable[Table[Any]], columns: Sequence[str] | None = None) -> bool:
        """Whether all hold the same rows as they did, in these columns. Compaction changes no row."""
        moved = (table for table in tables if self._store.version(table) != self._versions.get(table.name))
        return all((found := self.changes(table, columns)) is not None and not found for table in moved)


def _between(new: pl.DataFrame, old: pl.DataFrame) -> RowChanges:
    new_hashes, old_hashes = new.hash_rows(), old.hash_rows()
    added, removed = (
        new.filter(~new_hashes.is_in(old_hashes.implode())),
        old.filter(~old_hashes.is_in(new_hashes.implode())),
    )
    return RowChanges(added.lazy(), removed.lazy(), bool(added.height), bool(removed.height))


def _hashes(table: Table[Any], rows: pl.LazyFrame) -> pl.DataFrame:
    return rows.select(*table.key, hash=pl.struct(pl.all()).hash()).collect(engine="streaming")
