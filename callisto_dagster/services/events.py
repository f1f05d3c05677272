"""Stores OpenLineage events: each distinct one once, and what is unusable set aside with its reason."""

from collections.abc import Iterable
from datetime import UTC, datetime

import polars as pl

from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.events import (
    EVENT_FILES,
    RAW_EVENTS,
    RAW_REJECTS,
    EventFileRow,
    EventRow,
    RejectRow,
)
from callisto_dagster.model.units import plural
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.events.accept import accept
from callisto_dagster.sources.events.bookmark import Bookmark
from callisto_dagster.sources.events.files import EventFile
from callisto_dagster.sources.events.split import Item
from callisto_dagster.store.frames import to_frame

# One commit, and the unit that the runs step holds in memory.
_BATCH_BYTES = 64_000_000
# Rows become frames this many at a time, while they are still in the processor's cache.
_CHUNK_ROWS = 1_000
_REJECTS_SHOWN = 5


class EventLoad:
    """One load of events. It locks the store to write; they are durable once `flush` or `finish` returns."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._store = workspace, workspace.store
        self._now = datetime.now(UTC)
        self._pending: list[EventRow] = []
        self._pending_frames: list[pl.DataFrame] = []
        self._pending_bytes = 0
        self._pending_rejects: list[RejectRow] = []
        self._finished_files: list[EventFileRow] = []
        self._first_rejects: list[RejectRow] = []
        self.usable = self.new = self.rejected = self.files_read = self.files_unchanged = 0
        # For each file that was read: its first lines, which an earlier load has dealt with.
        self.skipped_lines: dict[str, int] = {}
        self.problems: list[str] = []

    def add_files(self, files: Iterable[EventFile]) -> None:
        """Reads the files that are new or changed. One that fails does not stop the others."""
        known = {row.origin: row for row in self._store.rows(EVENT_FILES)}
        for file in files:
            earlier = known.get(file.origin)
            if earlier and earlier.stamp == file.stamp:
                self.files_unchanged += 1
                continue
            bookmark = Bookmark(earlier)
            try:
                self.add(file.read(bookmark), file.origin)
            except SourceError as error:
                self.problems.append(str(error))
            except OSError as error:
                self.problems.append(
                    f"{file.origin}: cannot be read: {error.strerror or error}. Check the file."
                )
            else:
                self.files_read += 1
                known[file.origin] = bookmark.row(file.origin, file.stamp)
                self._finished_files.append(known[file.origin])
                self.skipped_lines[file.origin] = bookmark.skipped_lines

    def add(self, items: Iterable[Item], origin: str) -> None:
        for item in items:
            row = accept(item, origin, self._now)
            if isinstance(row, EventRow):
                self.usable += 1
                self._pending.append(row)
                self._pending_bytes += len(row.event_json)
                if self._pending_bytes >= _BATCH_BYTES:
                    self._write_events()
                elif len(self._pending) >= _CHUNK_ROWS:
                    self._frame_events()
            else:
                self.set_aside([row])

    def set_aside(self, rows: list[RejectRow]) -> None:
        self.rejected += len(rows)
        self._pending_rejects += rows
        self._first_rejects += rows[: _REJECTS_SHOWN - len(self._first_rejects)]

    def flush(self) -> None:
        """Files are marked as read last, so that a kill at any point only makes them be read again."""
        with self._store.locked():
            self._write_events()
            self._write_rejects_and_files()

    def _write_rejects_and_files(self) -> None:
        reread = {file.origin for file in self._finished_files}
        # What was wrong with an earlier state of a file, such as a half-written line, goes with that state.
        if stored := self._store.rows(RAW_REJECTS, pl.col("origin").is_in(reread)):
            standing = [row for row in stored if row.line and row.line <= self.skipped_lines[row.origin]]
            standing += [row for row in self._pending_rejects if row.origin in reread]
            current = to_frame(RAW_REJECTS, standing).unique("reject_id", keep="first")
            self._store.replace(RAW_REJECTS, current, pl.col("origin").is_in(reread))
        self._store.add(RAW_REJECTS, self._pending_rejects)
        self._store.upsert(EVENT_FILES, self._finished_files)
        self._pending_rejects, self._finished_files = [], []

    def finish(self) -> Outcome:
        self.flush()
        facts = {
            "new events": self.new,
            "duplicates": self.usable - self.new,
            "rejected": self.rejected,
            "files read": self.files_read,
            "files unchanged": self.files_unchanged,
        }
        notes = [
            f"{row.origin}{f':{row.line}' if row.line else ''}: {row.reason}." for row in self._first_rejects
        ]
        if self.rejected:
            notes.append(
                f"{plural(self.rejected, 'item')} set aside; `callisto status --rejects` lists them."
            )
        return Outcome(facts, self.problems, notes)

    def _frame_events(self) -> None:
        self._pending_frames.append(to_frame(RAW_EVENTS, self._pending))
        self._pending = []

    def _write_events(self) -> None:
        if not self._pending_bytes:
            return
        self._frame_events()
        rows = pl.concat(self._pending_frames)
        with self._store.locked():
            last = self._store.scan(RAW_EVENTS).select(pl.col("batch").max()).collect().item() or 0
            self.new += self._store.add(RAW_EVENTS, rows.with_columns(batch=last + 1))
        self._pending_frames, self._pending_bytes = [], 0
        self._workspace.progress(f"reading events: {self.usable:,}")
