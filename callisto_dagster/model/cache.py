"""Keeps what was worked out from source files, so that base and head, and later reviews, share it.

    outline = cache.remember(cache_key("outline", tree.files[path], dialect), Outline, compute)

A key must hold all that the result depends on: the ids of the files, and the settings. Then no pull request
can plant a result for another. An exception is never kept, so raise one for a time-out or another accident.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import msgspec

Value = TypeVar("Value")

_encode_key = msgspec.msgpack.Encoder(order="deterministic").encode
# msgspec refuses a subclass of `str`, and `str.__str__` anything else.
_encode_value = msgspec.json.Encoder(enc_hook=str.__str__).encode
# What is shorter, such as the `str` of `token: str`, is found in any result by chance.
_SHORTEST_CREDENTIAL = 5
_MOST_GAPS = 8


def cache_key(kind: str, *inputs: object) -> bytes:
    """A hash of values that msgspec can encode. The order within a dict or a set does not count.

    It is cryptographic, unlike those of `model.fingerprint`, for which a pull request could forge a match.
    So pass texts, file ids and other cache keys, and no fingerprint.
    """
    try:
        encoded = _encode_key((kind, inputs))
    except (TypeError, ValueError, OverflowError):  # Such as YAML with keys of mixed types.
        encoded = ascii((kind, inputs)).encode()
    return hashlib.blake2b(encoded, digest_size=20).digest()


class CacheStorage(Protocol):
    """Where results outlive the process. It may forget anything, and never raises."""

    def get(self, key: bytes) -> bytes | None: ...

    def put(self, key: bytes, content: bytes) -> None: ...


class Cache:
    """With no storage, it keeps results for its own lifetime. They are shared: do not edit one."""

    def __init__(self, storage: CacheStorage | None = None) -> None:
        self._storage = storage
        self._known: dict[bytes, Any] = {}
        self._credentials: dict[str, list[str]] = {}  # by the text that holds them
        # One for each file that could not be read so far, which also stands for those before it.
        self._gaps: list[bytes] = []
        self._missing: set[str] = set()

    def remember(self, key: bytes, type: type[Value], compute: Callable[[], Value]) -> Value:
        found = self.get(key, type)
        if found is None:
            self.put(key, found := compute())
        return found

    def get(self, key: bytes, type: type[Value]) -> Value | None:
        """`type` is one that msgspec decodes from JSON, such as a Struct or `list[str]`."""
        if key not in self._known and (content := self._stored(key)):
            try:
                self._known[key] = msgspec.json.decode(content, type=type)
            except (msgspec.DecodeError, RecursionError):
                return None
        return self._known.get(key)

    def put(self, key: bytes, value: object, *sources: str) -> None:
        """A value that holds a credential is kept in memory only.

        If the value holds pieces of texts, such as their words, pass those as `sources`: out of its
        context, a credential cannot be recognised.
        """
        self._known[key] = value
        if not self._storage:
            return
        try:
            content = _encode_value(value)
        except (TypeError, UnicodeEncodeError, RecursionError):
            return
        if not self._holds_credential(content, sources):
            self._storage.put(self._keys(key)[-1], content)

    def note_missing(self, file_id: str) -> None:
        """What is worked out from here on may rest on the gap, so only a review with the same gap gets it."""
        if file_id not in self._missing:
            self._missing.add(file_id)
            self._gaps.append(cache_key("missing", self._missing))

    def _keys(self, key: bytes) -> list[bytes]:
        return [key, *(cache_key("with a gap", key, gap) for gap in self._gaps[-_MOST_GAPS:])]

    def _stored(self, key: bytes) -> bytes | None:
        return (
            next(filter(None, map(self._storage.get, self._keys(key)[::-1])), None) if self._storage else None
        )

    def _holds_credential(self, content: bytes, sources: Iterable[str]) -> bool:
        # Imported late, since each start of the sandbox imports this module.
        from callisto_dagster.model.secrets import credentials_in, may_hold_secrets, scrub_json

        text = content.decode()
        for source in sources:
            if source not in self._credentials:
                self._credentials[source] = _as_in_json(credentials_in(source))
            if (found := self._credentials[source]) and any(map(text.lower().__contains__, found)):
                return True
        if not may_hold_secrets(text):
            return False
        value = msgspec.json.decode(content)
        return bool(scrub_json(value) != value)


def _as_in_json(credentials: Iterable[str]) -> list[str]:
    lines = (line.strip(" \t'\"$") for one in credentials for line in one.lower().splitlines())
    return [json.dumps(line, ensure_ascii=False)[1:-1] for line in lines if len(line) >= _SHORTEST_CREDENTIAL]
