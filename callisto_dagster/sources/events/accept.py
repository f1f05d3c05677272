"""Decides whether a JSON value is a usable event, and gives it the form in which it is stored.

Real producers break the specification in small ways, so only what places an event is required: its
time, and the names of its job and run, or of its dataset.
"""

import gc
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypedDict

import msgspec
from pydantic_core import SchemaValidator, core_schema
from xxhash import xxh3_128_hexdigest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.secrets import may_hold_secrets, scrub, scrub_json
from callisto_dagster.model.tables.events import EventKind, EventRow, RejectRow
from callisto_dagster.sources.events.split import MAX_EVENT_BYTES, JsonItem, too_large
from callisto_dagster.sources.events.stream import Bookmark

MAX_DEPTH = 200

# A time outside these is a placeholder, such as the year 9999.
_YEARS = range(1900, 2200)
_EVENT_TYPES = frozenset({"START", "RUNNING", "COMPLETE", "FAIL", "ABORT", "OTHER"})
# Text counts as a broken event, and is kept, if it opens an object and matches both of these.
_EVENT_PART = re.compile(r'"(?:run|job|dataset)"\s*:\s*\{')
_EVENT_KEY = re.compile(r'"(?:eventTime|runId|namespace)"\s*:')
_encode = msgspec.json.Encoder(order="sorted").encode
# Unlike `_encode`, it takes text that is not UTF-8.
_write = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
# A credential could hide behind a needless escape, as in `:\/\/`.
# Rust's regex engine finds it: `re` takes longer over an event than all else that is done with it.
_has_escapes = SchemaValidator(core_schema.str_schema(pattern=r"\\/|\\u00[2-7]")).isinstance_python
# In one file, this many non-events are listed as rejects. The rest are only counted.
MAX_OTHER_ITEMS = 1_000
REFUSED = "it holds no OpenLineage event, so none of it is stored."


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
        row = _row(item.value, _canonical(item.value), origin, received_at)
        if not _may_hold_secrets(row.event_json):
            return row
        scrubbed = scrub_json(item.value)
        return _row(scrubbed, _encode(scrubbed), origin, received_at)
    except InputError as error:
        return reject(origin, item.line, error.problem, _as_text(item.value))


def accept_as_sent(data: bytes, origin: str, received_at: datetime) -> EventRow | None:
    """The fast path: checks an event without parsing its facets. None if `accept` must decide.

    Its text and id are not canonical, so the row is good for the spool and not for the table.
    """
    if _may_be_too_deep(data):
        return None
    try:
        row = _row(_decode_head(data), data, origin, received_at)
    except (ValueError, InputError):
        return None
    return None if _may_hold_secrets(row.event_json) else row


def reject(origin: str, line: int | None, reason: str, content: str) -> RejectRow:
    """A reject row. Content that does not look like an event is not kept: it may be anyone's data."""
    written = content.encode(errors="backslashreplace").decode()
    kept = scrub(written) if _resembles_event(written) else ""
    identity = _encode([origin, reason, kept or written or line])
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


def _may_hold_secrets(text: str) -> bool:
    return may_hold_secrets(text) or _has_escapes(text)


def _canonical(value: Any) -> bytes:
    """Equal events give equal bytes, whatever their layout and key order."""
    too_deep = f"the event is nested more than {MAX_DEPTH} levels deep. Check the producer"
    try:
        data = _encode(value)
    except RecursionError:
        raise InputError(too_deep) from None
    except UnicodeEncodeError:
        raise InputError("the event holds text that is not UTF-8. Save the file as UTF-8") from None
    if len(data) > MAX_EVENT_BYTES:
        raise InputError(too_large())
    if _is_too_deep(value):
        raise InputError(too_deep)
    return data


def _may_be_too_deep(data: bytes) -> bool:
    return data.count(b"{") + data.count(b"[") > MAX_DEPTH


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        # The members of all the level's objects and arrays, found in C.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(member, dict | list) for member in level)


def _row(event: Any, data: bytes, origin: str, received_at: datetime) -> EventRow:
    kind = _kind(event)
    if kind == "dataset":
        _text(event, "dataset", "namespace"), _text(event, "dataset", "name")
    return EventRow(
        event_id=xxh3_128_hexdigest(data),
        batch=0,
        received_at=received_at,
        origin=origin,
        kind=kind,
        event_type=_event_type(event.get("eventType")) if kind == "run" else None,
        event_time=_time(event.get("eventTime")),
        job_namespace=None if kind == "dataset" else _text(event, "job", "namespace"),
        job_name=None if kind == "dataset" else _text(event, "job", "name"),
        run_id=_text(event, "run", "runId") if kind == "run" else None,
        event_json=data.decode(),
    )


def _kind(event: Any) -> EventKind:
    if isinstance(event, dict):
        if event.get("run") is not None:
            return "run"
        if event.get("job") is not None:
            return "job"
        if event.get("dataset") is not None:
            return "dataset"
    raise InputError("not an OpenLineage event: it has no `run`, `job` or `dataset`. Check what wrote it")


def _text(event: dict[str, Any], parent: str, key: str) -> str:
    holder = event.get(parent)
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, str) or not (value.strip() or key == "namespace"):
        raise InputError(f"`{parent}.{key}` is missing, empty or not text. Have the producer set it")
    return value


def _event_type(written: Any) -> str | None:
    if written is None:
        return None
    spelled = str(written).strip().upper()
    return spelled if spelled in _EVENT_TYPES else "OTHER"


def _time(written: Any) -> datetime:
    try:
        time = datetime.fromisoformat(written.strip().upper().removesuffix(" UTC"))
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
