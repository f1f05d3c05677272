"""How far a file's lines have been read, so that one that has only grown is parsed from there on."""

import zlib
from contextlib import suppress
from typing import IO

from xxhash import xxh3_128

from callisto_dagster.model.tables.events import EventFileRow

_CHUNK = 1 << 20


class Bookmark:
    def __init__(self, earlier: EventFileRow | None = None) -> None:
        self._earlier = earlier
        self._hash, self._size = xxh3_128(), 0
        self.lines = 0
        # Those that were read on an earlier occasion, and not again.
        self.skipped_lines = 0

    def resume(self, stream: IO[bytes]) -> bool:
        """Skips what was read before. If any of it differs, returns False: open the file again."""
        if not (self._earlier and self._earlier.read_bytes):
            return True
        found, left = xxh3_128(), self._earlier.read_bytes
        with suppress(EOFError, OSError, zlib.error):  # Reading from the start will report it.
            while chunk := stream.read(min(left, _CHUNK)):
                found.update(chunk)
                left -= len(chunk)
        if found.hexdigest() != self._earlier.read_hash:
            return False
        self._hash, self._size = found, self._earlier.read_bytes
        self.lines = self.skipped_lines = self._earlier.read_lines or 0
        return True

    def move_past(self, line: bytes, number: int) -> None:
        """It stays before the first line that is unfinished, or that it is not told of."""
        if number == self.lines + 1 and line.endswith(b"\n"):
            self._hash.update(line)
            self._size += len(line)
            self.lines = number

    def row(self, origin: str, stamp: str) -> EventFileRow:
        return EventFileRow(origin, stamp, self._size, self.lines, self._hash.hexdigest())
