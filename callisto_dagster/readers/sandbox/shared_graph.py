"""dbt's `graph`. Decoding it costs more than most renderings, so templates share it until one edits it."""

from functools import lru_cache
from typing import Any

import msgspec

from callisto_dagster.readers.sandbox.messages import GraphSearch


class _Decoded:
    def __init__(self, encoded: bytes) -> None:
        self.graph = msgspec.msgpack.decode(encoded) if encoded else {}
        self.parts = _ids_in(self.graph)  # of its lists and mappings
        self.searches: dict[GraphSearch, tuple[Any, str]] = {}


# A review goes back and forth between its two sides.
_decoded = lru_cache(maxsize=4)(_Decoded)


class SharedGraph:
    def __init__(self) -> None:
        self._parts: set[int] = set()
        self.is_edited = False

    def decoded(self, encoded: bytes) -> Any:
        self._parts = _decoded(encoded).parts
        return _decoded(encoded).graph

    def searches(self, encoded: bytes) -> dict[GraphSearch, tuple[Any, str]]:
        """What each search of this graph has found, and a hash of that."""
        self.decoded(encoded)
        return _decoded(encoded).searches

    def holds(self, part: object) -> bool:
        return id(part) in self._parts

    def undo_edits(self) -> None:
        """To be called between templates, so that no reply depends on which others came before."""
        if self.is_edited:
            _decoded.cache_clear()
        self._parts, self.is_edited = set(), False


def _ids_in(graph: object) -> set[int]:
    parts: list[Any] = [graph]
    for part in parts:
        items = part.values() if type(part) is dict else part
        parts += [item for item in items if type(item) in (dict, list)]
    return set(map(id, parts))


GRAPH = SharedGraph()
