"""Gives an event the form in which it is stored: keys sorted, no white space, credentials hidden.

Most of an event repeats earlier ones byte for byte: its job, its datasets, most of its facets. So it is cut
into parts, and only a part that has not been seen lately is parsed, sorted and searched for credentials.
"""

import gc
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_digest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.secrets import hints_at_secrets, scrub, scrub_json, special_keys
from callisto_dagster.sources.events.split import decode_members

MAX_DEPTH = 200
TOO_DEEP = f"the event is nested more than {MAX_DEPTH} levels deep. Check the producer"

# Cutting up anything smaller costs more than it saves.
_SMALLEST_CUT_BYTES = 1_000
_BYTES_PER_ENTRY = 200
_OBJECT, _ARRAY = b"{["

encode = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode


class _UsualRun(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    facets: dict[str, Raw]
    run_id: str


_decode_run = msgspec.json.Decoder(_UsualRun).decode


class _Parts:
    """The stored forms of the parts at one depth, by a hash of their bytes. It forgets all when it is full.

    A part's depth is the number of objects and arrays around it. With `inner`, large parts are cut further.
    """

    def __init__(self, depth: int, max_bytes: int, inner: "_Parts | None" = None) -> None:
        self._depth, self._inner = depth, inner
        self._known: dict[bytes, Any] = {}
        self._max_bytes, self._bytes = max_bytes, 0

    def part(self, text: Raw) -> Any:
        return self._known.get(xxh3_128_digest(text)) or self._new_part(text)

    def members(self, members: Mapping[str, Raw]) -> dict[str, Any]:
        """The stored form of the object whose members these are."""
        if not (special := special_keys(tuple(members))):
            known, new = self._known.get, self._new_part
            return {key: known(xxh3_128_digest(text)) or new(text) for key, text in members.items()}
        if "value" in special:  # Whether it is a credential depends on the members beside it.
            return dict(_parsed(encode(members), self._depth - 1)[0])
        stored: dict[str, Any] = {}
        for key, text in members.items():
            stored |= self._with_key(key, text) if key in special else {key: self.part(text)}
        return stored

    def forget(self) -> None:
        self._known.clear()
        self._bytes = 0
        if self._inner:
            self._inner.forget()

    def _new_part(self, text: Raw) -> Any:
        size = len(text)
        found = self._cut(text, self._inner) if self._inner and size >= _SMALLEST_CUT_BYTES else None
        if found is None:
            found, data = _parsed(text, self._depth)
            if isinstance(found, (dict, list)):
                found = _shallow(found) if self._depth == 1 and isinstance(found, dict) else Raw(data)
        self._keep(xxh3_128_digest(text), found, size)
        return found

    def _cut(self, text: Raw, inner: "_Parts") -> Any:
        opening = memoryview(text)[0]
        if opening == _OBJECT:
            members = inner.members(decode_members(text))
            return members if self._depth == 1 else Raw(encode(members))
        # The strings of an array are searched together, since they may be a command line.
        if opening == _ARRAY and _are_objects(items := _decode_items(text)):
            return Raw(encode([inner.part(item) for item in items]))
        return None

    def _with_key(self, name: str, text: Raw) -> dict[str, Any]:
        """A member whose key has a say in what is hidden, as an object of its own."""
        alone = encode({name: text})
        key = b"member" + xxh3_128_digest(alone)
        if (found := self._known.get(key)) is None:
            found = _shallow(_parsed(alone, self._depth - 1)[0])
            self._keep(key, found, len(text))
        return dict(found)

    def _keep(self, key: bytes, value: Any, size: int) -> None:
        self._bytes += size + _BYTES_PER_ENTRY
        if self._bytes > self._max_bytes:
            self._known.clear()
            self._bytes = 0
        self._known[key] = value


# What is said of a run is seldom said again once it is over, and must not push out what comes back daily.
_RUN_FACETS = _Parts(3, 4_000_000)
_MEMBERS = _Parts(1, 48_000_000, _Parts(2, 16_000_000, _Parts(3, 32_000_000)))


def stored_form(members: dict[str, Raw]) -> dict[str, Any]:
    """The event, ready for `encode`. Its members and theirs can be read; what lies deeper may be `Raw`.

    Raises ValueError or RecursionError for text that only a lenient parser takes.
    """
    repeated = members.copy()
    run, time = repeated.pop("run", None), repeated.pop("eventTime", None)
    event = _MEMBERS.members(repeated)
    if time:  # If it is anything but a time, the event is not stored.
        event["eventTime"] = _decode(time)
    if run:
        event["run"] = _stored_run(run)
    return event


def forget_parts() -> None:
    """Frees the memory that remembered parts take."""
    _MEMBERS.forget()
    _RUN_FACETS.forget()


def _stored_run(text: Raw) -> Any:
    """A run as the specification has it is cut into its facets in one pass."""
    try:
        run = _decode_run(text)
    except msgspec.ValidationError:
        return _parsed(text, 1)[0]
    return {"facets": _RUN_FACETS.members(run.facets), "runId": scrub(run.run_id)}


def _are_objects(items: list[Raw]) -> bool:
    return bool(items) and memoryview(items[0])[0] == _OBJECT


def _parsed(text: Raw | bytes, depth: int) -> tuple[Any, bytes]:
    """The value with its credentials hidden, and its stored form."""
    value, levels = _decode(text), MAX_DEPTH - depth
    if len(text) > 2 * levels and _is_deeper(value, levels):
        raise InputError(TOO_DEEP)
    if hints_at_secrets(data := encode(value)):
        data = encode(value := scrub_json(value))
    return value, data


def _shallow(members: dict[str, Any]) -> dict[str, Any]:
    """The members, with objects and arrays encoded, which takes less memory and is done only once."""
    return {key: Raw(encode(one)) if isinstance(one, dict | list) else one for key, one in members.items()}


def _is_deeper(value: Any, levels: int) -> bool:
    level = [value]
    for _ in range(levels):
        # The members of all the level's objects and arrays, found in C.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(member, dict | list) for member in level)
