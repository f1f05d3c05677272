"""Splits a stream into JSON values: one document, an array, JSON lines, or documents back to back."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from callisto_dagster.sources.events.bookmark import Bookmark

MAX_EVENT_BYTES = 64_000_000
# JSON lines are streamed and have no such limit.
MAX_DOCUMENT_BYTES = 1_000_000_000

# Each error costs a pass over the document, so a document full of them is given up.
_MAX_DOCUMENT_ERRORS = 1_000
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")
_decode = msgspec.json.Decoder().decode
_decode_at = json.JSONDecoder().raw_decode


class Item(msgspec.Struct, gc=False):
    """A JSON value, or with `problem`, the text that could not be read as one."""

    line: int | None
    value: Any
    problem: str | None = None


def split_json(stream: IO[bytes], bookmark: Bookmark | None = None) -> Iterator[Item]:
    """A bookmark says which line the stream is at, and is moved along."""
    bookmark = bookmark or Bookmark()
    number = bookmark.lines
    while line := stream.readline(MAX_EVENT_BYTES):
        number += 1
        try:
            value = _decode(line)
        except (ValueError, RecursionError):
            value = None
        if isinstance(value, dict):
            bookmark.move_past(line, number)
            yield Item(number, value)
            continue
        text = line.removeprefix(codecs.BOM_UTF8).strip()
        if b"\0" in text[:8]:
            yield Item(number, "", "the file is UTF-16 or binary. Save it as UTF-8 JSON")
            return
        if text.startswith(b"[") or text.endswith((b"{", b"[", b",")):
            yield from _values(line + stream.read(MAX_DOCUMENT_BYTES), number)
            return
        if len(line) == MAX_EVENT_BYTES:
            yield Item(number, line[:1000].decode(errors="replace"), too_large())
            while line and not line.endswith(b"\n"):
                line = stream.readline(MAX_EVENT_BYTES)
        else:
            bookmark.move_past(line, number)
            yield from _values(line, number) if text else ()


def too_large() -> str:
    return f"the event is larger than {MAX_EVENT_BYTES:,} bytes. Switch off the producer's largest facets"


def _values(data: bytes, line: int) -> Iterator[Item]:
    """The values in text that is not one value on one line. After a bad one it goes on at the next."""
    if len(data) > MAX_DOCUMENT_BYTES:
        yield Item(
            line, "", f"the document is larger than {MAX_DOCUMENT_BYTES:,} bytes. Save it as JSON lines"
        )
        return
    # A byte that is not UTF-8 survives to cost only the event that holds it.
    text = data.decode(errors="surrogateescape").rstrip()
    end = errors = counted = 0
    while (start := _BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = _decode_at(text, start)
        except (ValueError, RecursionError) as error:
            errors += 1
            end = _next_value(text, start) if errors < _MAX_DOCUMENT_ERRORS else len(text)
            yield Item(line, text[start:end].rstrip(), _explain(error, text, start, line))
        else:
            yield Item(line, value)


def _next_value(text: str, start: int) -> int:
    """Where the next line begins that opens an object no further to the right than this one."""
    indent = min(start - text.rfind("\n", 0, start) - 1, 80)
    found = re.compile(rf"\n[ \t]{{0,{indent}}}\{{").search(text, start)
    return found.start() if found else len(text)


def _explain(error: Exception, text: str, start: int, line: int) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "the JSON is nested too deeply, or holds a number that is too long. Check the producer"
    if error.pos >= len(text) or error.msg.startswith("Unterminated"):
        return "the JSON is cut short. If the file is still being written, it is read again when it changes"
    at = line + text.count("\n", start, error.pos)
    cause = error.msg.removesuffix(" at").lower()
    return f"not valid JSON ({cause} at line {at}, column {error.colno}). Fix or remove it"
