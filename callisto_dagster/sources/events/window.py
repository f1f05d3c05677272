"""A position in a stream, with as much of what follows it in memory as the parser asks to see."""

import re

from callisto_dagster.sources.events.bookmark import Bookmark, Stream

CHUNK_BYTES = 1 << 16
_LONGEST_LINE_BYTES = 1 << 20
_LONGEST_CHARACTER_BYTES = 4


class Window:
    """Offsets count from the position. The bookmark is told of every byte that is taken."""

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

    def peek_line(self) -> bytes:
        """The rest of the line with its line feed, or only the start of a very long one."""
        size = 1
        while (end := self._data.find(b"\n", self._at, self._at + _LONGEST_LINE_BYTES)) < 0:
            if self._ended or size >= _LONGEST_LINE_BYTES:
                return self.peek(_LONGEST_LINE_BYTES)
            self._fill(size := max(2 * size, CHUNK_BYTES))
        return self._data[self._at : end + 1]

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
