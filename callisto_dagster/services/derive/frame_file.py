"""Keeps frames in a temporary file, so that memory stays bounded however many wait."""

import io
import os
from tempfile import gettempdir
from typing import IO, NamedTuple

import polars as pl

from callisto_dagster.model.errors import StoreError


class _Place(NamedTuple):
    offset: int
    size: int


Piece = pl.DataFrame | _Place


class FrameFile:
    def __init__(self, file: IO[bytes], bytes_in_memory: int = 0) -> None:
        """The first frames stay in memory, up to that size."""
        self._file, self._room = file, bytes_in_memory

    def put(self, frame: pl.DataFrame) -> Piece:
        self._room -= int(frame.estimated_size())
        if self._room > 0:
            return frame
        frame.write_ipc(data := io.BytesIO(), compression="lz4")
        try:
            return _Place(self._file.seek(0, os.SEEK_END), self._file.write(data.getbuffer()))
        except OSError as error:
            problem = f"cannot write a temporary file: {error.strerror or error}"
            next_step = "Free some space, or point TMPDIR at another folder."
            raise StoreError(problem, place=gettempdir(), next_step=next_step) from error

    def get(self, piece: Piece) -> pl.DataFrame:
        if isinstance(piece, pl.DataFrame):
            return piece
        self._file.seek(piece.offset)
        return pl.read_ipc(self._file.read(piece.size))
