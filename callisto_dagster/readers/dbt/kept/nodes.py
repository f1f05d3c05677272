"""Keeps the searches for unlisted nodes, so that a later review configures none of those nodes."""

from collections.abc import Callable, Collection, Container, Iterable
from functools import cache, partial

from msgspec import Struct

from callisto_dagster.model.code import (
    ColumnsOf,
    Definition,
    Rendering,
    Unreadable,
)
from callisto_dagster.readers.dbt.kept.results import KeptResults
from callisto_dagster.readers.dbt.unlisted import UnlistedNodes
from callisto_dagster.readers.part import Item, UnlistedItems


class _FoundItem(Struct, array_like=True):
    definition: Definition
    text: str = ""


class KeptNodes(UnlistedItems):
    def __init__(
        self, searched: UnlistedNodes, results: KeptResults, head: UnlistedNodes, listed: Container[str] = ()
    ) -> None:
        """Of what `searched` finds, the `listed` ids are left out."""
        self._searched, self._results, self._head, self._listed = searched, results, head, listed
        self._items: dict[str, Item] = {}
        self._named = cache(self._find_named)

    def item(self, id: str) -> Item | None:
        return self._items.get(id)

    def builders(self, table: str, schema: str) -> Iterable[Definition]:
        return self._named(UnlistedNodes.builders, table, schema)

    def sources(self, table: str, schema: str) -> Iterable[Definition]:
        return self._named(UnlistedNodes.sources, table, schema)

    def readers(self, table: str, schema: str) -> Iterable[Definition]:
        return self._named(UnlistedNodes.readers, table, schema)

    def tables(self, start: str) -> Iterable[Definition]:
        return self._defined(("tables", start), lambda: map(_FoundItem, self._searched.tables(start)))

    def wildcard_readers(self) -> Iterable[Item]:
        def search() -> Iterable[_FoundItem]:
            return (_FoundItem(item.definition, item.text) for item in self._searched.wildcard_readers())

        found = self._found(("wildcard readers",), search)
        return [Item(one.definition, self._items[one.definition.id].render, one.text) for one in found]

    def has_unique_id(self, unique_id: str) -> bool:
        return self._head.has_unique_id(unique_id)

    def has_package(self, name: str) -> bool:
        return self._head.has_package(name)

    def leaves_out(self, path: str) -> bool:
        return self._head.leaves_out(path)

    def problems(self, words: Collection[str]) -> Iterable[Unreadable]:
        query = ("problems", set(words))
        return self._results.remember(query, list[Unreadable], lambda: list(self._searched.problems(words)))

    def _find_named(
        self, search: Callable[[UnlistedNodes, str, str], Iterable[Definition]], table: str, schema: str
    ) -> list[Definition]:
        query = (search.__name__, table, schema, self._results.options.is_known_table(table))
        return self._defined(query, lambda: map(_FoundItem, search(self._searched, table, schema)))

    def _defined(self, query: object, search: Callable[[], Iterable[_FoundItem]]) -> list[Definition]:
        return [self._items[one.definition.id].definition for one in self._found(query, search)]

    def _found(self, query: object, search: Callable[[], Iterable[_FoundItem]]) -> list[_FoundItem]:
        run = cache(lambda: list(search()))
        every = self._results.remember(query, list[_FoundItem], run)
        found = [one for one in every if one.definition.id not in self._listed]
        for one in found:
            if (id := one.definition.id) not in self._items:
                item = Item(one.definition, partial(self._render, one.definition, run))
                self._items[id] = self._results.with_kept_rendering(item, id)
        return found

    def _render(
        self, definition: Definition, search: Callable[[], object], columns_of: ColumnsOf
    ) -> Rendering:
        search()  # The search that has found the node may have come from the cache.
        if item := self._searched.item(definition.id):
            return item.render(columns_of)
        reason = "it could not be configured this time"  # A template was stopped, or a file is missing.
        return Rendering(unreadable=Unreadable(definition.file, reason, "Run the review again."))
