"""Merges raw events into runs. A run with a new event is merged again from all its events."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import (
    DATASET_EVENTS,
    FACET_SETS,
    JOB_EVENTS,
    RAW_EVENTS,
    REMOVED_EVENTS,
    RUNS,
    SQL_TEXTS,
    EventRow,
)
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.openlineage.runs import RunBuilder, RunKey
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.frames import to_frame, to_rows
from callisto_dagster.store.store import Store

# These bound the memory that a full build takes.
_EVENTS_PER_READ = 10_000
_RUNS_PER_WRITE = 50_000
# Small enough to stay in the processor's cache from one stage to the next.
_CHUNK_EVENTS = 2_000
_FROM_EVENTS: tuple[Table[Any], ...] = (RUNS, JOB_EVENTS, DATASET_EVENTS)


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    store, done = workspace.store, int(cursor or 0)
    if cursor is None:
        _drop_withdrawn(store)
    last = store.scan(RAW_EVENTS).select(pl.col("batch").max()).collect().item() or 0
    builder, frames, merged = RunBuilder(), [], 0
    for whole_runs in _touched_runs(store, done):
        frames.append(to_frame(RUNS, [builder.run(key, events) for key, events in whole_runs]))
        merged += len(whole_runs)
        workspace.progress(f"merging events: {merged:,} runs")
        if sum(frame.height for frame in frames) >= _RUNS_PER_WRITE:
            _write(store, builder, frames)
            builder, frames = RunBuilder(), []
    static = store.rows(RAW_EVENTS, pl.col("batch") > done, pl.col("kind") != "run", ~IN_FUTURE)
    store.upsert(JOB_EVENTS, [builder.job_event(row) for row in static if row.kind == "job"])
    store.upsert(DATASET_EVENTS, [builder.dataset_event(row) for row in static if row.kind == "dataset"])
    _write(store, builder, frames)
    return Outcome({"runs merged": merged}, cursor=str(last))


def _drop_withdrawn(store: Store) -> None:
    """Drops the rows that a removed or future-dated event may have gone into, before runs are merged again.

    The others stay, since `keep_days` may have deleted the events of some.
    """
    sources = store.scan(REMOVED_EVENTS), store.scan(RAW_EVENTS).filter(IN_FUTURE)
    events = pl.concat([source.select("event_id", *RUNS.key) for source in sources]).collect()
    if events.height:
        for table in _FROM_EVENTS:
            key = pl.concat_str(table.key, separator="\0")
            store.replace(table, [], key.is_in(events.select(key).to_series().implode()))


def _touched_runs(store: Store, done: int) -> Iterator[list[tuple[RunKey, list[EventRow]]]]:
    """Yields a few runs at a time, each once the last of its events is read."""
    waiting: dict[RunKey, list[EventRow]] = defaultdict(list)
    for chunk in _touched_events(store, done):
        whole = []
        for row, expected in zip(to_rows(RAW_EVENTS, chunk), chunk["run_events"].to_list(), strict=True):
            key = RunKey._make((row.job_namespace, row.job_name, row.run_id))
            waiting[key].append(row)
            if len(waiting[key]) == expected:
                whole.append((key, waiting.pop(key)))
        yield whole


def _touched_events(store: Store, done: int) -> Iterator[pl.DataFrame]:
    """All events of the runs that have a new one. `run_events` counts the events of each row's run."""
    events, batch = store.scan(RAW_EVENTS).filter(~IN_FUTURE), pl.col("batch")
    keys = events.filter(pl.col("run_id").is_not_null()).select(*RUNS.key, "batch")
    keys = keys.join(keys.filter(batch > done), on=RUNS.key, how="semi").sort("batch")
    parts = keys.with_columns(part=batch.rank("min") // _EVENTS_PER_READ, run_events=pl.len().over(RUNS.key))
    for _, part in parts.collect().group_by("part", maintain_order=True):
        wanted = events.filter(batch.is_in(part["batch"].unique().to_list()))
        counts = part.lazy().select(*RUNS.key, "run_events").unique()
        yield from (
            wanted.join(counts, on=RUNS.key, maintain_order="left").collect().iter_slices(_CHUNK_EVENTS)
        )


def _write(store: Store, builder: RunBuilder, frames: list[pl.DataFrame]) -> None:
    store.add(FACET_SETS, list(builder.facet_sets.values()))
    store.add(SQL_TEXTS, list(builder.sql_texts.values()))
    if frames:
        store.upsert(RUNS, pl.concat(frames))


STEP = Step(
    "runs",
    "catalog",
    reads=(RAW_EVENTS, REMOVED_EVENTS),
    writes=(RUNS, JOB_EVENTS, DATASET_EVENTS, FACET_SETS, SQL_TEXTS),
    run=_run,
)
