"""Makes the items of the dbt nodes outside the selection, as a review comes to ask for them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

from callisto_dagster.model.code import Definition, ReadOptions, Unreadable
from callisto_dagster.model.objects import object_kind, plain_name
from callisto_dagster.readers.dbt.items import ItemMaker
from callisto_dagster.readers.dbt.project.graph import is_called, table_of
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.resources.naming import last_word
from callisto_dagster.readers.dbt.search.outline import READS_WILDCARD
from callisto_dagster.readers.part import WORD, Item, UnlistedItems
from callisto_dagster.readers.sql_text import dotted_names

_Found = tuple[ItemMaker, DbtNode]


class UnlistedNodes(UnlistedItems):
    """It searches the head's projects, and serves both sides."""

    def __init__(self, makers: Sequence[ItemMaker], options: ReadOptions) -> None:
        self._makers, self._options = makers, options
        self._items: dict[str, Item] = {}
        self._builders = cache(self._find_builders)
        self._sources = cache(self._find_sources)
        self._readers = cache(self._find_readers)
        self._words = cache(lambda maker, node: set(WORD.findall(maker.sql_names(node).lower())))

    def item(self, id: str) -> Item | None:
        return self._items.get(id)

    def builders(self, table: str, schema: str) -> Iterable[Definition]:
        return self._defined(self._builders(table, self._to_search(table, schema)))

    def sources(self, table: str, schema: str) -> Iterable[Definition]:
        """Of the projects that share a file of sources, one stands for all."""
        found = reversed(self._sources(table, self._to_search(table, schema)))
        unlisted = ((maker, node) for maker, node in found if not maker.selection.has(node.handle))
        distinct = {(node.file, node.handle, node.relation): (maker, node) for maker, node in unlisted}
        return self._defined(reversed(distinct.values()))

    def readers(self, table: str, schema: str) -> Iterable[Definition]:
        return self._readers(table, self._to_search(table, schema))

    def tables(self, start: str) -> Iterable[Definition]:
        for maker in self._makers:
            graph = maker.selection.graph
            found = graph.search.tables(lambda name: name.startswith(start))
            named = (
                node
                for node in graph.in_use(found)
                if node.relation and table_of(node.relation).startswith(start)
            )
            yield from self._defined((maker, node) for node in named)

    def wildcard_readers(self) -> Iterable[Item]:
        for maker in self._makers:
            graph = maker.selection.graph
            for node in graph.in_use(graph.search.holding([READS_WILDCARD])):
                for definition in self._defined([(maker, node)]):
                    yield Item(definition, maker.item(node).render, dotted_names(node.text))

    def has_unique_id(self, unique_id: str) -> bool:
        selections = (maker.selection for maker in self._makers)
        return any(
            not one.has(node.handle)
            for one in selections
            for node in one.graph.in_use(one.graph.search.with_unique_id(unique_id))
        )

    def has_package(self, name: str) -> bool:
        selections = (maker.selection for maker in self._makers)
        return any(name in one.graph.project.packages for one in selections if not one.is_whole)

    def leaves_out(self, path: str) -> bool:
        built: list[bool] = []
        for selection in (maker.selection for maker in self._makers):
            graph = selection.graph
            nodes = (node for one in graph.resources.listings.values() for node in one.in_files([path]))
            built += (
                selection.has(node.handle) or graph.is_built(node)
                for node in graph.resources.configured(nodes)
            )
        return bool(built) and not any(built)

    def problems(self, words: Collection[str]) -> Iterable[Unreadable]:
        for maker in self._makers:
            for package in maker.selection.graph.project.packages.values():
                if not package.label:
                    yield from package.problems_in(package.yaml_files.holding_any(words))

    def _to_search(self, table: str, schema: str) -> str:
        """The catalog may know a model's table in another schema than our profile gives it."""
        is_known = self._options.is_known_table(table)
        return "" if is_known or not WORD.fullmatch(table) else schema

    def _defined(self, found: Iterable[_Found]) -> Iterator[Definition]:
        return self._kept(maker.item(node) for maker, node in found if not maker.selection.has(node.handle))

    def _kept(self, items: Iterable[Item]) -> Iterator[Definition]:
        for item in items:
            self._items[item.definition.id] = item
            yield item.definition

    def _find_builders(self, table: str, schema: str) -> list[_Found]:
        if object_kind(table):
            return []
        return [
            (maker, node)
            for maker in self._makers
            for node in maker.selection.graph.reported_as(table, schema)
        ]

    def _find_sources(self, table: str, schema: str) -> list[_Found]:
        """A source has the relation of the model that builds its table, and that may be in another schema."""
        found: list[_Found] = []
        for maker in self._makers:
            graph = maker.selection.graph
            declared = graph.resources.configured(graph.search.sources(table, schema))
            nodes = [node for node in declared if is_called(node.own_name, table, schema)]
            nodes += maker.selection.sources.get(table, ())  # The model may be gone, or have moved.
            for owner, builder in self._builders(table, schema):
                nodes += graph.sources_built_by(builder, owner.selection.graph)
            found += (
                (maker, node) for node in graph.in_use(nodes) if is_called(node.relation, table, schema)
            )
        return found

    def _find_readers(self, table: str, schema: str) -> list[Definition]:
        found: list[Definition] = []
        for owner, node in (*self._builders(table, schema), *self._sources(table, schema)):
            for maker in self._makers:
                readers = maker.selection.graph.readers_of(node, owner.selection.graph)
                found += self._defined((maker, reader) for reader in readers)
                found += self._kept(self._checks_of(node, owner, maker))
        for maker in self._makers:
            nodes = (*self._mentioning(maker, table, schema), *maker.selection.graph.renaming_readers(table))
            found += self._defined((maker, node) for node in nodes)
        return list({definition.id: definition for definition in found}.values())

    def _checks_of(self, node: DbtNode, owner: ItemMaker, maker: ItemMaker) -> list[Item]:
        """The checks of one project that read a node of any."""
        selection, graph = maker.selection, maker.selection.graph
        subjects = [
            other for handle in graph.search.described_with(node.handle) for other in graph.named(handle)
        ]
        subjects += [node] if maker is owner else []
        checks = (
            item
            for one in dict.fromkeys(subjects)
            if not selection.has(one.handle)
            for item in maker.checks(one)
        )
        target = graph.spelled(node.relation)
        return [item for item in checks if target in item.definition.depends_on]

    def _mentioning(self, maker: ItemMaker, table: str, schema: str) -> list[DbtNode]:
        graph, word = maker.selection.graph, last_word(plain_name(table))
        found = graph.search.mentioning(word, schema)
        if object_kind(table):  # A hook in YAML may use it.
            found += graph.search.using(frozenset({word}), through_macros=False)
        nodes = (node for node in graph.resources.configured(found) if node.kind not in ("source", "seed"))
        return graph.in_use(node for node in nodes if word in self._words(maker, node))
