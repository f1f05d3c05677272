"""What a writer remembers of the tables while it holds the lock, so that later steps do not read it again."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import polars as pl

from callisto_dagster.model.tables.declare import Table

_MAX_BYTES = 16_000_000
# A step reads a table and writes it, and the next one compares the two.
_FRAMES_PER_TABLE = 2


class Held:
    def __init__(self) -> None:
        self._rows: dict[str, deque[tuple[set[str], pl.DataFrame]]] = defaultdict(
            lambda: deque(maxlen=_FRAMES_PER_TABLE)
        )
        self._files: dict[str, tuple[int, list[str]]] = {}

    def remember_rows(self, table: Table[Any], files: Iterable[str], rows: pl.DataFrame) -> None:
        """Keeps the rows of these data files, if they are few. A data file never changes."""
        if rows.estimated_size() <= _MAX_BYTES:
            self._rows[table.name].append((set(files), rows))

    def rows(self, table: Table[Any], files: Iterable[str]) -> pl.DataFrame | None:
        wanted = set(files)
        return next((rows for held, rows in self._rows[table.name] if held == wanted), None)

    def remember_files(self, table: Table[Any], version: int, files: list[str]) -> None:
        """Keeps the files that a table had before its first write, which are what the next step last saw."""
        self._files.setdefault(table.name, (version, files))

    def files(self, table: Table[Any], version: int | None) -> list[str] | None:
        held_version, files = self._files.get(table.name, (None, None))
        return files if held_version == version else None
