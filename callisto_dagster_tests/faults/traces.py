"""Looks for a word in everything that a store keeps on disk."""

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
    return file.read_bytes() + repr(pl.read_parquet(file, glob=False).rows()).encode()
