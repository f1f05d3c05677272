"""Puts raw events in order, with the same result whatever order they arrived in, and makes runs of them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice

import polars as pl

from callisto_dagster.model.tables.events import RUNS, EventRow
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.openlineage.events import decode_event
from callisto_dagster.openlineage.merging import RunBuilder, RunContent

# True for the raw events that runs are made of.
IS_OF_A_RUN = (pl.col("kind") == "run") & ~IN_FUTURE

# The order of events with the same time: a run that both completed and failed has failed.
_RANK: dict[str | None, int] = {"START": 0, "RUNNING": 1, "COMPLETE": 3, "ABORT": 4, "FAIL": 5}
_RANK_OF_OTHERS = 2
# Events become Python objects this many at a time, which stay in the processor's cache.
_CHUNK_EVENTS = 200


def by_run(events: pl.DataFrame) -> pl.DataFrame:
    """Raw events, with each run's together and in time order. They share a number in `run`."""
    rank = pl.col("event_type").replace_strict(_RANK, default=_RANK_OF_OTHERS)
    numbered = events.with_row_index("run").with_columns(pl.col("run").first().over(RUNS.key))
    return numbered.sort("run", "event_time", rank.fill_null(_RANK_OF_OTHERS), "event_id")


def time_order(row: EventRow) -> tuple[datetime, int, str]:
    """A key that sorts the events of one run as `by_run` does."""
    return row.event_time, _RANK.get(row.event_type, _RANK_OF_OTHERS), row.event_id


def stored_contents(builder: RunBuilder, events: pl.DataFrame) -> Iterator[RunContent]:
    """One for each run. The events come from `by_run`."""
    chunks = events["event_json"].cast(pl.Binary).to_frame().iter_slices(_CHUNK_EVENTS)
    parts = map(decode_event, chain.from_iterable(chunk.to_series().to_list() for chunk in chunks))
    types, sizes = iter(events["event_type"].to_list()), events["run"].rle().struct.field("len").to_list()
    return (builder.content(list(islice(parts, size)), tuple(islice(types, size))) for size in sizes)


def run_rows(events: pl.DataFrame, contents: pl.DataFrame) -> pl.DataFrame:
    """The rows of `runs`, given events from `by_run` and each run's `RunContent`."""
    time = pl.col("event_time")
    runs = events.group_by("run", maintain_order=True).agg(
        pl.first(*RUNS.key),
        pl.max("batch"),
        first_event_at=time.first(),
        last_event_at=time.last(),
        size=pl.len(),
    )
    offsets = runs["size"].cum_sum() - runs["size"]
    starts, ends = offsets + contents["start"], offsets + contents["end"]
    started_at, ended_at = events["event_time"].gather(starts), events["event_time"].gather(ends)
    microseconds = (ended_at - started_at).dt.total_microseconds()
    # A half is rounded to the even number, as Python does.
    milliseconds = (microseconds + 499 + microseconds // 1000 % 2) // 1000
    return runs.hstack(contents).with_columns(
        state=events["event_type"].gather(ends).fill_null("RUNNING"),
        started_at=started_at,
        ended_at=ended_at,
        # A producer's clocks may put the end before the start.
        duration_ms=pl.when(microseconds >= 0).then(milliseconds),
    )
