"""Reads the bytes of an event file: unzips them, looks ahead, and resumes where the last load stopped."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from operator import methodcaller
from typing import Any, Protocol

from xxhash import xxh3_128

from callisto_dagster.model.tables.events import EventFileRow

_CHUNK = 1 << 20
CHUNK_BYTES = 1 << 16
_LINES_BYTES = 1 << 15
_LONGEST_CHARACTER_BYTES = 4
_HAS_LINE_FEED = methodcaller("endswith", b"\n")


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Bookmark:
    def __init__(self, earlier: EventFileRow | None = None) -> None:
        self._earlier = earlier
        self._hash, self._size = xxh3_128(), 0
        self.reset()
        # The lines that an earlier load read, and this one skipped.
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

    def move_past(self, data: bytes | memoryview) -> None:
        self._hash.update(data)
        self._size += len(data)

    def set(self, lines: int) -> None:
        """Lets the next load resume here, after that many lines."""
        self.lines, self._read_bytes, self._read_hash = lines, self._size, self._hash.digest()

    def reset(self) -> None:
        """Makes the next load begin at the start of the file."""
        self.lines, self._read_bytes, self._read_hash = 0, 0, b""

    def row(self, origin: str, stamp: str, read_by: str) -> EventFileRow:
        return EventFileRow(origin, stamp, self._read_bytes, self.lines, self._read_hash.hex(), read_by)


class Window:
    """A position in a stream, with lookahead. Every byte that is taken is passed to the bookmark."""

    def __init__(self, stream: Stream, bookmark: Bookmark) -> None:
        self._stream, self._bookmark = stream, bookmark
        self._data, self._at, self._ended = b"", 0, False
        self.line = bookmark.lines + 1
        # In bytes, from 0.
        self.column = 0

    def peek(self, size: int, offset: int = 0) -> bytes:
        """Shorter than `size` only at the end of the stream."""
        self._fill(offset + size)
        return self._data[self._at + offset : self._at + offset + size]

    def view(self, size: int) -> memoryview:
        """Like `peek`, without a copy."""
        self._fill(size)
        return memoryview(self._data)[self._at : self._at + size]

    def lines(self) -> Iterator[bytes]:
        """The next lines, as far as they have been read from the stream. The last may be cut short."""
        self._fill(_LINES_BYTES)
        data = io.BytesIO(self._data)
        data.seek(self._at)
        return data

    def take_lines(self, count: int, size: int) -> None:
        """Moves past the first few of `lines`, which have that size together."""
        self._bookmark.move_past(self.view(size))
        self._at += size
        self.line += count

    def take(self, size: int) -> bytes:
        """Moves past bytes that have been peeked at."""
        taken = self._data[self._at : self._at + size]
        self._at += len(taken)
        if (last := taken.rfind(b"\n")) < 0:
            self.column += len(taken)
        else:
            self.line += 1 if taken.find(b"\n") == last else taken.count(b"\n")
            self.column = len(taken) - last - 1
        self._bookmark.move_past(taken)
        return taken

    def take_match(self, pattern: re.Pattern[bytes]) -> bytes:
        """Moves past characters that match. A long run of them may take several calls."""
        self._fill(_LONGEST_CHARACTER_BYTES)
        found = pattern.match(self._data, self._at)
        return self.take(found.end() - self._at) if found else b""

    def _fill(self, size: int) -> None:
        while not self._ended and (missing := size - (len(self._data) - self._at)) > 0:
            more = self._stream.read(max(missing, CHUNK_BYTES))
            self._data, self._at, self._ended = self._data[self._at :] + more, 0, not more


class Unpacked:
    """A stream that may be gzipped. It ends at any damage, and `damage` then says what was wrong."""

    def __init__(self, opened: Any) -> None:
        stored = io.BufferedReader(opened)
        self._stream = gzip.GzipFile(fileobj=stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored
        self.damage: str | None = None

    def read(self, size: int) -> bytes:
        # Piece by piece, since a single `read` that meets damage drops what it had unpacked.
        pieces: list[bytes] = []
        try:
            while size and not self.damage and (piece := self._stream.read1(size)):
                pieces.append(piece)
                size -= len(piece)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            self.damage = str(error)
        return b"".join(pieces)
