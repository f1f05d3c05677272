"""Merges the runs that have a new event, in portions that each hold whole runs.

Most runs lie within one range of batches. The events of the others wait in a temporary file until all are
read, so that each event is read once and memory stays bounded, whatever order the events arrived in.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import polars as pl

from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.openlineage.merging import RunBuilder
from callisto_dagster.openlineage.runs import IS_OF_A_RUN
from callisto_dagster.services.derive.batches import (
    BatchRange,
    after_batch,
    among,
    batch_ranges,
    batch_sizes,
    rows_that_fit,
)
from callisto_dagster.services.derive.frame_file import FrameFile, Piece
from callisto_dagster.services.derive.merged_batches import Merged, MergedBatches, merged_rows, stored_runs
from callisto_dagster.store.reader import StoreReader

_PORTION_BYTES, _PORTION_EVENTS = 64_000_000, 20_000
# Runs are matched across batches for this many events at a time.
_EVENTS_MATCHED = 2_000_000
_BATCH = pl.col("batch")
# Two runs with one hash are only read together.
_HASH = pl.struct(RUNS.key).hash().alias("hash")


def whole_runs(store: StoreReader, done: int, shard: Shard, merged: MergedBatches | None) -> Iterator[Merged]:
    """Events after batch `done` are new. A run belongs to the shard that has its last batch."""
    events = after_batch(store, RAW_EVENTS, done).filter(IS_OF_A_RUN)
    if not (sizes := batch_sizes(events)):
        return
    limit = _PORTION_EVENTS
    if len(sizes) > 1:
        limit = rows_that_fit(store.scan(RAW_EVENTS), "event_json", _PORTION_BYTES, limit)
    ready = merged.batches if merged else ()
    ranges: list[BatchRange] = []
    for is_ready, alike in groupby(sizes, lambda size: size[0] in ready):
        ranges += batch_ranges(alike, 0 if is_ready else limit)
    if not (ours := shard.cut(ranges, [batches.rows for batches in ranges])):
        return
    builder, spread = RunBuilder(), _spread_runs(store, events, ranges, done)
    waiting = spread.filter(pl.col("last").is_between(ours[0].first, ours[-1].last)).sort("last")
    portions = waiting.select("hash", portion=pl.col("events").cum_sum() // limit)
    with FrameFile() as file:
        held = _HeldEvents(file, portions)
        if (earlier := waiting.filter(pl.col("first") < ours[0].first)).height:
            before = store.scan_from(RAW_EVENTS, "batch", earlier.select(pl.min("first")).item())
            before = before.filter(IS_OF_A_RUN, ours[0].first > _BATCH)
            before = before.filter(_HASH.is_in(earlier["hash"].implode()))
            for batches in batch_ranges(batch_sizes(before), limit):
                held.add(before.filter(batches.holds).collect())
        for batches in ours:
            near = spread.filter(pl.col("first") <= batches.last, pl.col("last") >= batches.first)
            is_spread = _HASH.is_in(near["hash"].implode())
            if merged and batches.first in ready:
                found = merged.take(batches.first)
                if found.runs.select(is_spread.any()).item():
                    held.add(events.filter(batches.holds, is_spread).collect())
                    found = found._replace(runs=found.runs.filter(~is_spread))
                yield found
            else:
                read = events.filter(batches.holds).collect()
                held.add(read.filter(is_spread))
                yield merged_rows(builder, stored_runs(builder, read.filter(~is_spread)))
        for portion in held.portions():
            yield merged_rows(builder, stored_runs(builder, portion))


def _spread_runs(
    store: StoreReader, events: pl.LazyFrame, ranges: list[BatchRange], done: int
) -> pl.DataFrame:
    """The runs with new events that lie in more than one of the ranges, or also before them all."""
    starts = pl.Series([batches.first for batches in ranges])
    rounds, found = sum(batches.rows for batches in ranges) // _EVENTS_MATCHED + 1, []
    for number in range(rounds):
        new = events.filter(_HASH % rounds == number) if rounds > 1 else events
        every = new.select(_HASH, _BATCH)
        if done:
            ids = new.select(pl.col("run_id").unique()).collect().to_series()
            old = store.scan_holding(RAW_EVENTS, ids).filter(IS_OF_A_RUN, starts[0] > _BATCH)
            old = old.filter(among("run_id", ids)).select(_HASH, _BATCH)
            every = pl.concat([every, old.join(every, on="hash", how="semi")])
        runs = every.group_by("hash").agg(first=_BATCH.min(), last=_BATCH.max(), events=pl.len())
        runs_frame = runs.filter(pl.col("first") != pl.col("last")).collect()
        first, last = (starts.search_sorted(runs_frame[end], side="right") for end in ("first", "last"))
        found.append(runs_frame.filter(first != last))
    return pl.concat(found)


class _HeldEvents:
    """Keeps events in a file, each with the portion that `portions` gives for its run's hash."""

    def __init__(self, file: FrameFile, portions: pl.DataFrame) -> None:
        self._file, self._portions = file, portions
        self._pieces: dict[int, list[Piece]] = defaultdict(list)

    def add(self, events: pl.DataFrame) -> None:
        placed = events.with_columns(_HASH).join(self._portions, on="hash").drop("hash")
        for (portion,), piece in placed.partition_by("portion", include_key=False, as_dict=True).items():
            self._pieces[portion].append(self._file.put(piece))

    def portions(self) -> Iterator[pl.DataFrame]:
        for portion in sorted(self._pieces):
            yield pl.concat(map(self._file.get, self._pieces[portion]))
