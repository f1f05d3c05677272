"""Results kept from one refresh for the next, each under a hash of everything that it depends on."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from callisto_dagster.model.fingerprint import packed_digest

Value = TypeVar("Value")

_decoder: Callable[[Any], msgspec.msgpack.Decoder[Any]] = cache(msgspec.msgpack.Decoder)
_encode = msgspec.msgpack.Encoder().encode


class LineageCache:
    """`used` holds what this refresh asked for or added, which is all that the next one needs."""

    def __init__(self, stored: Callable[[], Mapping[str, bytes]]) -> None:
        self._stored = stored
        self.added: dict[str, bytes] = {}
        self.used: set[str] = set()

    def get(self, key: str, kind: type[Value]) -> Value | None:
        return self.load(key, kind) if key in self.added or key in self._stored() else None

    def load(self, key: str, kind: type[Value]) -> Value:
        self.used.add(key)
        return cast(Value, _decoder(kind).decode(self.value(key)))

    def put(self, key: str, value: object) -> None:
        self.used.add(key)
        self.added[key] = _encode(value)

    def keep(self, value: object) -> str:
        """Stores a value under a hash of itself."""
        key = packed_digest(value)
        self.put(key, value)
        return key

    def is_as_stored(self, key: str) -> bool:
        return key not in self.added or self.added[key] == self._stored().get(key)

    def value(self, key: str) -> bytes:
        return self.added.get(key) or self._stored()[key]
