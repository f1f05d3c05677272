"""Tries again what an earlier release set aside, since this one may read it, or keep less of it."""

import io
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from callisto_dagster.model.tables.events import EVENT_FILES, RAW_EVENTS, RAW_REJECTS, EventRow, RejectRow
from callisto_dagster.services.ingest.events import EventLoad
from callisto_dagster.sources.events.accept import accept, reject
from callisto_dagster.sources.events.files import list_path
from callisto_dagster.sources.events.screen import refusal
from callisto_dagster.sources.events.split import JsonItem, split_json
from callisto_dagster.store.store import Store


def retry_rejects(store: Store, load: EventLoad) -> None:
    """A local file that is unchanged is read again. Of any other origin, there is only what was kept."""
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
    """A file's rejects as they would be stored now."""
    judged = (reject(row.origin, row.line, row.reason, row.content) if row.content else row for row in rows)
    distinct = sorted({row.reject_id: row for row in judged}.values(), key=lambda row: row.line or 0)
    if gave_events or any(row.content for row in distinct) or not any(row.line for row in distinct):
        return distinct
    return [refusal(distinct[0])]
