"""Keeps frames in a temporary file, so that memory stays bounded however many wait."""

import errno
import io
import os
from contextlib import ExitStack
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import polars as pl

from callisto_dagster.model.errors import StoreError


class _Place(NamedTuple):
    offset: int
    size: int


Piece = pl.DataFrame | _Place


class FrameFile(ExitStack):
    """The file is made when it is first needed, and deleted at the end of the `with` block."""

    def __init__(self, bytes_in_memory: int = 0) -> None:
        """The first frames stay in memory, up to that size."""
        super().__init__()
        self._room = bytes_in_memory

    @cached_property
    def _file(self) -> IO[bytes]:
        # With a buffer, a write that failed would fail again in each later read.
        return self.enter_context(TemporaryFile(buffering=0))

    def put(self, frame: pl.DataFrame) -> Piece:
        self._room -= int(frame.estimated_size())
        if self._room > 0:
            return frame
        frame.write_ipc(data := io.BytesIO(), compression="lz4")
        try:
            place = _Place(self._file.seek(0, os.SEEK_END), self._file.write(data.getbuffer()))
            if place.size < len(data.getbuffer()):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            problem = f"cannot write a temporary file: {error.strerror or error}"
            raise StoreError(
                problem, next_step="Free some space, or point TMPDIR at another folder."
            ) from error
        return place

    def get(self, piece: Piece) -> pl.DataFrame:
        if isinstance(piece, pl.DataFrame):
            return piece
        self._file.seek(piece.offset)
        return pl.read_ipc(self._file.read(piece.size))
