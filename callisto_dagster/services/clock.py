"""The store's own "now", and the events that are dated after it."""

from datetime import datetime

import polars as pl

from callisto_dagster.model.tables.events import DATASET_EVENTS, RAW_EVENTS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS, JOB_VARIANTS
from callisto_dagster.model.tables.snowflake import ACCESSES, QUERIES
from callisto_dagster.openlineage.clock import IN_FUTURE, present
from callisto_dagster.store.reader import StoreReader


def store_now(store: StoreReader, newest: datetime | None) -> datetime | None:
    """`newest`, the time of the latest run or query, as far as the store's other times bear it out."""
    times = [
        store.scan(FOLDED_RUNS).filter(pl.col("origin") == "events").select(at="last_event_at"),
        store.scan(JOB_VARIANTS).filter(pl.col("origin") == "job_event").select(at="last_seen_at"),
        store.scan(DATASET_EVENTS).select(at="event_time"),
        store.scan(QUERIES).select(at=pl.coalesce("started_at", "ended_at")),
        store.scan(ACCESSES).select(at="started_at"),
    ]
    return present(newest, pl.concat(times))


def count_future_events(store: StoreReader) -> int:
    return int(store.scan(RAW_EVENTS).select(IN_FUTURE.sum()).collect().item())
