"""Resolves each `ref` and `source` to a node and a relation, across all the projects of a tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, partial

from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dbt.project.node import DbtNode, handle_of
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.resources.links import may_build, production_name
from callisto_dagster.readers.dbt.resources.naming import last_word
from callisto_dagster.readers.dbt.resources.resources import Resources
from callisto_dagster.readers.dbt.search.candidates import NodeSearch
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.sandbox.messages import Name, fits, ref_key


class RefGraph:
    """Looks up one project's nodes, and configures only those that it must.

    A key is a `ref` or `source` call, as `ref_key` spells it. A node is in use if it is enabled, or if a
    variable can enable it and no other node takes its place.
    """

    def __init__(self, project: DbtProject, base: "RefGraph | None", estate: Sequence["RefGraph"]) -> None:
        """`estate` has the graph of each project of the tree, this one included."""
        self.project, self.base, self.estate = project, base, estate
        self.resources: Resources = Resources(project, base.resources if base else None)
        self.search = NodeSearch(self.resources)
        self.spelled = cache(lambda name: name.spelled(project.dialect))
        self.inputs = cache(self._inputs)
        self.builders = cache(self._builders)
        self.is_built = cache(self._is_built)
        self._is_in_use = cache(self._has_no_rival)
        self._resolved = cache(self._resolve)
        self._builder = cache(self._find_builder)
        self._by_table: dict[str, list[DbtNode]] = defaultdict(list)

    def in_use(self, nodes: Iterable[DbtNode]) -> list[DbtNode]:
        """Those in use among these nodes, in order and with their relations."""
        return [self._placed(node) for node in self.resources.configured(nodes) if self._is_in_use(node)]

    def named(self, handle: str) -> list[DbtNode]:
        return self.in_use(self.resources.named(handle))

    def find(self, key: str) -> DbtNode | None:
        graph, node = self._resolved(key)
        return node and graph._placed(node)

    def relation(self, key: str) -> Name | None:
        node = self.find(key)
        return node.relation if node else None

    def last_relation(self, key: str) -> Name | None:
        """A node that the change deletes keeps the base's name, so that its readers are still found."""
        return self.relation(key) or (self.base.relation(key) if self.base else None)

    def parents(self, keys: Iterable[str]) -> list[DbtNode]:
        """The project's own nodes for these keys. Their relations may not be known yet."""
        return [node for graph, node in map(self._resolved, keys) if node and graph is self]

    def readers(self, key: str) -> list[DbtNode]:
        """The nodes in use whose template has this very key."""
        candidates = self.resources.configured(self.search.readers(key))
        return self.in_use(node for node in candidates if key in node.keys)

    def readers_of(self, node: DbtNode, owner: "RefGraph") -> list[DbtNode]:
        """The nodes in use that name a node of any project, or that may find its table by a pattern."""
        is_foreign = owner.project.root.root != self.project.root.root
        if is_foreign and not (node.kind == "model" and node.package is owner.project.root):
            return []
        keys = keys_of(node, [node.package.name] if is_foreign else [None, node.package.name])
        found = self.resources.configured(self.search.readers(keys[0], is_foreign=is_foreign) if keys else ())
        is_like = partial(self.project.scope.is_like, node.relation) if node.relation else None
        listing = (one for one in self._listing_tables if is_like and any(is_like(*p) for p in one.patterns))
        return self.in_use([*listing, *(one for one in found if any(key in one.keys for key in keys))])

    def renaming_readers(self, table: str) -> list[DbtNode]:
        """The nodes in use that may read a table of this name in any schema, by taking a relation apart."""
        return self._renaming.get(table, [])

    @cached_property
    def _renaming(self) -> dict[str, list[DbtNode]]:
        nodes = self.in_use(self.search.renaming_inputs())
        names = ((self.last_relation(key), node) for node in nodes for key in node.keys)
        return grouped((table_of(name), node) for name, node in names if name)

    def _builders(self, identifier: str, schema: str) -> list[DbtNode]:
        """The nodes in use whose own table has this name, in this schema and maybe in others."""
        found = self.resources.configured(self.search.builders(identifier, schema))
        return self.in_use(node for node in found if node.identifier == identifier)

    def reported_as(self, table: str, schema: str) -> list[DbtNode]:
        """The nodes in use whose relation has this name. An empty schema stands for any."""
        found = [
            *self.builders(table, schema),
            *self._by_table.get(table, ()),
            *self.search.in_catalog_as(table),
        ]
        return [node for node in self.in_use(found) if is_called(node.relation, table, schema)]

    def rivals(self, node: DbtNode) -> list[DbtNode]:
        """The nodes that have the table of a node from either side of the change, in use or not."""
        if node.own_name is None or node.kind == "source":
            return []
        found = self.search.builders(node.identifier, last_word(node.own_name.schema))
        return [other for other in self.resources.configured(found) if other.own_name == node.own_name]

    def sources_built_by(self, node: DbtNode, owner: "RefGraph") -> list[DbtNode]:
        """The sources in use whose table a node of any project may build."""
        if node.own_name is None:
            return []
        schemas = {
            last_word(node.own_name.schema),
            last_word(str(node.config.get("schema") or node.own_name.schema)),
        }
        found = self.resources.configured(
            one for word in schemas for one in self.search.sources(node.identifier, word)
        )
        return self.in_use(
            one for one in found if one.own_name and may_build(owner.project, node, one.own_name)
        )

    def like(self, patterns: Iterable[tuple[str, str, str]]) -> Iterator[tuple[str, DbtNode]]:
        """The key and the node of each table that fits patterns for a schema, a table and the exceptions."""
        for schema, table, exclude in patterns:
            for graph in sorted(self.estate, key=lambda graph: graph is self):
                for node in graph.in_use(graph.search.tables(partial(fits, pattern=table))):
                    if node.relation and self.project.scope.is_like(node.relation, schema, table, exclude):
                        yield from (
                            (key, node)
                            for key in keys_of(node, [node.package.name])
                            if self.find(key) is node
                        )

    def parsed_keys(self, node: DbtNode, *, hooks: bool = True) -> list[str]:
        """The keys that dbt's parser sees. Unlike `node.keys`, not those in comments or untaken branches."""
        if node.path.endswith(".py"):
            return []
        texts = [node.text, *(node.hooks if hooks else ())]
        replies = (self.project.declarations(text, node.package.name, node.as_model()) for text in texts)
        return list(dict.fromkeys(key for reply in replies if not reply.failure for key in reply.keys))

    def is_gone(self, key: str) -> bool:
        """Whether the key is certainly undefined: no missing package or unreadable file could define it."""
        project = self.project
        if self.find(key):
            return False
        if self.base and self.base.find(key):
            return not project.may_have_gained_models
        kind, package, *_ = key.split(":")
        return (kind == "source" or package in ("", *project.packages)) and self.is_complete

    @cached_property
    def is_complete(self) -> bool:
        return not (self.project.missing or self.project.has_problems)

    @cached_property
    def has_all_macros(self) -> bool:
        """False if a package that we lack may hold a test, a strategy or a materialization."""
        return not self.project.scope.package_versions and self.is_complete

    @cached_property
    def graph_readers(self) -> set[str]:
        """The handles of the nodes that read dbt's `graph`, in their template or a hook."""
        symbols, search = self.project.symbols, self.search
        macros = frozenset(
            word for word in symbols.holders("graph") if symbols.usage(f"{{{{ {word} }}}}").reads_graph
        )
        found = self.resources.configured(
            [*search.using(macros), *search.using(frozenset({"graph"}), through_macros=False)]
        )
        return {
            n.handle for n in found if any(symbols.usage(text).reads_graph for text in (n.text, *n.hooks))
        }

    def _inputs(self, node: DbtNode) -> list[str]:
        """Its keys, and those of the tables that it finds by a pattern."""
        found = (key for key, other in self.like(node.patterns) if other.relation != node.relation)
        return list(dict.fromkeys([*node.keys, *found]))

    @cached_property
    def _listing_tables(self) -> list[DbtNode]:
        found = self.resources.configured(self.search.callers("relations_like"))
        return [node for node in found if node.patterns]

    def _resolve(self, key: str) -> tuple["RefGraph", DbtNode | None]:
        """An enabled node comes before one that a variable can enable, and the root's before a package's."""
        named = self.resources.configured(self.resources.named(handle_of(key)))
        own = [n for n in named if key in keys_of(n, [None, n.package.name]) and self._is_in_use(n)]
        if own:
            return self, max(own, key=lambda node: (not node.enabled_by, node.rank))
        for graph in reversed(self.estate):
            if graph is not self and key.startswith(f"ref:{graph.project.name}:"):
                for node in reversed(graph.named(handle_of(key))):
                    is_public = node.kind == "model" and node.package is graph.project.root
                    if is_public and key in keys_of(node, [graph.project.name]):
                        return graph, node
        return self, None

    def _is_built(self, node: DbtNode) -> bool:
        """A node that the change disables counts as deleted, unless one that was off already reads it."""
        if not node.enabled_by:
            return node.enabled
        return not all(map(self._was_enabled, reachable([node], self._conditional_readers)))

    def _was_enabled(self, node: DbtNode) -> bool:
        return any(other.enabled for other in self.resources.at_base(node))

    def _conditional_readers(self, node: DbtNode) -> Iterator[DbtNode]:
        for key in keys_of(node, [None])[:1]:
            for other in self.resources.configured(self.search.readers(key)):
                if other.enabled_by and node.handle in map(handle_of, other.keys):
                    yield other

    def _has_no_rival(self, node: DbtNode) -> bool:
        """Of the nodes that share a name or a table, an enabled one is in use, or else the first."""
        if not (node.enabled_by and self.is_built(node)):
            return self.is_built(node)
        namesakes = self.resources.configured(self.resources.named(node.handle))
        rivals = [*(other for other in namesakes if other.unique_id == node.unique_id), *self.rivals(node)]
        return not any(
            other.enabled or (other.rank < node.rank and self._is_in_use(other)) for other in rivals
        )

    def _placed(self, node: DbtNode) -> DbtNode:
        if node.relation is None and node.own_name:
            if node.kind == "source":
                node.relation = self._builder(node) or node.own_name
            else:
                node.relation = production_name(self.resources, node, node.own_name)
                self._by_table[table_of(node.relation)].append(node)
        return node

    def _find_builder(self, source: DbtNode) -> Name | None:
        """The relation of the one model that builds a source's table."""
        name = source.own_name
        assert name
        # The source keeps the table that it had at the base, even if that model has moved or gone.
        may_differ = self.resources.may_differ(source.handle)
        for earlier in self.base.named(source.handle) if self.base and may_differ else ():
            is_same = earlier.own_name and self.spelled(earlier.own_name) == self.spelled(name)
            if self.base and is_same and (linked := self.base._builder(earlier)):
                return linked
        builders = [
            node
            for graph in self.estate
            for node in graph.builders(source.identifier, last_word(name.schema))
            if may_build(graph.project, node, name)
            and not (graph is self and self._reads(node, source.handle))
        ]
        return builders[0].relation if len(builders) == 1 else None

    def _reads(self, node: DbtNode, key: str) -> bool:
        def keys_behind(other: str) -> list[str]:
            found = None if other.startswith("source:") else self._resolved(other)[1]
            return found.keys if found else []

        return key in reachable(node.keys, keys_behind)


def called(key: str) -> str:
    """What a `ref` or `source` names.

    >>> called("ref::orders:2"), called("source:raw:orders")
    ('orders v2', 'raw.orders')
    """
    kind, *parts = key.split(":")
    return ".".join(parts) if kind == "source" else parts[1] + (f" v{parts[-1]}" if parts[-1] else "")


def keys_of(node: DbtNode, packages: list[str | None]) -> list[str]:
    """Every key by which a template can refer to the node."""
    if node.kind == "source":
        return [node.handle]
    versions = dict.fromkeys([node.version, None] if node.is_latest else [node.version])
    return [
        ref_key(node.name, package, version) for package in packages for version in versions if node.own_name
    ]


def is_called(name: Name | None, table: str, schema: str) -> bool:
    """`schema` is the last word of one, or empty for any. Both are in lower case."""
    return (
        name is not None
        and table_of(name) == table
        and (not schema or last_word(name.schema) in ("", schema))
    )


def table_of(name: Name) -> str:
    return str(name.identifier).lower().strip('"`')
