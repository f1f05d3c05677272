"""How far a file's lines have been read, so that one that has only grown is parsed from there on."""

from typing import Protocol

from xxhash import xxh3_128

from callisto_dagster.model.tables.events import EventFileRow

_CHUNK = 1 << 20


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Bookmark:
    def __init__(self, earlier: EventFileRow | None = None) -> None:
        self._earlier = earlier
        self._hash, self._size = xxh3_128(), 0
        self.reset()
        # Those that were read on an earlier occasion, and not again.
        self.skipped_lines = 0

    def resume(self, stream: Stream) -> bool:
        """Skips what was read before. If any of it differs, returns False: open the file again."""
        if not (self._earlier and self._earlier.read_bytes):
            return True
        found, left = xxh3_128(), self._earlier.read_bytes
        while chunk := stream.read(min(left, _CHUNK)):
            found.update(chunk)
            left -= len(chunk)
        if found.hexdigest() != self._earlier.read_hash:
            return False
        self._hash, self._size = found, self._earlier.read_bytes
        self.skipped_lines = self._earlier.read_lines or 0
        self.set(self.skipped_lines)
        return True

    def move_past(self, data: bytes) -> None:
        self._hash.update(data)
        self._size += len(data)

    def set(self, lines: int) -> None:
        """The next reading may begin here, after that many lines."""
        self.lines, self._read_bytes, self._read_hash = lines, self._size, self._hash.digest()

    def reset(self) -> None:
        """The next reading begins at the start of the file."""
        self.lines, self._read_bytes, self._read_hash = 0, 0, b""

    def row(self, origin: str, stamp: str, read_by: str) -> EventFileRow:
        return EventFileRow(origin, stamp, self._read_bytes, self.lines, self._read_hash.hex(), read_by)
