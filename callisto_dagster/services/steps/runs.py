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
from callisto_dagster.openlineage.merging import RunBuilder
from callisto_dagster.services.derive.batches import after_batch, among, batch_ranges, batch_sizes, last_batch
from callisto_dagster.services.derive.merged_batches import Merged
from callisto_dagster.services.derive.shards import Share, SharedWork
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.derive.whole_runs import whole_runs
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.store import Store

# These bound the memory that a full build takes.
_BYTES_PER_WRITE = 100_000_000
_STATIC_EVENTS_PER_WRITE = 10_000
_FROM_EVENTS: tuple[Table[Any], ...] = (RUNS, JOB_EVENTS, DATASET_EVENTS)


def _merge(share: Share) -> Outcome:
    done, writer, count = int(share.cursor or 0), _RunWriter(share), 0
    for portion in whole_runs(share.inputs, done, share.shard, share.workspace.merged):
        count += portion.runs.height
        share.workspace.progress(f"merging events: {count:,} runs")
        writer.add(portion)
    writer.flush()
    _merge_static(share, done)
    return Outcome({"runs merged": count}, cursor=str(last_batch(share.inputs, RAW_EVENTS, done)))


class _RunWriter:
    """Writes portions of runs together, with just the facets and the SQL that they refer to."""

    def __init__(self, share: Share) -> None:
        self._share, self._bytes = share, 0
        self._portions: list[Merged] = []

    def add(self, portion: Merged) -> None:
        self._portions.append(portion)
        self._bytes += sum(int(frame.estimated_size()) for frame in portion)
        if self._bytes >= _BYTES_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        """The facets and the SQL go first, since the runs refer to them."""
        if not self._bytes:
            return
        runs = pl.concat(portion.runs for portion in self._portions)
        facet_sets = pl.concat(portion.facet_sets for portion in self._portions)
        sql_texts = pl.concat(portion.sql_texts for portion in self._portions)
        datasets = pl.concat([runs["inputs"], runs["outputs"]]).explode().struct.unnest()
        facet_ids = pl.concat([runs["job_facets_id"], datasets["facets_id"], datasets["io_facets_id"]])
        has_facets, has_sql = among("facets_id", facet_ids.unique()), among("sql_id", runs["sql_id"].unique())
        with self._share.writing() as store:
            store.add(FACET_SETS, facet_sets.filter(has_facets))
            store.add(SQL_TEXTS, sql_texts.filter(has_sql))
            store.upsert(RUNS, runs)
        # The rest came with part of a run. A later portion may refer to it, and will not bring it again.
        self._portions = [Merged(runs.clear(), facet_sets.filter(~has_facets), sql_texts.filter(~has_sql))]
        self._bytes = 0


def _merge_static(share: Share, done: int) -> None:
    """Job and dataset events, of which each gives one row."""
    static = after_batch(share.inputs, RAW_EVENTS, done).filter(pl.col("kind") != "run", ~IN_FUTURE)
    builder = RunBuilder()
    for batches in share.shard.cut(batch_ranges(batch_sizes(static), _STATIC_EVENTS_PER_WRITE)):
        rows = to_rows(RAW_EVENTS, static.filter(batches.holds).collect())
        jobs = [builder.job_event(row) for row in rows if row.kind == "job"]
        datasets = [builder.dataset_event(row) for row in rows if row.kind == "dataset"]
        facet_sets, sql_texts = builder.take_referred()
        with share.writing() as store:
            store.add(FACET_SETS, facet_sets)
            store.add(SQL_TEXTS, sql_texts)
            store.upsert(JOB_EVENTS, jobs)
            store.upsert(DATASET_EVENTS, datasets)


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
