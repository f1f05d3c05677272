"""Results kept from one refresh for the next, each under a hash of everything that it depends on."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.tables.catalog import CacheRow

Value = TypeVar("Value")

# Earlier releases store the same contents compressed, under the bare hash, and would misread ours there.
_ENCODING = "msgpack:"

_decoder: Callable[[Any], msgspec.msgpack.Decoder[Any]] = cache(msgspec.msgpack.Decoder)
_encode = msgspec.msgpack.Encoder().encode


class LineageCache:
    """`used` holds what this refresh asked for or added, which is all that the next one needs."""

    def __init__(self, stored: Callable[[], Mapping[str, bytes]]) -> None:
        """`stored` reads the keys and values of the cache's table."""
        self._stored = cache(stored)
        self.added: dict[str, bytes] = {}
        self.used: set[str] = set()

    def get(self, key: str, kind: type[Value]) -> Value | None:
        return self.load(key, kind) if key in self.added or _ENCODING + key in self._stored() else None

    def load(self, key: str, kind: type[Value]) -> Value:
        self.used.add(key)
        return cast(Value, _decoder(kind).decode(self._value(key)))

    def put(self, key: str, value: object) -> None:
        self.used.add(key)
        self.added[key] = _encode(value)

    def keep(self, value: object) -> str:
        """Stores a value under a hash of itself."""
        key = packed_digest(value)
        self.put(key, value)
        return key

    def is_as_stored(self, key: str) -> bool:
        return key not in self.added or self.added[key] == self._stored().get(_ENCODING + key)

    def _value(self, key: str) -> bytes:
        return self.added.get(key) or self._stored()[_ENCODING + key]

    def rows(self, keys: Iterable[str]) -> list[CacheRow]:
        return [CacheRow(_ENCODING + key, self._value(key)) for key in sorted(keys)]

    def unused(self, stored_keys: Iterable[str]) -> list[str]:
        """Those keys of the table's rows that this refresh has no use for."""
        return sorted(set(stored_keys).difference(_ENCODING + key for key in self.used))
