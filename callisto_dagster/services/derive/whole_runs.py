"""Reads all events of the runs that have a new one, in portions that each hold whole runs.

Most runs lie within one range of batches. The events of the others wait in a temporary file until all are
read, so that each event is read once and memory stays bounded, whatever order the events arrived in.
"""

import io
from collections import defaultdict
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO

import polars as pl

from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.services.derive.batches import BatchRange, batch_ranges, batch_sizes, rows_that_fit
from callisto_dagster.store.reader import StoreReader

_PORTION_BYTES, _PORTION_EVENTS = 64_000_000, 20_000
# Runs are matched across batches for this many events at a time.
_EVENTS_MATCHED = 2_000_000
_BATCH = pl.col("batch")
# Two runs with one hash are only read together.
_HASH = pl.struct(RUNS.key).hash().alias("hash")


def whole_runs(store: StoreReader, done: int, shard: Shard) -> Iterator[pl.DataFrame]:
    """Events after batch `done` are new. A run belongs to the shard that has its last batch."""
    events = store.scan(RAW_EVENTS).filter(pl.col("kind") == "run", ~IN_FUTURE)
    if not (sizes := batch_sizes(events.filter(done < _BATCH))):
        return
    limit = _PORTION_EVENTS
    if len(sizes) > 1:
        limit = rows_that_fit(store.scan(RAW_EVENTS), "event_json", _PORTION_BYTES, limit)
    ranges = batch_ranges(sizes, limit)
    if not (ours := shard.cut(ranges, [batches.rows for batches in ranges])):
        return
    spread = _spread_runs(events, ranges)
    waiting = spread.filter(pl.col("last").is_between(ours[0].first, ours[-1].last)).sort("last")
    portions = waiting.select("hash", portion=pl.col("events").cum_sum() // limit)
    with TemporaryFile() as file:
        held = _HeldEvents(file, portions)
        if (earlier := waiting.filter(pl.col("first") < ours[0].first)).height:
            before = events.filter(earlier["first"].min() <= _BATCH, ours[0].first > _BATCH)
            before = before.filter(_HASH.is_in(earlier["hash"].implode()))
            for batches in batch_ranges(batch_sizes(before), limit):
                held.add(before.filter(batches.holds).collect())
        for batches in ours:
            read = events.filter(batches.holds).collect()
            near = spread.filter(pl.col("first") <= batches.last, pl.col("last") >= batches.first)
            is_spread = read.select(_HASH.is_in(near["hash"].implode())).to_series()
            held.add(read.filter(is_spread))
            yield read.filter(~is_spread)
        yield from held.portions()


def _spread_runs(events: pl.LazyFrame, ranges: list[BatchRange]) -> pl.DataFrame:
    """The runs with new events that lie in more than one of the ranges, or also before them all."""
    starts = pl.Series([batches.first for batches in ranges])
    rounds, found = sum(batches.rows for batches in ranges) // _EVENTS_MATCHED + 1, []
    for number in range(rounds):
        new, old = (
            events.filter(when).select(_HASH, _BATCH).filter(pl.col("hash") % rounds == number)
            for when in (starts[0] <= _BATCH, starts[0] > _BATCH)
        )
        every = pl.concat([new, old.join(new, on="hash", how="semi")])
        runs = every.group_by("hash").agg(first=_BATCH.min(), last=_BATCH.max(), events=pl.len())
        runs_frame = runs.filter(pl.col("first") != pl.col("last")).collect()
        first, last = (starts.search_sorted(runs_frame[end], side="right") for end in ("first", "last"))
        found.append(runs_frame.filter(first != last))
    return pl.concat(found)


class _HeldEvents:
    """Keeps events in a file, each with the portion that `portions` gives for its run's hash."""

    def __init__(self, file: IO[bytes], portions: pl.DataFrame) -> None:
        self._file, self._portions = file, portions
        # For each portion, the offset and the size of its pieces.
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def add(self, events: pl.DataFrame) -> None:
        placed = events.with_columns(_HASH).join(self._portions, on="hash").drop("hash")
        for (portion,), piece in placed.partition_by("portion", include_key=False, as_dict=True).items():
            piece.write_parquet(data := io.BytesIO(), compression="lz4", statistics=False)
            self._pieces[portion].append((self._file.tell(), self._file.write(data.getvalue())))

    def portions(self) -> Iterator[pl.DataFrame]:
        for portion in sorted(self._pieces):
            yield pl.concat(self._read(*piece) for piece in self._pieces[portion])

    def _read(self, offset: int, size: int) -> pl.DataFrame:
        self._file.seek(offset)
        return pl.read_parquet(self._file.read(size))
