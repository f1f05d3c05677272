"""Merges raw events into runs. A run with a new event is merged again from all its events."""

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
)
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.openlineage.runs import RunBuilder, RunContent, by_run, run_rows
from callisto_dagster.services.derive.batches import batch_ranges, batch_sizes, last_batch
from callisto_dagster.services.derive.shards import Share, SharedWork
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.derive.whole_runs import whole_runs
from callisto_dagster.store.frames import frame_of, to_rows
from callisto_dagster.store.store import Store

# These bound the memory that a full build takes.
_RUNS_PER_WRITE, _BYTES_PER_WRITE = 50_000, 100_000_000
_STATIC_EVENTS_PER_WRITE = 10_000
_FROM_EVENTS: tuple[Table[Any], ...] = (RUNS, JOB_EVENTS, DATASET_EVENTS)


def _merge(share: Share) -> Outcome:
    done, builder = int(share.cursor or 0), RunBuilder()
    frames: list[pl.DataFrame] = []
    merged = 0
    for portion in whole_runs(share.inputs, done, share.shard):
        events = by_run(portion)
        frames.append(run_rows(events, frame_of(RunContent, builder.contents(events))))
        merged += frames[-1].height
        share.workspace.progress(f"merging events: {merged:,} runs")
        if _is_full(frames, builder):
            _write(share, builder, RUNS, pl.concat(frames))
            frames = []
    if frames:
        _write(share, builder, RUNS, pl.concat(frames))
    _merge_static(share, builder, done)
    return Outcome({"runs merged": merged}, cursor=str(last_batch(share.inputs.scan(RAW_EVENTS), done)))


def _merge_static(share: Share, builder: RunBuilder, done: int) -> None:
    """Job and dataset events, of which each gives one row."""
    static = share.inputs.scan(RAW_EVENTS).filter(pl.col("batch") > done, pl.col("kind") != "run", ~IN_FUTURE)
    for batches in share.shard.cut(batch_ranges(batch_sizes(static), _STATIC_EVENTS_PER_WRITE)):
        rows = to_rows(RAW_EVENTS, static.filter(batches.holds).collect())
        jobs = [builder.job_event(row) for row in rows if row.kind == "job"]
        datasets = [builder.dataset_event(row) for row in rows if row.kind == "dataset"]
        _write(share, builder, JOB_EVENTS, jobs)
        _write(share, builder, DATASET_EVENTS, datasets)


def _is_full(frames: list[pl.DataFrame], builder: RunBuilder) -> bool:
    size = sum(frame["run_facets_json"].str.len_bytes().sum() for frame in frames)
    size += sum(len(row.facets_json) for row in builder.facet_sets.values())
    size += sum(len(row.query) for row in builder.sql_texts.values())
    return size >= _BYTES_PER_WRITE or sum(frame.height for frame in frames) >= _RUNS_PER_WRITE


def _write(share: Share, builder: RunBuilder, table: Table[Any], rows: list[Any] | pl.DataFrame) -> None:
    """The facets and the SQL go first, since the rows refer to them."""
    with share.writing() as store:
        store.add(FACET_SETS, list(builder.facet_sets.values()))
        store.add(SQL_TEXTS, list(builder.sql_texts.values()))
        store.upsert(table, rows)
    builder.facet_sets.clear()
    builder.sql_texts.clear()


def _drop_withdrawn(store: Store) -> None:
    """Drops the rows that a removed or future-dated event may have gone into, before runs are merged again.

    The others stay, since `keep_days` may have deleted the events of some.
    """
    sources = store.scan(REMOVED_EVENTS), store.scan(RAW_EVENTS).filter(IN_FUTURE)
    events = pl.concat([source.select("event_id", *RUNS.key) for source in sources]).collect()
    for table in _FROM_EVENTS:
        store.upsert(table, [], deleted=events)


_WORK = SharedWork(_drop_withdrawn, _merge)

STEP: Step = Step(
    "runs",
    "catalog",
    reads=(RAW_EVENTS, REMOVED_EVENTS),
    writes=(RUNS, JOB_EVENTS, DATASET_EVENTS, FACET_SETS, SQL_TEXTS),
    run=lambda workspace, cursor: _WORK.run(workspace, STEP, cursor),
    run_shard=lambda workspace, shard: _WORK.run_shard(workspace, STEP, shard),
)
