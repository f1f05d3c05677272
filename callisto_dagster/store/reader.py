"""Reading tables, either as a snapshot names them or as they are now."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError
from polars.exceptions import PolarsError, SchemaError

from callisto_dagster.model.errors import DamageError, StoreError
from callisto_dagster.model.tables.control import SnapshotRow
from callisto_dagster.model.tables.declare import Row, Table
from callisto_dagster.store.aws import delta_options, polars_arguments
from callisto_dagster.store.failures import read_errors, store_errors
from callisto_dagster.store.frames import empty_frame, schema_of, to_rows
from callisto_dagster.store.id_index import IdIndex


class StoreReader:
    """Reads the latest version of each table. A table that was never written reads as empty."""

    def __init__(self, url: str, options: Mapping[str, str], indexes: Path | None = None) -> None:
        """`indexes` is the folder of each table's `IdIndex`."""
        self.url, self._indexes = url, indexes
        self._options = dict(options)

    def scan(self, table: Table[Any]) -> pl.LazyFrame:
        """The table, lazily: filter and select before collecting, and only that much is read."""
        return self._scan(table, self._open(table))

    def scan_holding(self, table: Table[Any], ids: pl.Series) -> pl.LazyFrame:
        """At least the rows that have one of these values in one of the table's `ids` columns."""
        files = self.files(table)
        if files and self._indexes:
            files = IdIndex(self._indexes, table).files_holding(files, ids, partial(self.scan_files, table))
        return self.scan_files(table, files)

    def scan_from(self, table: Table[Any], column: str, least: int | datetime) -> pl.LazyFrame:
        """The rows with at least this value. Unlike a filter, it does not open the files that have none."""
        files: list[str] = []
        if delta := self._open(table):
            listed = pl.DataFrame(delta.get_add_actions(flatten=True))
            # The log has times only to the millisecond.
            bound = least - timedelta(milliseconds=1) if isinstance(least, datetime) else least
            greatest = listed.get_column(f"max.{column}", default=None)
            earlier = set() if greatest is None else set(listed["path"].filter(greatest < bound))
            files = [file for file in delta.file_uris() if file.rpartition("/")[2] not in earlier]
        return self.scan_files(table, files).filter(pl.col(column) >= least)

    def _scan(self, table: Table[Any], delta: DeltaTable | None) -> pl.LazyFrame:
        return self.scan_files(table, delta.file_uris() if delta else [])

    def files(self, table: Table[Any], version: int | None = None) -> list[str]:
        """The table's data files, now or at an earlier version."""
        delta = self._open(table)
        if version is not None and (delta is None or delta.version() != version):
            delta = self._load(table, version)
        return delta.file_uris() if delta else []

    def scan_files(self, table: Table[Any], files: Sequence[str]) -> pl.LazyFrame:
        return self._scan_parquet(table, files) if files else empty_frame(table).lazy()

    def _scan_parquet(self, table: Table[Any], files: Sequence[str]) -> pl.LazyFrame:
        # A column that is newer than the stored files reads as null, so adding one needs no migration.
        return pl.scan_parquet(
            sorted(files),
            schema=schema_of(table),
            missing_columns="insert",
            extra_columns="ignore",
            cast_options=pl.ScanCastOptions(missing_struct_fields="insert", extra_struct_fields="ignore"),
            glob=False,
            **polars_arguments(self.url, self._options),
        )

    def frame(self, table: Table[Any], *where: pl.Expr) -> pl.DataFrame:
        rows = self.scan(table)
        return self._collect(table, rows.filter(*where) if where else rows)

    def _collect(self, table: Table[Any], rows: pl.LazyFrame) -> pl.DataFrame:
        try:
            with store_errors(self._url_of(table)):
                return rows.collect()
        except (StoreError, PolarsError):
            self.verify(table)
            raise

    def rows(self, table: Table[Row], *where: pl.Expr) -> list[Row]:
        """Typed rows, in no particular order."""
        return to_rows(table, self.frame(table, *where))

    def count(self, table: Table[Any]) -> int:
        with read_errors(self._url_of(table)):
            return int(self.scan(table).select(pl.len()).collect().item())

    def verify(self, table: Table[Any]) -> None:
        """Decodes all of the table, a part at a time, and raises DamageError if that fails."""
        with read_errors(self._url_of(table)):
            if files := self.files(table):
                self._scan_parquet(table, files).sink_batches(lambda _: None)

    def is_retyped(self, table: Table[Any]) -> bool:
        """Whether a column was stored with a type that cannot be read as the one now declared."""
        with read_errors(self._url_of(table)):
            try:
                if files := self.files(table):
                    self._scan_parquet(table, files).head(1).collect()
            except SchemaError:
                return True
        return False

    def version(self, table: Table[Any]) -> int | None:
        delta = self._open(table)
        return None if delta is None else delta.version()

    def _url_of(self, table: Table[Any]) -> str:
        return f"{self.url}/tables/{table.name}"

    def _open(self, table: Table[Any]) -> DeltaTable | None:
        return self._load(table, None)

    def _load(self, table: Table[Any], version: int | None) -> DeltaTable | None:
        url, options = self._url_of(table), delta_options(self.url, self._options)
        if version is None and "://" not in url and not Path(url).exists():
            return None
        with read_errors(url):
            try:
                return DeltaTable(url, version, options)
            except TableNotFoundError:
                if version is None:
                    return None
        # Read as empty, it would make every change look safe.
        raise DamageError("the table is missing", place=url)


class Snapshot(StoreReader):
    """Reads the tables as one finished refresh left them, whatever is being written meanwhile."""

    def __init__(
        self, url: str, options: Mapping[str, str], row: SnapshotRow | None, indexes: Path | None = None
    ) -> None:
        super().__init__(url, options, indexes)
        # None before the first refresh, when every table is empty.
        self.row = row
        self._versions = {table.name: table.version for table in row.tables} if row else {}
        self._opened: dict[str, DeltaTable | None] = {}

    def _open(self, table: Table[Any]) -> DeltaTable | None:
        if table.name in self._versions and table.name not in self._opened:
            self._opened[table.name] = self._load(table, self._versions[table.name])
        return self._opened.get(table.name)
