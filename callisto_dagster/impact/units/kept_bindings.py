"""Keeps the binding of a bare SELECT by its text and its inputs, so that a later review need not parse it."""

from collections.abc import Callable

from msgspec.structs import replace

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.sql import Bound, Relation

Lookup = Callable[[str], Relation]


class KeptBinding:
    def __init__(self, cache: Cache, *query: object) -> None:
        """`query` is the SQL, with all but the tables that its binding depends on."""
        self._cache, self._key = cache, cache_key("names in a query", *query)

    def find(self, lookup: Lookup) -> Bound | None:
        """It looks up the same names as binding would."""
        names = self._cache.get(self._key, list[tuple[str, bytes]])
        if names is None:
            return None
        inputs = {}
        for name, body in names:
            inputs[name] = lookup(name)
            if _body_key(inputs[name]) != body:  # so the names after it may be others
                return None
        bound = self._cache.get(self._with(inputs), Bound)
        return bound and _copy(bound)

    def bind(self, bind: Callable[[Lookup], Bound], lookup: Lookup) -> Bound:
        asked: dict[str, Relation] = {}
        bound = bind(lambda name: asked.setdefault(name, lookup(name)))
        if not any(note.kind == "limit" for note in bound.notes):  # which may not be reached next time
            self._cache.put(self._key, [(name, _body_key(relation)) for name, relation in asked.items()])
            self._cache.put(self._with(asked), _copy(bound))
        return bound

    def _with(self, inputs: dict[str, Relation]) -> bytes:
        return cache_key("binding", self._key, inputs)


def _body_key(relation: Relation) -> bytes:
    """Empty for a table. A function's body names more tables."""
    return cache_key("body", relation.definitions) if relation.definitions else b""


def _copy(bound: Bound) -> Bound:
    """Callers add to the errors."""
    return replace(bound, errors=list(bound.errors))
