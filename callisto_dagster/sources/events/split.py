"""Splits a stream into JSON values: one document, an array, JSON lines, or documents back to back.

Only the JSON parser decides where a valid value ends, so its layout never matters. Line breaks and
indentation are used just to find where to go on after text that is not valid.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from callisto_dagster.sources.events.stream import Bookmark, Stream, Window
from callisto_dagster.sources.events.usual import UsualEvent, decode_usual

MAX_EVENT_BYTES = 64_000_000
CUT_SHORT = (
    "not valid JSON: it is cut short. If the file is still being written, it is read again when it changes"
)
_NESTED = "the JSON is nested too deeply. Check the producer"

# The parser is shown this much at first, and four times as much whenever the value goes on beyond it.
_FIRST_LOOK_BYTES = 16_000
_QUICK_LOOK_BYTES = (64_000, 1_000_000)
# Longer than any token but a string or a number, and than the opening of an event.
_MARGIN_BYTES = 200
_MOST_EVENT_STARTS_TRIED = 100
# White space up to a line's end, commas, RFC 7464's record separator, byte-order marks and no-break spaces.
_BETWEEN_VALUES = re.compile(rb"(?:[ \t\r\f\v,\x1c-\x1f]|\xef\xbb\xbf|\xc2\xa0)*+\n?")
_LINE_FEED = ord("\n")
_LINE_END = re.compile(rb"[\r\n]")
_EVENT_START = re.compile(
    rb"(?<=[\r\n])\{|(?<!:)(?<!: )\{\s*"
    rb'"(?:eventTime|eventType|producer|schemaURL|run|job|dataset|inputs|outputs)"'
)
_PART_OF_A_TOKEN = re.compile(r"[\w.+\\-]{0,12}")
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_decode = msgspec.json.Decoder().decode
_pass_over = msgspec.json.Decoder(msgspec.Raw).decode


def _whole_number(digits: str) -> int | str:
    """Python refuses to convert more than 4,300 digits, so such a number is kept as text."""
    try:
        return int(digits)
    except ValueError:
        return digits


_LENIENT = json.JSONDecoder(parse_int=_whole_number)


class JsonItem(msgspec.Struct, gc=False):
    """A JSON value, or with `problem`, the text that could not be read as one."""

    line: int | None
    value: Any
    problem: str | None = None
    # In place of `value`: the text of an object that is not parsed yet, and what `decode_usual` made of it.
    text: bytes = b""
    usual: UsualEvent | None = None


class _Parsed(NamedTuple):
    value: Any
    size: int


class _Failure(NamedTuple):
    problem: str
    # The offset at which the text stops being JSON.
    at: int = 0


def decode_json(text: str) -> Any:
    """One value, read as it would be in a file. Raises ValueError or RecursionError."""
    return _LENIENT.decode(text)


def parsed(item: JsonItem) -> JsonItem:
    """The item with a `value` or a `problem` in place of its `text`."""
    text = _text(item.text).strip()
    try:
        return JsonItem(item.line, decode_json(text))
    except RecursionError:
        return JsonItem(item.line, text, _NESTED)


def split_json(stream: Stream, bookmark: Bookmark | None = None) -> Iterator[JsonItem]:
    """A bookmark says which line the stream is at, and is moved along."""
    return _Splitter(stream, bookmark or Bookmark()).items()


def too_large() -> str:
    return f"the event is larger than {MAX_EVENT_BYTES:,} bytes. Switch off the producer's largest facets"


class _Splitter:
    def __init__(self, stream: Stream, bookmark: Bookmark) -> None:
        self._window, self._bookmark = Window(stream, bookmark), bookmark
        self._open_arrays = 0
        # Set once a value is cut short. The file may still grow, so the bookmark must stay before it.
        self._unfinished = False

    def items(self) -> Iterator[JsonItem]:
        window = self._window
        if window.line == 1 and b"\0" in window.peek(8):
            yield JsonItem(1, "", "the file is UTF-16 or binary. Save it as UTF-8 JSON")
            return
        while first := window.peek(1):
            if first == b"{":
                line = window.line
                yield from self._json_lines()
                if window.line == line:
                    yield self._object() or self._value()
            elif first in b"[]":
                window.take(1)
                self._open_arrays = max(0, self._open_arrays + (1 if first == b"[" else -1))
            elif not window.take_match(_BETWEEN_VALUES):
                yield self._value() if self._open_arrays else self._other_line()
            if not (window.column or self._open_arrays or self._unfinished):
                self._bookmark.set(window.line - 1)
        if self._open_arrays:
            yield JsonItem(window.line, "", CUT_SHORT)

    def _json_lines(self) -> Iterator[JsonItem]:
        """The usual case: the objects that come next, as long as each is on a line of its own."""
        window, count, size = self._window, 0, 0
        if window.column or self._open_arrays:
            return
        for line in window.lines():
            if line[-1] != _LINE_FEED:
                break
            try:
                usual = decode_usual(line)
            except (ValueError, RecursionError):
                break
            yield JsonItem(window.line + count, None, None, line, usual)
            count += 1
            size += len(line)
        window.take_lines(count, size)

    def _object(self) -> JsonItem | None:
        """A valid object in any other layout. None leaves it to the lenient parser, which is slower."""
        with suppress(ValueError, RecursionError):
            text = self._valid_text()
            item = JsonItem(self._window.line, None, None, text, decode_usual(text))
            self._window.take(len(text))
            return item
        return None

    def _valid_text(self) -> bytes:
        """The text of the value that comes next. Empty if it is not valid, or very large."""
        for size in _QUICK_LOOK_BYTES:
            data = self._window.view(size)
            try:
                return bytes(_pass_over(data))
            except ValueError as error:
                # The parser tells where the value ends only in this message.
                if trailing := _TRAILING.search(str(error)):
                    return bytes(data[: int(trailing[1]) - 1]).rstrip()
                if "truncated" not in str(error) or len(data) < size:
                    break
        return b""

    def _other_line(self) -> JsonItem:
        """Text outside any array that opens no object, such as a title or a row of a CSV file."""
        line, column = self._window.line, self._window.column + 1
        text = _text(self._take_until(_LINE_END, 0, 0))
        try:
            return JsonItem(line, _decode(text))
        except ValueError:
            return JsonItem(line, text, _not_json("expecting value", line, column))

    def _value(self) -> JsonItem:
        line, found = self._window.line, self._parse(0)
        if isinstance(found, _Parsed):
            self._window.take(found.size)
            return JsonItem(line, found.value)
        # Skip the bad text, up to a line that opens an object at no deeper indent, or cannot be inside one.
        indent = min(self._window.column, 80)
        next_value = re.compile(rb'[\r\n](?=[ \t,]{0,%d}\{|(?!"[^"\n]*"\s*:)[^\s,:}\]])' % indent)
        before = self._window.peek(found.at)
        since = found.at if found.problem == CUT_SHORT else max(before.rfind(b"\n"), before.rfind(b"\r"), 0)
        bad = self._take_until(next_value, since, _MOST_EVENT_STARTS_TRIED).rstrip()
        self._unfinished |= found.problem == CUT_SHORT or not self._window.peek(1)
        if self._window.peek(1) != b"{":
            self._open_arrays = 0  # The closing bracket may have been in what was passed over.
        if found.problem == too_large():
            return JsonItem(line, _text(bad[:1000]), found.problem)
        return JsonItem(line, _text(bad), CUT_SHORT if found.at >= len(bad) else found.problem)

    def _parse(self, offset: int) -> _Parsed | _Failure:
        size = min(_FIRST_LOOK_BYTES, MAX_EVENT_BYTES)
        while True:
            data = self._window.peek(size, offset)
            text = _text(data)
            try:
                value, end = _LENIENT.raw_decode(text)
            except RecursionError:
                return _Failure(_NESTED)
            except json.JSONDecodeError as error:
                if not (error.msg.startswith("Unterminated") or _PART_OF_A_TOKEN.fullmatch(text, error.pos)):
                    column = error.colno + (self._window.column if error.lineno == 1 else 0)
                    cause = error.msg.removesuffix(" at").lower()
                    problem = _not_json(cause, self._window.line + error.lineno - 1, column)
                    return _Failure(problem, _size(text[: error.pos]))
            else:
                return _Parsed(value, end if text.isascii() else _size(text[:end]))
            if len(data) < size:
                return _Failure(CUT_SHORT, len(data))
            if size == MAX_EVENT_BYTES:
                return _Failure(too_large())
            size = min(4 * size, MAX_EVENT_BYTES)

    def _take_until(self, boundary: re.Pattern[bytes], since: int, tries: int) -> bytearray:
        """Takes text up to the first boundary after `since`, or up to a whole event that begins earlier.

        Both are needed: a cut line swallows the next event as a member, and an array may have no line breaks.
        """
        kept = bytearray()
        while True:
            size = since + _FIRST_LOOK_BYTES
            data = self._window.peek(size)
            found = boundary.search(data, since)
            last = bool(found) or len(data) < size
            end = found.start() if found else len(data) if last else size - _MARGIN_BYTES
            for start in islice(_EVENT_START.finditer(data, 0 if kept else 1, end + _MARGIN_BYTES), tries):
                tries -= 1
                if start.start() < end and self._is_event(start.start()):
                    end, last = start.start(), True
                    break
            kept += self._window.take(end)[: max(0, MAX_EVENT_BYTES - len(kept))]
            if last:
                return kept
            since = 0

    def _is_event(self, offset: int) -> bool:
        found = self._parse(offset)
        return isinstance(found, _Parsed) and "eventTime" in found.value


def _text(data: bytes | bytearray) -> str:
    """Keeps bytes that are not UTF-8, so that only the event which holds them is rejected."""
    return data.decode(errors="surrogateescape")


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


def _not_json(cause: str, line: int, column: int) -> str:
    return f"not valid JSON ({cause} at line {line}, column {column}). Fix or remove it"
