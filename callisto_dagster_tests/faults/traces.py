"""Looks for a word in everything that a store keeps on disk."""

import zlib

import polars as pl


def files_holding(home, word):
    return [
        str(file.relative_to(home))
        for file in home.rglob("*")
        if file.is_file() and word.encode() in _content(file)
    ]


def _content(file):
    """Its bytes, which include statistics and free pages, and the values that compression hides."""
    if file.suffix != ".parquet":
        return file.read_bytes()
    frame = pl.read_parquet(file, glob=False)
    cached = frame["value"].to_list() if frame.schema.get("value") == pl.Binary else []
    return b"".join([file.read_bytes(), repr(frame.rows()).encode(), *map(zlib.decompress, cached)])
