"""Finds the data files that may hold some ids, without reading those files.

New runs are looked for among all earlier ones, and their ids are random, so Parquet's statistics skip
nothing. This keeps the hashes of each file's ids on the local disk. It is only a cache: a data file never
changes, and hashes that are missing or unreadable are worked out again.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.store.failures import SCAN_FAILURES


@cache
def _sample_hash() -> str:
    return f"{pl.Series(['a sample of about the length of an id']).hash().item():x}"


class IdIndex:
    def __init__(self, folder: Path, table: Table[Any]) -> None:
        self._table, self._root = table, folder / table.name
        # A store may be copied to a machine, or opened by a version of polars, that hashes otherwise.
        self._folder = self._root / "-".join([pl.__version__, _sample_hash(), *table.ids])

    def add(self, file: str, rows: pl.DataFrame) -> None:
        hashes = pl.concat(rows[name].drop_nulls().hash() for name in self._table.ids).unique()
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            hashes.to_frame("hash").write_ipc(unfinished := self._folder / uuid4().hex)
            unfinished.replace(self._path(file))

    def files_holding(
        self, files: Sequence[str], ids: pl.Series, scan: Callable[[Sequence[str]], pl.LazyFrame]
    ) -> list[str]:
        """Those of the files that hold any of the ids, and perhaps others. `scan` reads files."""
        paths = {self._path(file): file for file in files}
        for path, file in paths.items():
            if not Path(path).exists():
                self.add(file, scan([file]).select(self._table.ids).collect())
        hashes = pl.scan_ipc(list(paths), glob=False, include_file_paths="path")
        met = hashes.filter(pl.col("hash").is_in(ids.drop_nulls().hash().implode()))
        try:
            return [paths[path] for path in met.select(pl.col("path").unique()).collect().to_series()]
        except SCAN_FAILURES:
            self.keep_only(())
            return list(files)

    def keep_only(self, files: Collection[str]) -> None:
        wanted = set(map(self._path, files))
        for path in self._root.glob("*/*"):
            if str(path) not in wanted:
                path.unlink(missing_ok=True)

    def _path(self, file: str) -> str:
        return f"{self._folder}/{file.rpartition('/')[2]}.ids"
