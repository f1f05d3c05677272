"""What the `ref` and `source` calls of one project lead to, as dbt sees it when it parses."""

from functools import cached_property

from callisto_dagster.readers.dbt.project.link import Outlines, keys_of
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject


class RefGraph:
    def __init__(self, project: DbtProject, outlines: Outlines) -> None:
        self.project = project
        self.nodes = outlines[project]
        # Those that are enabled as the project stands.
        self.enabled = [node for node in self.nodes if not node.switch]
        self._outlines = outlines

    def find(self, key: str) -> DbtNode | None:
        return self._by_key.get(key)

    def parsed_keys(self, node: DbtNode, *, hooks: bool = True) -> list[str]:
        """Unlike `Node.keys`, this leaves out calls in plain comments and in branches that are not taken."""
        if node.path.endswith(".py"):
            return []
        texts = [node.text, *(node.hooks if hooks else ())]
        replies = (self.project.parse(text, node.package.name, node.as_model()) for text in texts)
        return list(dict.fromkeys(key for reply in replies if not reply.failure for key in reply.keys))

    def is_gone(self, key: str) -> bool:
        """Whether nothing answers the key, not even a package or a file that we cannot read."""
        project = self.project
        if key in project.relations:
            return False
        if project.earlier and key in project.earlier.relations:
            return not project.may_have_gained_models
        kind, package, *_ = key.split(":")
        return self.is_whole and (kind == "source" or package in ("", *project.packages))

    @cached_property
    def is_whole(self) -> bool:
        project = self.project
        return not project.lacking and not any(package.problems for package in project.packages.values())

    @cached_property
    def has_all_macros(self) -> bool:
        """False if a package that we lack may hold a test, a strategy or a materialization."""
        return self.is_whole and not self.project.scope.package_versions

    @cached_property
    def _by_key(self) -> dict[str, DbtNode]:
        found = {
            key: node
            for project, nodes in self._outlines.items()
            for node in nodes
            if project is not self.project and node.package is project.root and node.kind == "model"
            for key in keys_of(node, [project.name])
        }
        for node in sorted(self.nodes, key=lambda node: not node.switch):
            found.update(dict.fromkeys(keys_of(node, [None, node.package.name]), node))
        return found


def called(key: str) -> str:
    """What a `ref` or `source` names.

    >>> called("ref::orders:2"), called("source:raw:orders")
    ('orders v2', 'raw.orders')
    """
    kind, *parts = key.split(":")
    return ".".join(parts) if kind == "source" else parts[1] + (f" v{parts[-1]}" if parts[-1] else "")
