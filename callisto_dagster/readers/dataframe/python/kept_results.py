"""Keeps the result of an evaluation under all that it asked about the tree.

What an evaluation will ask is known only once it has run. So the cache also holds, for each starting point,
the lists of questions that were asked lately. The result is kept under one such list and its answers.
"""

from typing import Generic, TypeVar

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.readers.dataframe.python.sources import PythonSources, SourceQuery

Result = TypeVar("Result")

_MOST_LISTS = 4


class KeptResult(Generic[Result]):
    """Call `find`; if that gives nothing, evaluate, and call `keep`."""

    def __init__(self, cache: Cache, sources: PythonSources, start: bytes, type: type[Result]) -> None:
        """`start` is a key of all that the result depends on, apart from what `sources` tells."""
        self._cache, self._sources, self._start, self._type = cache, sources, start, type
        self._earlier = cache.get(start, list[list[SourceQuery]]) or []

    def find(self) -> Result | None:
        results = (self._cache.get(self._key(queries), self._type) for queries in self._earlier)
        found = next(filter(None, results), None)
        self._sources.asked.clear()
        return found

    def keep(self, result: Result, *texts: str) -> None:
        """`texts` are those that it may hold pieces of, as for `Cache.put`."""
        queries = sorted(self._sources.asked)
        self._cache.put(self._key(queries), result, *texts)
        if queries not in self._earlier:
            self._cache.put(self._start, [queries, *self._earlier][:_MOST_LISTS])

    def _key(self, queries: list[SourceQuery]) -> bytes:
        return cache_key("evaluated", self._start, queries, list(map(self._sources.answer, queries)))
