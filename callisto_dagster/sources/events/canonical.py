"""Gives an event the form in which it is stored: keys sorted, no white space, credentials hidden.

Most of an event repeats earlier ones byte for byte: its job, its datasets, most of its facets. So it is cut
into parts, and only a part that has not been seen lately is parsed, sorted and searched for credentials.
"""

import gc
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_digest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.secrets import hints_at_secrets, scrub, scrub_json, special_keys
from callisto_dagster.sources.events.usual import UsualEvent, decode_members

MAX_DEPTH = 200
TOO_DEEP = f"the event is nested more than {MAX_DEPTH} levels deep. Check the producer"

# Cutting up anything smaller costs more than it saves.
_SMALLEST_CUT_BYTES = 1_000
_BYTES_PER_ENTRY = 200
_MOST_PLAIN_TEXTS = 100_000
_OBJECT, _ARRAY = b"{["

encode = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode


class _Parts:
    """The stored forms of the parts at one depth, by a hash of their bytes. It forgets all when it is full.

    A part's depth is the number of objects and arrays around it. With `inner`, large parts are cut further.
    """

    def __init__(self, depth: int, max_bytes: int, inner: "_Parts | None" = None) -> None:
        self._depth, self._inner = depth, inner
        self._known: dict[bytes, Raw] = {}
        self._max_bytes, self._bytes = max_bytes, 0

    def part(self, text: Raw) -> Raw:
        return self._known.get(key := xxh3_128_digest(text)) or self._new_part(key, text)

    def members(self, members: dict[str, Raw]) -> dict[str, Raw]:
        """The stored form of the object whose members these are."""
        stored: dict[str, Raw] = {}
        known = self._known.get
        if not (special := special_keys(tuple(members))):
            for name, text in members.items():
                stored[name] = known(key := xxh3_128_digest(text)) or self._new_part(key, text)
        elif "value" in special:  # Whether it is a credential depends on the members beside it.
            return decode_members(stored_form(encode(members), self._depth - 1)[1])
        else:
            for name, text in members.items():
                stored |= self._with_key(name, text) if name in special else {name: self.part(text)}
        return stored

    def forget(self) -> None:
        self._known.clear()
        self._bytes = 0
        if self._inner:
            self._inner.forget()

    def _new_part(self, key: bytes, text: Raw) -> Raw:
        if self._inner and len(text) >= _SMALLEST_CUT_BYTES and (data := self._cut(text, self._inner)):
            return self._keep(key, data)
        return self._keep(key, stored_form(text, self._depth)[1])

    def _cut(self, text: Raw, inner: "_Parts") -> bytes | None:
        opening = memoryview(text)[0]
        if opening == _OBJECT:
            return encode(inner.members(decode_members(text)))
        # The strings of an array are searched together, since they may be a command line.
        if opening == _ARRAY and _are_objects(items := _decode_items(text)):
            return encode([inner.part(item) for item in items])
        return None

    def _with_key(self, name: str, text: Raw) -> dict[str, Raw]:
        """A member whose key has a say in what is hidden, as an object of its own."""
        alone = encode({name: text})
        key = b"member" + xxh3_128_digest(alone)
        return decode_members(self._known.get(key) or self._keep(key, stored_form(alone, self._depth - 1)[1]))

    def _keep(self, key: bytes, data: bytes) -> Raw:
        self._bytes += len(data) + _BYTES_PER_ENTRY
        if self._bytes > self._max_bytes:
            self._known.clear()
            self._bytes = 0
        self._known[key] = part = Raw(data)
        return part


# What is said of a run or of its counts is seldom said again, and must not push out what comes back daily.
_RUN_FACETS = _Parts(3, 2_000_000)
_JOB_FACETS = _Parts(2, 24_000_000, _Parts(3, 8_000_000))
_DATASET_FACETS = _Parts(3, 24_000_000, _Parts(4, 8_000_000))
_INPUTS = _Parts(1, 24_000_000, _Parts(2, 8_000_000, _DATASET_FACETS))
# Names and other short texts that hold no credential.
_PLAIN_TEXTS: set[object] = set()


def stored_form(text: Raw | bytes, depth: int = 0) -> tuple[Any, bytes]:
    """Any JSON value with its credentials hidden, parsed and as it is stored.

    Raises ValueError or RecursionError for text that only a lenient parser takes.
    """
    value, levels = _decode(text), MAX_DEPTH - depth
    if len(text) > 2 * levels and _is_deeper(value, levels):
        raise InputError(TOO_DEEP)
    if hints_at_secrets(data := encode(value)):
        data = encode(value := scrub_json(value))
    return value, data


def stored_by_parts(event: UsualEvent) -> bytes | None:
    """The text that `stored_form` gives, or None if a name holds a credential. It raises the same errors.

    Each part of `event` is replaced by its stored form too. The time is left as it is: if it is anything but
    a time, the event is not stored.
    """
    run, job, texts = event.run, event.job, [*event.texts(event)]
    if run.facets:
        run.facets = _RUN_FACETS.members(run.facets)
    if job.facets:
        job.facets = _JOB_FACETS.part(job.facets)
    if event.inputs:
        event.inputs = _INPUTS.part(event.inputs)
    for output in event.outputs or ():
        texts += (output.namespace, output.name)
        if output.facets:
            output.facets = _DATASET_FACETS.part(output.facets)
        if output.input_facets:
            output.input_facets = _RUN_FACETS.part(output.input_facets)
        if output.output_facets:
            output.output_facets = _RUN_FACETS.part(output.output_facets)
    is_plain = (_PLAIN_TEXTS.issuperset(texts) or _are_plain(texts)) and _is_plain(run.run_id)
    return encode(event) if is_plain else None


def forget_parts() -> None:
    """Frees the memory that remembered parts take."""
    for parts in (_RUN_FACETS, _JOB_FACETS, _INPUTS):
        parts.forget()
    _PLAIN_TEXTS.clear()


def _are_plain(texts: Iterable[object]) -> bool:
    if len(_PLAIN_TEXTS) > _MOST_PLAIN_TEXTS:
        _PLAIN_TEXTS.clear()
    for text in texts:
        if text not in _PLAIN_TEXTS and isinstance(text, str) and not _is_plain(text):
            return False
        _PLAIN_TEXTS.add(text)
    return True


def _is_plain(text: str) -> bool:
    return not hints_at_secrets(text) or scrub(text) == text


def _are_objects(items: list[Raw]) -> bool:
    return bool(items) and memoryview(items[0])[0] == _OBJECT


def _is_deeper(value: Any, levels: int) -> bool:
    level = [value]
    for _ in range(levels):
        # The members of all the level's objects and arrays, found in C.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(member, dict | list) for member in level)
