"""Reads a stream that may be gzipped, giving all that comes before any damage."""

import gzip
import io
import zlib
from typing import Any


class Unpacked:
    """It ends where gzip data is cut short or damaged, and `damage` then says what was wrong."""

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
