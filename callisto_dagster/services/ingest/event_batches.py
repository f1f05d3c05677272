"""Gathers accepted events, and appends those that the store lacks in numbered batches."""

import polars as pl

from callisto_dagster.model.tables.events import RAW_EVENTS, REMOVED_EVENTS, EventRow
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.services.derive.batches import among, last_batch
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.row_buffer import RowBuffer

# The size of one commit. The `runs` step holds one such batch in memory.
_BATCH_BYTES = 64_000_000
# Events are merged this much at a time, while they are still in the processor's cache.
_CHUNK_BYTES = 300_000


class EventBatches:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._store = workspace, workspace.store
        self._arrived: list[EventRow] = []
        self._arrived_bytes = 0
        self._batch = RowBuffer(EventRow, "event_json")
        self.offered = self.new = self.removed = self.in_future = 0

    def add(self, row: EventRow) -> None:
        self._arrived.append(row)
        self._arrived_bytes += len(row.event_json)
        if self._arrived_bytes >= _CHUNK_BYTES:
            self._pass_on(are_last=False)

    def flush(self) -> None:
        self._pass_on(are_last=True)

    def _pass_on(self, *, are_last: bool) -> None:
        rows, merged = self._arrived, self._workspace.merged
        self.offered += len(rows)
        self._arrived, self._arrived_bytes = [], 0
        for row in merged.merge(rows, are_last=are_last) if merged else rows:
            self._batch.add(row)
        if self._batch and (are_last or self._batch.text_bytes >= _BATCH_BYTES):
            self._write(self._batch.frame())
            self._batch.clear()

    def _write(self, rows: pl.DataFrame) -> None:
        store, time, event_id = self._store, pl.col("event_time"), pl.col("event_id")
        with store.locked():
            # A duplicate has the same time, so the files of other times need not be searched for it.
            near = store.scan_from(RAW_EVENTS, "event_time", rows.select(time.min()).item())
            near = near.filter(time <= rows.select(time.max()).item())
            ours = rows.lazy().select(event_id)
            stored = near.select(event_id).join(ours, on="event_id", how="semi").collect().to_series()
            is_removed = among("event_id", store.scan(REMOVED_EVENTS).select(event_id).collect().to_series())
            batch = self._next_batch()
            rows = rows.with_columns(
                batch=pl.lit(batch, pl.Int64),
                is_new=event_id.is_first_distinct() & ~among("event_id", stored) & ~is_removed,
            )
            self.new += store.append(RAW_EVENTS, rows.filter("is_new"))
        if merged := self._workspace.merged:
            merged.add(batch, rows)
        self.removed += rows.select(is_removed.sum()).item()
        self.in_future += rows.select(event_id.filter(IN_FUTURE & ~is_removed).n_unique()).item()
        self._workspace.progress(f"reading events: {self.offered:,}")

    def _next_batch(self) -> int:
        """The next batch number. It also exceeds the table's version, so a deletion never frees one."""
        version = self._store.version(RAW_EVENTS)
        return last_batch(self._store, RAW_EVENTS, 0 if version is None else version + 1) + 1
