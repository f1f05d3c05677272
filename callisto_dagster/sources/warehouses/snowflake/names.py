"""Snowflake's stored names in our spelling, worked out once for each distinct name."""

import re
from collections.abc import Callable

import polars as pl
from xxhash import xxh3_128_hexdigest

from callisto_dagster.model.secrets import SECRET_HINT, scrub
from callisto_dagster.model.spelling import column_name, split_name, table_part

DIALECT = "snowflake"


def each_distinct(values: pl.Expr, work: Callable[[str], str | None]) -> pl.Expr:
    def apply(texts: pl.Series) -> pl.Series:
        distinct = texts.drop_nulls().unique()
        results = pl.Series([work(text) for text in distinct], dtype=pl.String)
        return texts.replace_strict(distinct, results, default=None, return_dtype=pl.String)

    return values.map_batches(apply, pl.String)


def part(column: str) -> pl.Expr:
    return each_distinct(pl.col(column), lambda text: table_part(text, True, DIALECT))


def full_name(*columns: str) -> pl.Expr:
    """Null if any part is."""
    return pl.concat_str(map(part, columns), separator=".")


def quoted(name: str) -> str:
    """A stored name as an identifier."""
    return '"' + name.replace('"', '""') + '"'


def stored_column(text: str) -> str:
    return column_name(text, True, DIALECT)


def dotted_name(text: str) -> str:
    """A full name from a JSON column. Its parts are as stored, whether or not they come in quotes."""
    return ".".join(table_part(piece, True, DIALECT) for piece, _ in split_name(text))


def location(text: str) -> str:
    """A URL, or a stage with a path in it."""
    if "://" in text:
        return scrub(text)
    stage, slash, path = text.removeprefix("@").partition("/")
    named = re.fullmatch(r'("[^"]*"|[^."]+)(\.("[^"]*"|[^."]+)){2}', stage)
    return (
        f"@{'.'.join(table_part(*piece, DIALECT) for piece in split_name(stage))}{slash}{path}"
        if named
        else text
    )


def scrubbed(column: str) -> pl.Expr:
    """Free text, less its credentials, and the same whichever line ends it was saved with."""
    text = pl.col(column).str.replace_all("\r\n?", "\n").str.strip_chars()
    suspect = pl.when(text.str.contains(SECRET_HINT)).then(text)
    return pl.coalesce(each_distinct(suspect, scrub), text).replace("", None)


def hashed(*values: pl.Expr) -> pl.Expr:
    joined = pl.concat_str([value.cast(pl.String).fill_null("") for value in values], separator="\0")
    return each_distinct(joined, lambda text: xxh3_128_hexdigest(text.encode()))
