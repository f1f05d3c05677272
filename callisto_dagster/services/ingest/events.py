"""Stores OpenLineage events: each distinct one once, and what is unusable set aside with its reason."""

import io
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.status import future_warning
from callisto_dagster.model.tables.events import (
    EVENT_FILES,
    RAW_EVENTS,
    RAW_REJECTS,
    EventFileRow,
    EventRow,
    RejectRow,
)
from callisto_dagster.model.units import plural
from callisto_dagster.services.ingest.event_batches import EventBatches
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.events.accept import REFUSED, accept, accept_all, refusal, reject
from callisto_dagster.sources.events.canonical import forget_parts
from callisto_dagster.sources.events.files import EventFile, EventListing, list_path
from callisto_dagster.sources.events.split import JsonItem, split_json
from callisto_dagster.sources.events.stream import Bookmark
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.store import Store

_REJECTS_SHOWN = 5


class EventLoad:
    """One load of events. It locks the store to write; they are durable once `flush` or `finish` returns."""

    def __init__(self, workspace: Workspace) -> None:
        self._store, self._batches = workspace.store, EventBatches(workspace)
        self._now = datetime.now(UTC)
        self._pending_rejects: list[RejectRow] = []
        self._finished_files: list[EventFileRow] = []
        # Origins whose stored rejects are to be replaced, each with the number of leading lines skipped.
        self._reread: dict[str, int] = {}
        self._first_rejects: list[RejectRow] = []
        self.rejected = self.files_read = self.files_unchanged = 0
        # Whether any file's first lines were skipped, since an earlier load had dealt with them.
        self.resumed = False
        self.problems: list[str] = []
        self.notes: list[str] = []

    @property
    def usable(self) -> int:
        return self._batches.offered

    @cached_property
    def _known_files(self) -> dict[str, EventFileRow]:
        """The files read before, less those in which other code found rejects: this code tries them again."""
        return {
            row.origin: row
            for row in self._store.rows(EVENT_FILES)
            if row.read_by == code_version() or row.origin not in self._origins_of_rejects
        }

    @cached_property
    def _origins_of_rejects(self) -> set[str]:
        return set(self._store.scan(RAW_REJECTS).select(pl.col("origin").unique()).collect()["origin"])

    def add_listing(self, listing: EventListing) -> None:
        self.problems += listing.problems
        self.notes += listing.notes
        self.add_files(listing.files)
        if listing.folder and not listing.problems:
            self._drop_refusals(listing.folder, {*listing.ignored, *(file.origin for file in listing.files)})

    def _drop_refusals(self, folder: str, present: set[str]) -> None:
        """Deletes the reject of each file that held no events and has since left the folder."""
        if gone := [one for one in self._origins_of_rejects - present if one.startswith(folder)]:
            refused = pl.col("reason").str.starts_with(REFUSED)
            self._store.replace(RAW_REJECTS, [], pl.col("origin").is_in(gone), refused)

    def add_files(self, files: Iterable[EventFile]) -> None:
        """Reads the files that are new or changed. One that fails does not stop the others."""
        for file in files:
            earlier = self._known_files.get(file.origin)
            if earlier and earlier.stamp == file.stamp:
                self.files_unchanged += 1
                continue
            bookmark = Bookmark(earlier)
            try:
                self.add(file.read(bookmark), file.origin, bookmark)
            except SourceError as error:
                self.problems.append(str(error))
            except OSError as error:
                self.problems.append(
                    f"{file.origin}: cannot be read: {error.strerror or error}. Check the file."
                )
            else:
                self.files_read += 1
                self.resumed |= bool(bookmark.skipped_lines)
                self._known_files[file.origin] = bookmark.row(file.origin, file.stamp, code_version())
                self._finished_files.append(self._known_files[file.origin])
                self._reread[file.origin] = bookmark.skipped_lines

    def add_message(self, items: Iterable[JsonItem], origin: str) -> None:
        """Adds a Kafka message. If it was read before, its earlier rejects are replaced."""
        self.add(items, origin)
        if origin in self._origins_of_rejects:
            self._reread[origin] = 0

    def add(self, items: Iterable[JsonItem], origin: str, bookmark: Bookmark | None = None) -> None:
        for row in accept_all(items, origin, self._now, bookmark):
            if isinstance(row, EventRow):
                self._batches.add(row)
            else:
                self.set_aside([row])

    def set_aside(self, rows: list[RejectRow]) -> None:
        self.rejected += len(rows)
        self._pending_rejects += rows
        self._first_rejects += rows[: _REJECTS_SHOWN - len(self._first_rejects)]

    def flush(self) -> None:
        """Files are marked as read last, so that a kill at any point only makes them be read again."""
        with self._store.locked():
            self._batches.flush()
            self._write_rejects_and_files()

    def _write_rejects_and_files(self) -> None:
        reread = self._reread
        # Rejects from an earlier state of a file, such as a half-written line, no longer apply.
        if stored := self._store.rows(RAW_REJECTS, pl.col("origin").is_in(list(reread))):
            standing = [row for row in stored if row.line and row.line <= reread[row.origin]]
            standing += [row for row in self._pending_rejects if row.origin in reread]
            current = to_frame(RAW_REJECTS, standing).unique("reject_id", keep="first")
            self._store.replace(RAW_REJECTS, current, pl.col("origin").is_in(list(reread)))
        self._store.add(RAW_REJECTS, self._pending_rejects)
        self._store.upsert(EVENT_FILES, self._finished_files)
        self._pending_rejects, self._finished_files, self._reread = [], [], {}

    def finish(self) -> Outcome:
        self.flush()
        forget_parts()
        batches = self._batches
        facts = {
            "new events": batches.new,
            "duplicates": batches.offered - batches.new - batches.removed,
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
        if batches.removed:
            facts["removed earlier"] = batches.removed
        if batches.in_future:
            facts["dated in the future"] = batches.in_future
            notes.append(future_warning(batches.in_future))
        return Outcome(facts, self.problems, self.notes + notes)


def retry_rejects(store: Store, load: EventLoad) -> None:
    """Tries again what an earlier release rejected, since this one may accept it or hide more of it.

    An unchanged local file is read again. For any other origin, only the stored content can be tried.
    """
    stamps = {row.origin: row.stamp for row in store.rows(EVENT_FILES)}
    by_origin: dict[str, list[RejectRow]] = defaultdict(list)
    for row in store.rows(RAW_REJECTS):
        by_origin[row.origin].append(row)
    files = [
        file
        for origin in sorted(by_origin.keys() & stamps.keys())
        for file in list_path(Path(origin)).files
        if file.stamp == stamps[origin]
    ]
    for file in files:
        by_origin.pop(file.origin, None)
    load.add_files(files)
    events = store.scan(RAW_EVENTS).select("origin").filter(pl.col("origin").is_in(list(by_origin)))
    gave_events = set(events.unique().collect()["origin"])
    standing = []
    for origin, rows in by_origin.items():
        left = []
        for row in rows:
            if item := _now_usable(row):
                load.add([item], origin)
            else:
                left.append(row)
        standing += _of_a_file(left, origin in gave_events or left != rows) if origin in stamps else left
    load.flush()
    store.replace(RAW_REJECTS, standing, pl.col("origin").is_in(list(by_origin)))


def _now_usable(row: RejectRow) -> JsonItem | None:
    if not row.content.startswith("{"):
        return None
    first, *others = split_json(io.BytesIO(row.content.encode()))
    return (
        first if not others and isinstance(accept(first, row.origin, datetime.now(UTC)), EventRow) else None
    )


def _of_a_file(rows: list[RejectRow], gave_events: bool) -> list[RejectRow]:
    """A file's rejects as this code would store them."""
    judged = (reject(row.origin, row.line, row.reason, row.content) if row.content else row for row in rows)
    distinct = sorted({row.reject_id: row for row in judged}.values(), key=lambda row: row.line or 0)
    if gave_events or any(row.content for row in distinct) or not any(row.line for row in distinct):
        return distinct
    return [refusal(distinct[0])]
