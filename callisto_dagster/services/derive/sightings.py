"""Keeps `dataset_sightings`: each name that events give a dataset, with the jobs that use it."""

from collections.abc import Callable
from typing import Any

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import DATASET_EVENTS, FACET_SETS, JOB_EVENTS, RUNS
from callisto_dagster.model.tables.summaries import DATASET_SIGHTINGS
from callisto_dagster.services.derive.summary import SummaryTable
from callisto_dagster.store.changes import Since
from callisto_dagster.store.reader import StoreReader

_SIGHTINGS = SummaryTable(
    DATASET_SIGHTINGS, "mentions", least=("first_start",), greatest=("last_start", "last_seen")
)
_SIDES = ("inputs", "outputs")


def read_sightings(store: StoreReader, since: Since | None, stored: pl.DataFrame) -> pl.DataFrame:
    changes = since and since.all_changes((RUNS, JOB_EVENTS, DATASET_EVENTS))
    if not changes:
        return _SIGHTINGS.of(_all_mentions(store))
    removed, added = (
        _mentions(lambda table: changes[table].removed),
        _mentions(lambda table: changes[table].added),
    )
    ids = pl.concat([removed, added]).select("facets_id").unique().collect().to_series()
    linking = _linking(store.frame(FACET_SETS, pl.col("facets_id").is_in(ids.implode())).lazy())
    return _SIGHTINGS.updated(
        stored, removed.with_columns(linking), added.with_columns(linking), lambda: _all_mentions(store)
    )


def _all_mentions(store: StoreReader) -> pl.LazyFrame:
    return _mentions(store.scan).with_columns(_linking(store.scan(FACET_SETS)))


def _linking(facet_sets: pl.LazyFrame) -> pl.Expr:
    """`facets_id` where it is one of these, and they give the dataset another name. Else null."""
    links = pl.col("facets_json").str.contains('"symlinks"|"previousIdentifier"')
    ids = facet_sets.filter(links).select("facets_id").collect(engine="streaming")
    return pl.when(pl.col("facets_id").is_in(ids.to_series().implode())).then("facets_id")


def _mentions(rows_of: Callable[[Table[Any]], pl.LazyFrame]) -> pl.LazyFrame:
    named = ("namespace", "name", "facets_id")
    run_facts = {
        "first_start": "first_event_at",
        "last_start": "first_event_at",
        "last_seen": "last_event_at",
    }
    parts = [rows_of(DATASET_EVENTS).select(named, last_seen="event_time")]
    for side in _SIDES:
        runs = rows_of(RUNS).select(
            side, "job_namespace", "job_name", is_written=pl.lit(side == "outputs"), **run_facts
        )
        for rows in (runs, rows_of(JOB_EVENTS).select(side, last_seen="event_time")):
            listed = rows.explode(side).drop_nulls(side)
            parts.append(listed.select(pl.col(side).struct.field(*named), pl.exclude(side)))
    return pl.concat(parts, how="diagonal").with_columns(mentions=1)
