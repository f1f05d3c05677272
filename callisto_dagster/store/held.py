"""What a writer remembers of the tables while it holds the lock, so that later steps do not read it again."""

from typing import Any

import polars as pl

from callisto_dagster.model.tables.declare import Table

_MAX_BYTES = 16_000_000


class Held:
    def __init__(self) -> None:
        self._rows: dict[str, tuple[int, pl.DataFrame]] = {}
        self._files: dict[str, tuple[int, list[str]]] = {}

    def remember_rows(self, table: Table[Any], version: int, rows: pl.DataFrame) -> None:
        """Keeps the latest rows of a table, if it is small."""
        if rows.estimated_size() <= _MAX_BYTES:
            self._rows[table.name] = version, rows

    def rows(self, table: Table[Any], version: int) -> pl.DataFrame | None:
        held_version, rows = self._rows.get(table.name, (None, None))
        return rows if held_version == version else None

    def remember_files(self, table: Table[Any], version: int, files: list[str]) -> None:
        """Keeps the files that a table had before its first write, which are what the next step last saw."""
        self._files.setdefault(table.name, (version, files))

    def files(self, table: Table[Any], version: int | None) -> list[str] | None:
        held_version, files = self._files.get(table.name, (None, None))
        return files if held_version == version else None
