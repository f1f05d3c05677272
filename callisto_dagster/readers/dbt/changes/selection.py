"""The nodes of one project, on one side, that are defined before the change is followed."""

from collections.abc import Collection
from functools import cached_property

from callisto_dagster.readers.dbt.project.cycles import cycles
from callisto_dagster.readers.dbt.project.graph import RefGraph, table_of
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.part import grouped


class NodeSelection:
    def __init__(
        self, graph: RefGraph, handles: Collection[str] | None = None, rewired: Collection[str] = ()
    ) -> None:
        """With no `handles`, it has every node. `rewired` are those that may have closed a cycle."""
        self.graph, self._handles, self._rewired = graph, handles, rewired
        self.is_whole = handles is None
        resources = graph.resources
        resources.may_differ = self.has
        named = (
            resources.all() if handles is None else (node for one in handles for node in resources.named(one))
        )
        self._found = resources.configured(named)
        self.nodes = graph.in_use(self._found)
        # Those that are enabled under the current variables and target.
        self.enabled = [node for node in self.nodes if not node.enabled_by]

    def has(self, handle: str) -> bool:
        return self._handles is None or handle in self._handles

    def cycles(self) -> list[list[DbtNode]]:
        return list(cycles(self.graph, (n for n in self.nodes if self.is_whole or n.handle in self._rewired)))

    @cached_property
    def sources(self) -> dict[str, list[DbtNode]]:
        """By the name of their relation, without its schema."""
        return grouped(
            (table_of(one.relation), one) for one in self.nodes if one.kind == "source" and one.relation
        )

    @cached_property
    def disabled(self) -> set[str]:
        """The files of the nodes that nothing can enable."""
        return {node.file for node in self._found if not (node.enabled or node.enabled_by)}

    @cached_property
    def alternatives(self) -> dict[str, str]:
        """By file, the templates that other variables or another target put in the place of a node's."""
        in_use = set(self.nodes)
        return {n.file: n.text for n in self._found if n not in in_use and self.graph.is_built(n)}

    @property
    def files(self) -> set[str]:
        """The files of the nodes in use. Any file outside the selection is taken to be one."""
        listings = self.graph.resources.listings.values()
        every = {one.package.label + path for one in listings for path in one.paths}
        return every - {node.file for node in self._found} | {node.file for node in self.nodes}
