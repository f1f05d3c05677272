"""Writing tables. Each write is one Delta commit, and a write that would change nothing makes none."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import polars as pl
from deltalake import ColumnProperties, CommitProperties, DeltaTable, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError

from callisto_dagster.model.errors import DamageError, StoreError
from callisto_dagster.model.tables.control import SNAPSHOT, SnapshotRow, TableVersion
from callisto_dagster.model.tables.declare import Row, Table
from callisto_dagster.store.aws import delta_options
from callisto_dagster.store.failures import store_errors
from callisto_dagster.store.files import delete_files, trim_local_log
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.held import Held
from callisto_dagster.store.id_index import IdIndex
from callisto_dagster.store.locking import LockingReader
from callisto_dagster.store.reader import Snapshot, StoreReader
from callisto_dagster.store.writes import TableWrite, adding, replacing, upserting

FORMAT_VERSION = 2

_ATTEMPTS = 20
# Small enough that an upsert of recent rows rewrites little.
_FILE_BYTES = 16_000_000
_AS_IS = ColumnProperties(dictionary_enabled=False, statistics_enabled="NONE")
# Each small refresh adds a file, and every scan opens them all. Joining this few and small ones is quick.
_MOST_TINY_FILES, _TINY_FILE_BYTES = 12, 250_000
# These texts seldom repeat, and no range of them tells one file from another.
_UNLIKE = ("event_json", "run_facets_json", "event_id", "run_id", "execution_id", "family")
_ROW_GROUP = 32_768
_PARQUET = WriterProperties(
    compression="ZSTD",
    compression_level=1,
    max_row_group_size=_ROW_GROUP,
    # With these two, a page of long texts stays in the processor's cache until it is compressed.
    write_batch_size=128,
    data_page_size_limit=256_000,
    default_column_properties=ColumnProperties(statistics_enabled="CHUNK"),
    column_properties=dict.fromkeys(_UNLIKE, _AS_IS),
)
# For a table that is written and read whole, dictionaries and statistics only take time.
_REWRITTEN = WriterProperties(compression="ZSTD", compression_level=1, default_column_properties=_AS_IS)
# delta-rs would retry an append on top of a racing one, and store the same rows twice.
_NO_RETRY = CommitProperties(max_commit_retries=0)
# Opening a table reads each commit since its last checkpoint, and sixteen cost as much as a checkpoint.
_PROPERTIES = {"delta.checkpointInterval": "20"}
# On a local disk, `Store.vacuum` trims the log instead: see `trim_local_log`.
_LOCAL_PROPERTIES = {"delta.enableExpiredLogCleanup": "false"}
_LOG_ENTRY = re.compile(r"_delta_log/(\d{20})\.")


class Store(LockingReader):
    """The Delta tables under a folder or an s3:// URL."""

    def snapshot(self) -> Snapshot:
        """The tables as the last finished refresh left them. Refuses a store of a newer release."""
        row = next(iter(self.rows(SNAPSHOT)), None)
        if row and row.format_version > FORMAT_VERSION:
            raise StoreError(
                f"a newer Callisto wrote this store (format {row.format_version}; ours is {FORMAT_VERSION})",
                place=self.url,
                next_step="Upgrade Callisto, or point CALLISTO_HOME at another folder.",
            )
        return Snapshot(self.url, self._options, row)

    def versions(self, tables: Iterable[Table[Any]]) -> list[TableVersion]:
        found = {table.name: self.version(table) for table in tables}
        return [TableVersion(name, version) for name, version in sorted(found.items()) if version is not None]

    def pinned(self, tables: Iterable[Table[Any]]) -> StoreReader:
        """A reader fixed at these tables' current versions, for long work that must not hold the lock."""
        with self.locked():
            row = SnapshotRow(0, datetime.now(UTC), FORMAT_VERSION, "", self.versions(tables))
        return Snapshot(self.url, self._options, row, self._indexes)

    def publish(self, tables: Iterable[Table[Any]], binder_version: str) -> SnapshotRow:
        """Makes the current version of each table the one that readers see."""
        last, versions = self.snapshot().row, self.versions(tables)
        if last and (last.tables, last.binder_version) == (versions, binder_version):
            return last
        row = SnapshotRow(
            last.number + 1 if last else 1, datetime.now(UTC), FORMAT_VERSION, binder_version, versions
        )
        self.replace(SNAPSHOT, [row])
        return row

    def add(self, table: Table[Row], rows: Sequence[Row] | pl.DataFrame, *where: pl.Expr) -> int:
        """Appends the rows whose key is not there yet, and returns how many those are.

        With `where`, only the stored rows that match it are searched for the keys.
        """
        offered = to_frame(table, rows).unique(table.key, keep="first", maintain_order=True)
        if offered.is_empty():
            return 0
        return self._commit(table, lambda stored: adding(table, stored.filter(*where or (True,)), offered))

    def append(self, table: Table[Row], rows: Sequence[Row] | pl.DataFrame) -> int:
        """Appends rows without reading the table. The caller holds the lock and knows the keys to be new."""
        offered = to_frame(table, rows)
        return self._commit(table, lambda _: TableWrite(offered, "append", offered.height))

    def upsert(
        self, table: Table[Row], rows: Sequence[Row] | pl.DataFrame, deleted: pl.DataFrame | None = None
    ) -> int:
        """Adds the rows, each in place of the one with its key, and deletes the other keys in `deleted`.

        Returns how many rows are new, different or gone.
        """
        offered = to_frame(table, rows).filter(pl.struct(table.key).is_last_distinct())
        gone = (offered.clear() if deleted is None else deleted).select(table.key)
        if offered.is_empty() and gone.is_empty():
            return 0

        def prepare(stored: pl.LazyFrame) -> TableWrite:
            # Without the lock, the table may have moved on from the version that is being written to.
            by_id = self._lock.is_locked and table.key[-1] in table.ids
            ids = pl.concat([offered[table.key[-1]], gone[table.key[-1]]])
            return upserting(table, stored, self.scan_holding(table, ids) if by_id else stored, offered, gone)

        return self._commit(table, prepare)

    def replace(self, table: Table[Row], rows: Sequence[Row] | pl.DataFrame, *where: pl.Expr) -> bool:
        """Puts the rows in place of those that match `where`, or of all. Returns whether that changed any."""
        offered, matches = to_frame(table, rows), pl.all_horizontal(where).fill_null(False) if where else None
        return bool(self._commit(table, lambda stored: replacing(stored, offered, matches)))

    def rewrite(
        self, table: Table[Any], predicate: str | None, change: Callable[[pl.DataFrame], pl.DataFrame | None]
    ) -> None:
        """Replaces the rows that match a SQL condition by what `change` makes of them, if anything."""

        def prepare(stored: pl.LazyFrame) -> TableWrite:
            rows = change(stored.filter(pl.sql_expr(predicate or "true")).collect())
            return TableWrite(
                to_frame(table, [] if rows is None else rows), "overwrite", rows is not None, predicate
            )

        self._commit(table, prepare)

    def clear(self, table: Table[Any]) -> None:
        """Empties the table without reading it. Earlier versions stay, unless its log is damaged."""
        from deltalake.fs import DeltaStorageHandler

        url = self._url_of(table)
        with store_errors(url):
            try:
                delta = self._open(table)
            except DamageError:
                DeltaStorageHandler(url, delta_options(url, self._options)).delete_dir("")
                self._held = Held()
                return
            if delta:
                self._write(table, delta, TableWrite(to_frame(table, []), "overwrite", 0))

    def delete(self, table: Table[Any], predicate: str) -> int:
        """Deletes the rows that match a SQL condition, reading only the files that may hold them."""
        delta = self._open(table)
        self._confirm_lock()
        with store_errors(self._url_of(table)):
            return int(delta.delete(predicate, _PARQUET)["num_deleted_rows"] or 0) if delta else 0

    def compact(self, table: Table[Any]) -> int:
        """Joins small files, and returns how many fewer there are."""
        delta = self._open(table)
        if delta is None or len(delta.file_uris()) < 2:
            return 0
        with store_errors(self._url_of(table)):
            done = delta.optimize.compact(
                target_size=_FILE_BYTES, max_concurrent_tasks=1, writer_properties=_PARQUET
            )
        return int(done["numFilesRemoved"] - done["numFilesAdded"])

    def vacuum(self, table: Table[Any], unused_hours: int) -> int:
        """Deletes and counts the files unused for that long, including any that a killed writer left."""
        delta = self._open(table)
        if delta is None:
            return 0
        with store_errors(self._url_of(table)):
            IdIndex(self._indexes, table).keep_only(delta.file_uris())
            # Listed first, since a vacuum that deletes nothing still makes two commits.
            vacuum = partial(delta.vacuum, unused_hours, enforce_retention_duration=False, full=True)
            deleted = len(vacuum(dry_run=True) and vacuum(dry_run=False))
            return deleted + (0 if self._remote else trim_local_log(self._url_of(table), unused_hours))

    def erase_before(self, table: Table[Any], version: int | None, *, shared: bool) -> None:
        """Deletes the data files and log entries of all versions before `version`, or before the latest.

        Log entries go too, since their statistics hold column values. Unlike a vacuum, this makes no commit.
        A `shared` table is written without the lock, so its uncommitted files of the last hour are kept.
        """
        first = self._load(table, version)
        if first is None:
            return
        self._confirm_lock()
        url = self._url_of(table)
        with store_errors(url):
            first.create_checkpoint()
            unused = partial(
                (self._open(table) or first).vacuum, dry_run=True, enforce_retention_duration=False
            )
            dead = {*unused(0), *unused(1 if shared else 0, full=True)}
            dead -= {uri.rpartition("/")[2] for uri in first.file_uris()}

            def is_dead(path: str) -> bool:
                return int(entry[1]) < first.version() if (entry := _LOG_ENTRY.match(path)) else path in dead

            delete_files(url, self._options, is_dead)
        # The handle would go on to read the log entries that are gone.
        self._opened.pop(table.name, None)

    def _commit(self, table: Table[Any], prepare: Callable[[pl.LazyFrame], TableWrite]) -> int:
        """Reads and commits through one handle, so that losing a race prepares the write again."""
        url = self._url_of(table)
        if not self._lock.is_locked:
            self.snapshot()  # Refuses a store of a newer release. Lock holders have checked already.
        with store_errors(url):
            for _ in range(_ATTEMPTS):
                delta = self._open(table)
                write = prepare(self._scan(table, delta))
                try:
                    if write.changed:
                        self._write_and_remember(table, delta, write)
                    return write.changed
                except DeltaError as error:
                    created_meanwhile = delta is None and self._open(table) is not None
                    if not (created_meanwhile or isinstance(error, CommitFailedError)):
                        raise
        raise StoreError(
            "other writers keep changing this table", place=url, next_step="Run the command again."
        )

    def _write_and_remember(self, table: Table[Any], delta: DeltaTable | None, write: TableWrite) -> None:
        version, files = (delta.version(), delta.file_uris()) if delta else (-1, [])
        self._write(table, delta, write)
        if not self._lock.is_locked:
            return
        self._held.remember_files(table, version, files)
        written, index = delta or self._open(table), IdIndex(self._indexes, table)
        # Some tables are written without the lock, so the version may be a later one.
        if written and written.version() == version + 1 and not write.predicate:
            new = set(written.file_uris()).difference(files)
            self._held.remember_rows(table, new, write.rows)
            for file in new if table.ids else ():
                index.add(file, write.rows)
        if delta and not write.is_whole and len(files) >= _MOST_TINY_FILES:
            _join_tiny_files(delta)
        # With a store on S3 each machine has its own index, and may never run a vacuum.
        if delta and table.ids:
            index.keep_only(delta.file_uris())

    def _write(self, table: Table[Any], delta: DeltaTable | None, write: TableWrite) -> None:
        self._confirm_lock()
        url = self._url_of(table)
        is_one_piece = write.is_whole and write.rows.height <= _ROW_GROUP and not (table.raw or table.recency)
        mode: Any = write.mode if delta else "error"
        write_deltalake(
            delta or url,
            write.rows,
            mode=mode,
            predicate=write.predicate,
            schema_mode=("overwrite" if write.is_whole else "merge") if delta else None,
            storage_options=delta_options(url, self._options),
            writer_properties=_REWRITTEN if is_one_piece else _PARQUET,
            commit_properties=_NO_RETRY,
            configuration=None if delta else _PROPERTIES | ({} if self._remote else _LOCAL_PROPERTIES),
        )


def _join_tiny_files(delta: DeltaTable) -> None:
    sizes = delta.get_add_actions().column("size_bytes").to_pylist()
    if sum(size < _TINY_FILE_BYTES for size in sizes) > _MOST_TINY_FILES:
        delta.optimize.compact(
            target_size=4 * _TINY_FILE_BYTES, max_concurrent_tasks=1, writer_properties=_PARQUET
        )
