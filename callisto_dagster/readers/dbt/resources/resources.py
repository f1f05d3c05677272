"""A project's models, snapshots, seeds, singular tests and sources. Each is configured when first needed."""

from collections.abc import Callable, Iterable

from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.resources.configure import configure, configure_source
from callisto_dagster.readers.dbt.resources.listing import Listing
from callisto_dagster.readers.dbt.resources.naming import RelationNaming
from callisto_dagster.readers.sandbox.messages import Failure, Name


class Resources:
    def __init__(self, project: DbtProject, base: "Resources | None") -> None:
        self.project, self._base = project, base
        self.listings = {
            name: Listing(project, package, place)
            for place, (name, package) in enumerate(project.packages.items())
        }
        self.naming = RelationNaming(project)
        # Once the selection is made, the handles outside it are known to be as they are at the base.
        self.may_differ: Callable[[str], bool] = lambda handle: True
        self._named: dict[str, list[DbtNode]] = {}
        self._configured: set[DbtNode] = set()

    def named(self, handle: str) -> list[DbtNode]:
        """They may not be configured yet."""
        if handle not in self._named:
            self._named[handle] = [node for one in self.listings.values() for node in one.named(handle)]
        return self._named[handle]

    def all(self, *, sources: bool = True) -> list[DbtNode]:
        """They may not be configured yet."""
        found = [node for one in self.listings.values() for node in one.with_names(lambda _: True)]
        return found + [
            node for one in self.listings.values() if sources for node in one.sources.fitting(lambda _: True)
        ]

    def configured(self, nodes: Iterable[DbtNode]) -> list[DbtNode]:
        """The nodes in dbt's order, each with its config, its refs and the name of its table."""
        ordered = sorted(set(nodes), key=lambda node: node.rank)
        for node in ordered:
            if node not in self._configured:
                self._configured.add(node)
                self._configure(node)
        return ordered

    def at_base(self, node: DbtNode) -> list[DbtNode]:
        """The base's nodes that have this one's id."""
        if not self.may_differ(node.handle):
            return [node]
        namesakes = self._base.configured(self._base.named(node.handle)) if self._base else []
        return [other for other in namesakes if other.unique_id == node.unique_id]

    def name_at_base(self, node: DbtNode) -> Name | None:
        named = [other for other in self.at_base(node) if other.own_name]
        return max(named, key=lambda other: other.enabled).own_name if named else None

    def _configure(self, node: DbtNode) -> None:
        if node.kind == "source":
            configure_source(self.project, node)
            return
        self.listings[node.package.name].read(node)
        configure(self.project, node)
        if node.kind == "test" or not (node.enabled or node.enabled_by):
            return
        name = self.naming.name(node)
        if isinstance(name, Failure):
            node.failure = node.failure or Failure(f"it cannot be named, since {name.reason}", name.remedy)
            name = self.name_at_base(node) or self.naming.named(node)
        node.own_name = name
