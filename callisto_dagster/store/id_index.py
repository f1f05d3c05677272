"""Finds the data files that may hold some ids, without reading those files.

New runs are looked for among all earlier ones, and their ids are random, so Parquet's statistics skip
nothing. This keeps the hashes of each file's ids on the local disk. It is only a cache: a data file never
changes, and hashes that are missing or fail their checksum are worked out again.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl
from arro3.core import Array
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from callisto_dagster.model.tables.declare import Table

# The size of one hash, and of the checksum before them.
_HASH_BYTES = 8
# This bounds the memory that a search takes.
_FILES_AT_ONCE = 100

_Scan = Callable[[Sequence[str]], pl.LazyFrame]


class IdIndex:
    def __init__(self, folder: Path, table: Table[Any]) -> None:
        self._folder, self._columns = folder / table.name, table.ids

    def add(self, file: str, rows: pl.DataFrame) -> bytes:
        """Returns the hashes, whether or not they could be kept."""
        distinct = pl.concat(rows[name].drop_nulls().hash() for name in self._columns).unique()
        hashes = array("Q", distinct.to_list()).tobytes()
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / _index_name(file)).write_bytes(self._checksum(hashes) + hashes)
        return hashes

    def files_holding(self, files: Sequence[str], ids: pl.Series, scan: _Scan) -> list[str]:
        """Those of the files that hold any of the ids, and perhaps others. `scan` reads files."""
        wanted, found = ids.drop_nulls().hash().implode(), list[str]()
        for first in range(0, len(files), _FILES_AT_ONCE):
            some = files[first : first + _FILES_AT_ONCE]
            parts = [self._hashes(file, scan) for file in some]
            if joined := b"".join(parts):
                places = pl.Series(Array.from_buffer(array("Q", joined))).is_in(wanted).arg_true()
                ends = pl.Series(accumulate(len(part) // _HASH_BYTES for part in parts), dtype=places.dtype)
                found += (some[place] for place in ends.search_sorted(places, side="right").unique())
        return found

    def keep_only(self, files: Iterable[str]) -> None:
        wanted = set(map(_index_name, files))
        with suppress(OSError):
            for path in self._folder.glob("*.ids"):
                if path.name not in wanted:
                    path.unlink(missing_ok=True)

    def _hashes(self, file: str, scan: _Scan) -> bytes:
        with suppress(OSError):
            kept = (self._folder / _index_name(file)).read_bytes()
            if kept[:_HASH_BYTES] == self._checksum(hashes := kept[_HASH_BYTES:]):
                return hashes
        return self.add(file, scan([file]).select(self._columns).collect())

    def _checksum(self, hashes: bytes) -> bytes:
        return xxh3_64_digest(hashes, _seed(self._columns))


def _index_name(file: str) -> str:
    return f"{file.rpartition('/')[2]}.ids"


@cache
def _seed(columns: tuple[str, ...]) -> int:
    """Makes the checksums fail on a machine, or with a version of polars, that hashes otherwise."""
    sample = pl.Series(["a sample of about the length of an id"]).hash().item()
    return xxh3_64_intdigest(repr((pl.__version__, sample, columns)).encode())
