"""Decides whether a JSON value is a usable event, and gives it the form in which it is stored.

Real producers break the specification in small ways, so only what places an event is required: its
time, and the names of its job and run, or of its dataset.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypedDict

import msgspec
from msgspec import UNSET
from xxhash import xxh3_128_hexdigest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.event_parts import EventParts
from callisto_dagster.model.secrets import hints_at_secrets, scrub, scrub_json
from callisto_dagster.model.tables.events import EventKind, EventRow, RejectRow
from callisto_dagster.sources.events.canonical import (
    MAX_DEPTH,
    TOO_DEEP,
    encode,
    stored_by_parts,
    stored_form,
)
from callisto_dagster.sources.events.split import MAX_EVENT_BYTES, JsonItem, parsed, too_large
from callisto_dagster.sources.events.stream import Bookmark
from callisto_dagster.sources.events.usual import UsualEvent, decode_usual

# A time outside these is a placeholder, such as the year 9999.
_YEARS = range(1900, 2200)
_EVENT_TYPES = frozenset({"START", "RUNNING", "COMPLETE", "FAIL", "ABORT", "OTHER"})
# Text counts as a broken event, and is kept, if it opens an object and matches both of these.
_EVENT_PART = re.compile(r'"(?:run|job|dataset)"\s*:\s*\{')
_EVENT_KEY = re.compile(r'"(?:eventTime|runId|namespace)"\s*:')
# Unlike `encode`, it takes text that is not UTF-8.
_write = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
# In one file, this many non-events are listed as rejects. The rest are only counted.
MAX_OTHER_ITEMS = 1_000
_NOT_UTF_8 = "the event holds text that is not UTF-8. Save the file as UTF-8"
REFUSED = "it holds no OpenLineage event, so none of it is stored."


class CutEvent(EventRow):
    """A row together with the parts of its `event_json`, so that nothing has to decode that again."""

    parts: EventParts


class _Names(TypedDict, total=False):
    namespace: str
    name: str
    runId: str


class _Head(TypedDict, total=False):
    eventTime: str
    eventType: str
    run: _Names
    job: _Names
    dataset: _Names


_decode_head = msgspec.json.Decoder(_Head).decode


def accept(item: JsonItem, origin: str, received_at: datetime) -> EventRow | RejectRow:
    """The item as an event row with its credentials hidden, or as a reject."""
    if item.problem:
        return reject(origin, item.line, item.problem, item.value)
    try:
        text = item.text or _object_text(item.value)
        usual = item.usual if item.text else decode_usual(text)
        if usual and (row := _usual_row(usual, origin, received_at)):
            return row
        event, data = stored_form(text)
        return _row(event, data, origin, received_at)
    except InputError as error:
        problem = error.problem
    except RecursionError:
        problem = TOO_DEEP
    except ValueError:
        problem = _NOT_UTF_8
    if item.text:  # The lenient parser may yet take it, and a reject is made from the parsed value.
        return accept(parsed(item), origin, received_at)
    return reject(origin, item.line, problem, _as_text(item.value))


def accept_as_sent(data: bytes, origin: str, received_at: datetime) -> EventRow | None:
    """The fast path: checks an event without parsing its facets. None if `accept` must decide.

    Its text and id are not canonical, so the row is good for the spool and not for the table.
    """
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH or hints_at_secrets(data):
        return None
    try:
        return _row(_decode_head(data), data, origin, received_at)
    except (ValueError, InputError):
        return None


def reject(origin: str, line: int | None, reason: str, content: str) -> RejectRow:
    """A reject row. Content that does not look like an event is not kept: it may be anyone's data."""
    written = content.encode(errors="backslashreplace").decode()
    kept = scrub(written) if _resembles_event(written) else ""
    identity = encode([origin, reason, kept or written or line])
    return RejectRow(xxh3_128_hexdigest(identity), origin, line, scrub(reason), kept)


def _resembles_event(text: str) -> bool:
    return text.startswith("{") and bool(_EVENT_PART.search(text) and _EVENT_KEY.search(text))


def _as_text(value: Any) -> str:
    """A rejected value as JSON text. If it is too deep to walk, only `reject` scrubs it."""
    text = ""
    with suppress(RecursionError):
        if _resembles_event(text := _write(value)):
            text = _write(scrub_json(value))
    return text


def _object_text(value: Any) -> bytes:
    data = msgspec.json.encode(value)
    return data if isinstance(value, dict) else b"{}"


def _usual_row(event: UsualEvent, origin: str, received_at: datetime) -> CutEvent | None:
    """The row that `_row` would give. None if anything is wrong, which is left to `_row` to word."""
    try:
        data, time = stored_by_parts(event), _time(event.event_time)
    except (InputError, ValueError, RecursionError):
        return None
    run, job = event.run, event.job
    if not data or len(data) > MAX_EVENT_BYTES or not (job.name.strip() and run.run_id.strip()):
        return None
    event_type = None if event.event_type is UNSET else event.event_type
    producer = None if event.producer is UNSET else event.producer
    return CutEvent(
        xxh3_128_hexdigest(data),
        0,
        received_at,
        origin,
        "run",
        event_type if event_type in _EVENT_TYPES else _event_type(event_type),
        time,
        job.namespace,
        job.name,
        run.run_id,
        data.decode(),
        EventParts(producer, run.facets or {}, job.facets, event.inputs, event.outputs or ()),
    )


def _row(event: Any, data: bytes, origin: str, received_at: datetime) -> EventRow:
    if len(data) > MAX_EVENT_BYTES:
        raise InputError(too_large())
    kind = _kind(event)
    if kind == "dataset":
        _text(event, "dataset", "namespace"), _text(event, "dataset", "name")
    time = _time(event.get("eventTime"))
    event_type = namespace = name = run_id = None
    if kind != "dataset":
        namespace, name = _text(event, "job", "namespace"), _text(event, "job", "name")
    if kind == "run":
        event_type, run_id = _event_type(event.get("eventType")), _text(event, "run", "runId")
    event_id = xxh3_128_hexdigest(data)
    return EventRow(
        event_id, 0, received_at, origin, kind, event_type, time, namespace, name, run_id, data.decode()
    )


def _kind(event: dict[str, Any]) -> EventKind:
    if event.get("run") is not None:
        return "run"
    if event.get("job") is not None:
        return "job"
    if event.get("dataset") is not None:
        return "dataset"
    raise InputError("not an OpenLineage event: it has no `run`, `job` or `dataset`. Check what wrote it")


def _text(event: dict[str, Any], parent: str, key: str) -> str:
    try:
        value: str = event[parent][key]
        if value.strip() or key == "namespace":
            return value
    except (KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"`{parent}.{key}` is missing, empty or not text. Have the producer set it")


def _event_type(written: Any) -> str | None:
    if written is None:
        return None
    spelled = str(written).strip().upper()
    return spelled if spelled in _EVENT_TYPES else "OTHER"


def _time(written: Any) -> datetime:
    try:
        time = datetime.fromisoformat(written.strip().upper().removesuffix(" UTC"))
        if time.tzinfo is not UTC:
            time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (AttributeError, ValueError, OverflowError):
        found = "missing" if written is None else f"`{str(written)[:60]}`, which is not an ISO 8601 time"
        raise InputError(f"`eventTime` is {found}. Write it like 2026-01-31T09:30:00Z") from None
    if time.year not in _YEARS:
        raise InputError(f"`eventTime` is in the year {time.year}. Check the producer's clock")
    return time


def accept_all(
    items: Iterable[JsonItem], origin: str, received_at: datetime, bookmark: Bookmark | None = None
) -> Iterator[EventRow | RejectRow]:
    """The rows of one file, message or request. If it holds no event, it gives a single reject."""
    bookmark = bookmark or Bookmark()
    waiting: list[RejectRow] = []
    has_events, others, first_unlisted = False, 0, None
    for item in items:
        row = accept(item, origin, received_at)
        if isinstance(row, RejectRow) and not row.content:
            others += 1
            if others <= MAX_OTHER_ITEMS:
                waiting.append(row)
            first_unlisted = row.line if others == MAX_OTHER_ITEMS + 1 else first_unlisted
            continue
        has_events = True
        yield from waiting
        waiting.clear()
        yield row
    if not (has_events or bookmark.skipped_lines):
        # A file with no events keeps no bookmark, so skipped lines always imply earlier events.
        bookmark.reset()
        yield from map(refusal, waiting[:1])
        return
    yield from waiting
    if (unlisted := others - MAX_OTHER_ITEMS) > 0:
        reason = f"from here on, {unlisted:,} more items are not events. Check what wrote them"
        yield reject(origin, first_unlisted, reason, "")


def refusal(first: RejectRow) -> RejectRow:
    """The one reject that stands for a whole file, given the first thing that is wrong in it."""
    where = f"Line {first.line}: " if first.line else ""
    return reject(first.origin, None, f"{REFUSED} {where}{first.reason}", "")
