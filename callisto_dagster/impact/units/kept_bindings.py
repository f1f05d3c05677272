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
        names = self._cache.get(self._key, list[str])
        bound = None if names is None else self._cache.get(self._with([*map(lookup, names)]), Bound)
        return bound and _copy(bound)

    def bind(self, bind: Callable[[Lookup], Bound], lookup: Lookup) -> Bound:
        asked: dict[str, Relation] = {}
        bound = bind(lambda name: asked.setdefault(name, lookup(name)))
        # A function's body names more tables, and a limit may not be reached next time.
        calls_functions = any(relation.definitions for relation in asked.values())
        if not (calls_functions or any(note.kind == "limit" for note in bound.notes)):
            self._cache.put(self._key, list(asked))
            self._cache.put(self._with(list(asked.values())), _copy(bound))
        return bound

    def _with(self, inputs: list[Relation]) -> bytes:
        return cache_key("binding", self._key, inputs)


def _copy(bound: Bound) -> Bound:
    """Callers add to the errors."""
    return replace(bound, errors=list(bound.errors))
