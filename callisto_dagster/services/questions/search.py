"""Finds datasets, columns and jobs by any words of their names, tags, owners or descriptions."""

from difflib import get_close_matches

import msgspec
import polars as pl

from callisto_dagster.catalog.graph.edge_frames import alive
from callisto_dagster.model.answers import Match, Matches
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.catalog import COLUMNS, DATASETS, JOBS, TAGS
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.runs import unreleased_jobs

_MOST_WORDS = 20
_NAME = ("namespace", "name")


def search(catalog: Catalog, text: str, limit: int = 0) -> Matches:
    """Every word must match. If nothing does, it returns similarly spelled names. A limit of 0 means all."""
    words = text.casefold().replace('"', " ").split()[:_MOST_WORDS]
    if not words:
        raise InputError("there is nothing to search for", next_step="Give part of a name, such as `orders`.")
    entries = _entries(catalog)
    found = _matching(entries, words)
    if found.is_empty():
        names = entries.select(pl.col("own").unique()).collect().to_series().to_list()
        close = get_close_matches("_".join(words).rpartition(".")[2], names, n=3, cutoff=0.75)
        nearest = entries.filter(pl.col("own").is_in(close)).with_columns(matched=pl.lit("similar"))
        found = nearest.sort("order", "name", "column").collect()
    rows = found.select(Match.__struct_fields__).head(limit or found.height).to_dicts()
    return Matches(text=text, matches=msgspec.convert(rows, list[Match]), total=found.height)


def _entries(catalog: Catalog) -> pl.LazyFrame:
    """One row for each thing that can be found. `own` is the last part of its name."""
    scan, none = catalog.snapshot.scan, pl.lit(None, pl.String)
    datasets = scan(DATASETS).filter(alive(catalog.as_of))
    owner = pl.col("owners").list.join(" ")
    alias = pl.col("aliases").list.eval(pl.element().struct.field("name")).list.join(" ")
    jobs = scan(JOBS).filter(alive(catalog.as_of), pl.col("kind").is_in(["job", "test"]))
    unreleased = unreleased_jobs(catalog).join(jobs, on=_NAME, how="anti")
    jobs = pl.concat([jobs, unreleased], how="diagonal_relaxed")
    columns = scan(COLUMNS).join(datasets, on=_NAME, how="semi")
    parts = {
        "dataset": datasets.with_columns(column=none, detail="kind", owner=owner, alias=alias),
        "job": jobs.with_columns(column=none, detail="integration", owner=owner, alias=none),
        "column": columns.with_columns(detail="type", owner=none, alias=none),
    }
    entries = pl.concat(
        part.select(
            *_NAME, "column", "detail", "owner", "alias", "description", what=pl.lit(what), order=order
        )
        for order, (what, part) in enumerate(parts.items())
    )
    tags = (
        scan(TAGS)
        .group_by(*_NAME, "column")
        .agg(tag=pl.concat_str("tag", "value", separator=" ", ignore_nulls=True).str.join(" "))
    )
    return entries.join(tags, on=[*_NAME, "column"], how="left", nulls_equal=True).with_columns(
        whole=pl.concat_str("name", "column", separator=".", ignore_nulls=True).str.to_lowercase(),
        own=pl.coalesce("column", pl.col("name").str.extract(r"([^./]*)/?$")).str.to_lowercase(),
    )


def _matching(entries: pl.LazyFrame, words: list[str]) -> pl.DataFrame:
    def holds_all(text: pl.Expr) -> pl.Expr:
        return pl.all_horizontal(text.str.contains(word, literal=True) for word in words).fill_null(False)

    own, whole, phrase = pl.col("own"), pl.col("whole"), "_".join(words)
    # A column is not found by its table's name alone, or every table would bring all its columns.
    about_it = (pl.col("what") != "column") | pl.any_horizontal(
        own.str.contains(word.rpartition(".")[2], literal=True) for word in words
    )
    matched = pl.when(holds_all(whole) & about_it).then(pl.lit("name"))
    for field in ("alias", "tag", "owner", "description"):
        matched = matched.when(holds_all(pl.col(field).str.to_lowercase())).then(pl.lit(field))  # type: ignore[assignment]
    exact = (own == phrase) | whole.str.ends_with(f".{phrase}") | (whole == phrase)
    best_first = [
        pl.col("matched") != "name",
        ~exact,
        pl.col("order"),
        ~own.str.starts_with(phrase),
        own.str.len_chars(),
    ]
    return (
        entries.with_columns(matched=matched)
        .drop_nulls("matched")
        .sort(*best_first, "whole", "namespace")
        .collect()
    )
