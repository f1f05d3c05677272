"""Decodes facets into typed records, each only when it is asked for. Malformed input never raises."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct
from xxhash import xxh3_128_hexdigest

Content = TypeVar("Content")
# Undecoded facets by name.
Facets = dict[str, Raw]
Text = Annotated[str, Meta(min_length=1)]
# Producers send counts as numbers or as text, and -1 for unknown.
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Record(Struct, frozen=True, rename="camel", gc=False):
    """One malformed field makes all of it absent, since part of a schema or of a lineage would mislead."""


class LenientRecord(Record, frozen=True):
    """A record of separate facts, each with a default. A malformed field costs only that field."""


class _Header(LenientRecord, frozen=True, rename="_{}".format):
    producer: str = ""
    deleted: bool = False


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(
    lambda kind: msgspec.json.Decoder(kind, strict=False)
)
# Searching is quicker than decoding, and hardly any facet has the key.
_DELETED = re.compile(b'_deleted"').search
_split = msgspec.json.Decoder(Facets).decode
_fields: Callable[[Any], tuple[msgspec.structs.FieldInfo, ...]] = cache(msgspec.structs.fields)


def decode(data: str | bytes | Raw, kind: type[Content], *path: str) -> Content | None:
    """The value under these keys of a JSON text; None if it is absent or malformed."""
    for key in path:
        data = split(data).get(key, b"")
    try:
        content: Content = _decoder(kind).decode(data)
        return content
    except (msgspec.DecodeError, RecursionError):
        if LenientRecord not in getattr(kind, "__mro__", ()):
            return None
    parts = split(data)
    values = {
        one.name: decode(parts[one.encode_name], one.type)
        for one in _fields(kind)
        if one.encode_name in parts
    }
    return kind(**{name: value for name, value in values.items() if value is not None})


def split(data: str | bytes | Raw | None) -> Facets:
    """A JSON object's values by key, undecoded."""
    try:
        return _split(data or b"{}")
    except (msgspec.DecodeError, RecursionError):
        return {}


class Facet(Generic[Content]):
    """A facet's name and type. With a `path`, it stands for the value under those keys of the facet."""

    def __init__(self, name: str, kind: type[Content], *path: str) -> None:
        self.name, self._kind, self._path = name, kind, path

    def of(self, facets: Mapping[str, Raw]) -> Content | None:
        """None if the facet is absent, deleted or malformed."""
        return self._decoded(facets[self.name]) if self.name in facets else None

    def or_empty(self, facets: Mapping[str, Raw]) -> Content:
        return self.of(facets) or self._kind()

    def pop(self, facets: Facets) -> Content:
        return (self._decoded(facets.pop(self.name)) if self.name in facets else None) or self._kind()

    def _decoded(self, text: Raw) -> Content | None:
        if _DELETED(text) and self.deleted({self.name: text}):
            return None
        return decode(text, self._kind, *self._path)

    def deleted(self, facets: Mapping[str, Raw]) -> bool:
        return bool(_DELETED(facets.get(self.name, b""))) and self._header(facets).deleted

    def producer(self, facets: Mapping[str, Raw]) -> str:
        return self._header(facets).producer

    def digest(self, facets: Mapping[str, Raw]) -> str:
        return xxh3_128_hexdigest(memoryview(facets[self.name])) if self.name in facets else ""

    def _header(self, facets: Mapping[str, Raw]) -> _Header:
        return decode(facets.get(self.name, b"{}"), _Header) or _Header()


class FacetSets:
    """The stored sets of facets by id. An id that is None or unknown gives an empty set."""

    def __init__(self, texts: Mapping[str, bytes]) -> None:
        self._split = cache(lambda facets_id: split(texts.get(facets_id)))

    def __getitem__(self, facets_id: str | None) -> Facets:
        return self._split(facets_id)
