"""Hands runs from the `events` step to the `runs` step of the same refresh, so that events are decoded once.

A run is merged as soon as it has ended, while its events are still cut into parts, and those events go into
one batch. That gives the row of every run that has no event in another batch. The `runs` step merges the
others from the stored events, with the same code.
"""

from collections import OrderedDict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from callisto_dagster.model.errors import StoreError
from callisto_dagster.model.tables.events import FACET_SETS, RUNS, SQL_TEXTS, EventRow
from callisto_dagster.openlineage.attempts import TERMINAL
from callisto_dagster.openlineage.events import decode_event
from callisto_dagster.openlineage.merging import RunBuilder, RunContent
from callisto_dagster.openlineage.runs import IS_OF_A_RUN, by_run, run_rows, stored_contents, time_order
from callisto_dagster.services.derive.frame_file import FrameFile, Piece
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.events.accept import CutEvent
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.row_buffer import RowBuffer

_BYTES_IN_MEMORY = 150_000_000
# With more than this of events that wait for their run to end, the earliest are stored as they are.
_BYTES_WAITING = 16_000_000

_RunKey = tuple[str | None, str | None, str]


class Merged(NamedTuple):
    """Rows of `runs`, with the rows of `facet_sets` and `sql_texts` that no earlier ones came with."""

    runs: pl.DataFrame
    facet_sets: pl.DataFrame
    sql_texts: pl.DataFrame


def merged_rows(builder: RunBuilder, runs: pl.DataFrame) -> Merged:
    facet_sets, sql_texts = builder.take_referred()
    return Merged(to_frame(RUNS, runs), to_frame(FACET_SETS, facet_sets), to_frame(SQL_TEXTS, sql_texts))


def stored_runs(builder: RunBuilder, stored: pl.DataFrame) -> pl.DataFrame:
    """The rows of the runs that these raw events make."""
    events = by_run(stored)
    contents = _buffer()
    for content in stored_contents(builder, events):
        contents.add(content)
    return run_rows(events, contents.frame())


def _buffer() -> RowBuffer[RunContent]:
    return RowBuffer(RunContent, "run_facets_json")


class MergedBatches:
    def __init__(self, file: FrameFile) -> None:
        self._file, self._builder = file, RunBuilder()
        self._waiting: OrderedDict[_RunKey, list[EventRow]] = OrderedDict()
        self._waiting_bytes = 0
        # The runs merged since the last batch, and for each of their events, its run's place among them.
        self._contents, self._places = _buffer(), list[int]()
        self._pieces: dict[int, list[Piece]] = {}

    @property
    def batches(self) -> Collection[int]:
        return self._pieces.keys()

    def merge(self, rows: list[EventRow], *, are_last: bool) -> list[EventRow]:
        """Returns the events to store. Those of a run that has not ended come back from a later call."""
        waiting, ready = self._waiting, []
        ended: dict[_RunKey, list[EventRow]] = {}
        for row in rows:
            if row.run_id is None:
                ready.append(row)
            elif (key := (row.job_namespace, row.job_name, row.run_id)) in ended:
                ended[key].append(row)
            elif row.event_type in TERMINAL:
                ended[key] = [*waiting.pop(key, ()), row]
            else:
                waiting.setdefault(key, []).append(row)
        for events in ended.values():
            ready += self._merge_run(events)
        self._waiting_bytes += _size(rows) - _size(ready)
        while self._waiting_bytes > (0 if are_last else _BYTES_WAITING):
            _, earliest = waiting.popitem(last=False)
            ready += self._merge_run(earliest)
            self._waiting_bytes -= _size(earliest)
        return ready

    def _merge_run(self, rows: list[EventRow]) -> list[EventRow]:
        rows.sort(key=time_order)
        types, parts = [], []
        for row in rows:
            types.append(row.event_type)
            parts.append(row.parts if isinstance(row, CutEvent) else decode_event(row.event_json))
        self._places += [len(self._contents)] * len(rows)
        self._contents.add(self._builder.content(parts, tuple(types)))
        return rows

    def add(self, batch: int, offered: pl.DataFrame) -> None:
        """Takes all that `merge` has returned since the last batch. `is_new` says which were stored."""
        contents, places = self._contents.frame(), pl.Series(self._places, dtype=pl.UInt32)
        self._contents, self._places = _buffer(), []
        events = offered.filter(pl.col("run_id").is_not_null()).with_columns(run=places)
        # A result counts only if it was merged from just the events that its run has in the batch.
        run, is_used = pl.col("run"), pl.col("is_new") & IS_OF_A_RUN
        is_whole = is_used.all().over(run) & (run.min().over(RUNS.key) == run.max().over(RUNS.key))
        is_valid = events.select(is_whole).to_series()
        merged, others = events.filter(is_valid), events.filter(~is_valid & is_used).drop("run")
        runs = [run_rows(merged, contents[merged["run"].unique(maintain_order=True)])]
        if others.height:
            runs.append(stored_runs(self._builder, others))
        if merged.height or others.height:
            self._keep(batch, merged_rows(self._builder, pl.concat(runs)))

    def _keep(self, batch: int, merged: Merged) -> None:
        """With no room for them, the `runs` step merges this batch from its stored events."""
        try:
            self._pieces[batch] = list(map(self._file.put, merged))
        except StoreError:
            # The builder would not give the lost facets and SQL again.
            self._builder = RunBuilder()

    def take(self, batch: int) -> Merged:
        pieces = self._pieces.pop(batch)
        if not self._pieces:  # Frees what it remembers.
            self._builder = RunBuilder()
        return Merged(*map(self._file.get, pieces))


def _size(rows: list[EventRow]) -> int:
    return sum([len(row.event_json) for row in rows])


@contextmanager
def merging_batches(workspace: Workspace) -> Iterator[Workspace]:
    """The workspace in which to run both steps. Hold the store's lock, so that no batch changes meanwhile."""
    with FrameFile(_BYTES_IN_MEMORY) as file:
        yield replace(workspace, merged=MergedBatches(file))
