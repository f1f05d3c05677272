"""Keeps what was worked out from a whole tree under a hash of that tree, so no change can plant it."""

from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.model.cache import cache_key
from callisto_dagster.model.code import ColumnsOf, ReadOptions, Rendering, TemplateBranch
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.templates.queries import TableShapes
from callisto_dagster.readers.part import Item
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.sql import Relation

Value = TypeVar("Value")

# How many renderings to keep for one node, each for other columns in the tables that it asks about.
_MOST_RENDERINGS = 4


class _KeptRendering(Struct, array_like=True):
    # Each table that the template asked about, in order, with a hash of the answer.
    asked: list[tuple[str, bytes]]
    rendering: Rendering


@dataclass(frozen=True)
class KeptResults:
    options: ReadOptions
    sandbox: Sandbox
    key: bytes

    @classmethod
    def of(cls, tree: Tree, options: ReadOptions, sandbox: Sandbox) -> "KeptResults":
        """What the catalog answers through the options' functions is for the caller to add."""
        packages = dict(options.packages.files) if options.packages else None
        plain = replace(options, cache=None, is_known_table=None, dialect_of_table=None, packages=packages)
        # A template can see the order of a mapping, which `cache_key` alone would ignore.
        key = cache_key("dbt tree", dict(tree.files), plain, repr(options.variables), sandbox.clock)
        return cls(options, sandbox, key)

    def depending_on(self, *inputs: object) -> "KeptResults":
        return changed(self, key=cache_key("dbt tree and more", self.key, inputs))

    def remember(self, query: object, type: type[Value], compute: Callable[[], Value]) -> Value:
        key = cache_key("dbt result", self.key, query)
        if (found := self.options.cache.get(key, type)) is None:
            self._keep(key, found := compute())
        return found

    def with_kept_rendering(self, item: Item, name: object) -> Item:
        """`name` tells the item's template from the others."""
        return changed(item, render=partial(self._render, item, name))

    def _render(self, item: Item, name: object, columns_of: ColumnsOf) -> Rendering:
        key, tables = cache_key("dbt rendering", self.key, name), TableShapes.of(columns_of)

        def force(branches: tuple[TemplateBranch, ...]) -> Rendering:
            usual = item.render(tables)
            return usual.force(branches) if usual.force else usual

        earlier = self.options.cache.get(key, list[_KeptRendering]) or []
        for one in earlier:
            if all(_shape_key(tables.relation(table)) == answer for table, answer in one.asked):
                return replace(one.rendering, force=force) if one.rendering.branches else one.rendering
        asked: dict[str, bytes] = {}

        def relation(table: str) -> Relation | None:
            asked[table] = _shape_key(found := tables.relation(table))
            return found

        rendering = item.render(TableShapes(relation))
        kept = _KeptRendering(list(asked.items()), replace(rendering, force=None))
        self._keep(key, [kept, *earlier][:_MOST_RENDERINGS])
        return rendering

    def _keep(self, key: bytes, value: object) -> None:
        """Any result may rest on a template that was stopped, which may not happen next time."""
        if not self.sandbox.has_stopped:
            self.options.cache.put(key, value)


def _shape_key(relation: Relation | None) -> bytes:
    """A hash of all that decides the names and types which a template gets, for a table or a query of it."""
    if relation is None:
        return b""
    columns = [(column.name, column.type, column.declared, column.fields) for column in relation.columns]
    unlisted = [replace(part, seed="", tags=()) for part in relation.unlisted]
    return cache_key("shape", relation.name, relation.gone, columns, unlisted, relation.definitions)
