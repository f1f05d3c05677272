"""dbt's `graph`. Decoding it costs more than most renderings, so templates share it until one edits it."""

from typing import Any

import msgspec


class SharedGraph:
    def __init__(self) -> None:
        self._encoded: bytes | None = None
        self._graph: Any = None
        self._parts: set[int] = set()  # the ids of its lists and mappings
        self._is_edited = False

    def decoded(self, encoded: bytes) -> Any:
        if encoded != self._encoded:
            self._encoded, self._graph = encoded, msgspec.msgpack.decode(encoded) if encoded else {}
            self._parts = _ids_in(self._graph)
        return self._graph

    def holds(self, part: object) -> bool:
        return id(part) in self._parts

    def note_edit(self) -> None:
        self._is_edited = True

    def undo_edits(self) -> None:
        """To be called between templates, so that no reply depends on which others came before."""
        if self._is_edited:
            self._encoded, self._is_edited = None, False


def _ids_in(graph: object) -> set[int]:
    parts: list[Any] = [graph]
    for part in parts:
        items = part.values() if isinstance(part, dict) else part
        parts += [item for item in items if isinstance(item, dict | list)]
    return set(map(id, parts))


GRAPH = SharedGraph()
