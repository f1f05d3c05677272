"""Resolves each `ref` and `source` to a node and a relation, across all the projects of a tree."""

import re
from collections import defaultdict
from functools import cached_property

from callisto_dagster.model.spelling import split_name
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.sandbox.messages import UNKNOWN_DATABASE, Name, ref_key, source_key

_BARE = re.compile(r"[^\W\d][\w$]*")
ProjectNodes = dict[DbtProject, list[DbtNode]]


class RefGraph:
    """Looks up one project's nodes by key. A key is a `ref` or `source` call, as `ref_key` spells it."""

    def __init__(self, project: DbtProject, resources: ProjectNodes) -> None:
        self.project = project
        self.nodes = resources[project]
        # The nodes that are enabled under the current variables and target.
        self.enabled = [node for node in self.nodes if not node.enabled_by]
        self._resources = resources

    def find(self, key: str) -> DbtNode | None:
        return self._by_key.get(key)

    def parsed_keys(self, node: DbtNode, *, hooks: bool = True) -> list[str]:
        """The keys that dbt's parser sees. Unlike `node.keys`, not those in comments or untaken branches."""
        if node.path.endswith(".py"):
            return []
        texts = [node.text, *(node.hooks if hooks else ())]
        replies = (self.project.parse(text, node.package.name, node.as_model()) for text in texts)
        return list(dict.fromkeys(key for reply in replies if not reply.failure for key in reply.keys))

    def is_gone(self, key: str) -> bool:
        """Whether the key is certainly undefined: no missing package or unreadable file could define it."""
        project = self.project
        if key in project.relations:
            return False
        if project.base and key in project.base.relations:
            return not project.may_have_gained_models
        kind, package, *_ = key.split(":")
        return self.is_complete and (kind == "source" or package in ("", *project.packages))

    @cached_property
    def is_complete(self) -> bool:
        return not (self.project.missing or self.project.has_problems)

    @cached_property
    def has_all_macros(self) -> bool:
        """False if a package that we lack may hold a test, a strategy or a materialization."""
        return self.is_complete and not self.project.scope.package_versions

    @cached_property
    def _by_key(self) -> dict[str, DbtNode]:
        found = _root_models(self._resources, without=self.project)
        for node in sorted(self.nodes, key=lambda node: not node.enabled_by):
            found.update(dict.fromkeys(keys_of(node, [None, node.package.name]), node))
        return found


def called(key: str) -> str:
    """What a `ref` or `source` names.

    >>> called("ref::orders:2"), called("source:raw:orders")
    ('orders v2', 'raw.orders')
    """
    kind, *parts = key.split(":")
    return ".".join(parts) if kind == "source" else parts[1] + (f" v{parts[-1]}" if parts[-1] else "")


def link(resources: ProjectNodes) -> None:
    """Sets each node's relation, and each project's tables of keys."""
    built = defaultdict(list)
    for project, nodes in resources.items():
        for node in nodes:
            if node.own_name and node.kind != "source":
                project.names[node.unique_id] = node.own_name
                node.relation = _production_name(project, node, node.own_name)
                built[str(node.own_name.identifier).lower()].append((project, node))
    shared = _root_models(resources)
    for project, nodes in resources.items():
        by_key = shared | {key: node for node in nodes for key in keys_of(node, [None, node.package.name])}
        for node in nodes:
            if node.kind == "source" and node.own_name:
                _link_source(project, node, built.get(str(node.own_name.identifier).lower(), []), by_key)
        project.relations = {key: node.relation for key, node in by_key.items() if node.relation}
        for node in (node for node in nodes if node.patterns):
            node.keys = list(dict.fromkeys([*node.keys, *_keys_like(project, node)]))
        project.conditional_keys = {key for key, node in by_key.items() if node.enabled_by}
        project.unresolved = {
            key for node in nodes if node.kind != "test" for key in node.keys if key not in by_key
        }
        project.keys = {node.unique_id: node.keys for node in nodes if not node.enabled_by}


def _keys_like(project: DbtProject, node: DbtNode) -> list[str]:
    """The keys of the tables that the node finds by a pattern for their names."""
    return [
        key
        for key, name in project.relations.items()
        if name != node.relation and any(project.scope.is_like(name, *one) for one in node.patterns)
    ]


def keys_of(node: DbtNode, packages: list[str | None]) -> list[str]:
    """Every key by which a template can refer to the node."""
    if node.kind == "source":
        return [source_key(*node.fqn[-2:])]
    versions = {node.version, None} if node.is_latest else {node.version}
    return [
        ref_key(node.name, package, version) for package in packages for version in versions if node.relation
    ]


def _production_name(project: DbtProject, node: DbtNode, own: Name) -> Name:
    """The catalog's name for the relation, except for any part of the name that the change edits."""
    options = project.options
    known = options.known_models.get(node.unique_id) or (
        node.kind != "snapshot" and options.known_files.get(node.file)
    )
    if not (known and known.target):
        return own
    before = project.base.names.get(node.unique_id, own) if project.base else own
    theirs = [("", False), ("", False), *split_name(known.target)][-3:]
    parts = [
        (text, quoted or not _BARE.fullmatch(text) or project.dialect == "bigquery")
        if now == then
        else (now, on)
        for (text, quoted), now, then, on in zip(theirs, _parts(own), _parts(before), own.quoted, strict=True)
    ]
    return Name(parts[0][0], parts[1][0], parts[2][0], (parts[0][1], parts[1][1], parts[2][1]))


def _parts(name: Name) -> list[str]:
    return [part or "" for part in (name.database, name.schema, name.identifier)]


def _link_source(
    project: DbtProject, source: DbtNode, twins: list[tuple[DbtProject, DbtNode]], by_key: dict[str, DbtNode]
) -> None:
    """Points a source at the model that builds its table, if the tree has one."""
    key = source_key(*source.fqn[-2:])
    assert source.own_name
    builders = [
        node
        for owner, node in twins
        if _may_build(owner, node, source.own_name) and not (owner is project and _reads(node, key, by_key))
    ]
    memo = f"{key}:{source.own_name.spelled(project.dialect)}"
    # The source keeps the table that it had at the base, even if that model has moved or gone.
    linked = project.base.built_sources.get(memo) if project.base else None
    if linked is None and len(builders) == 1:
        linked = builders[0].relation
    if linked:
        source.relation = project.built_sources[memo] = linked


def _may_build(project: DbtProject, node: DbtNode, source: Name) -> bool:
    assert node.own_name
    if node.materialization == "ephemeral":
        return False
    database, schema, _ = (part.lower() for part in _parts(source))
    own_database, own_schema, _ = (part.lower() for part in _parts(node.own_name))
    same_database = database == own_database or UNKNOWN_DATABASE in (database, own_database)
    if project.target.is_production:
        return same_database and schema == own_schema
    # Our target is a developer's or a guess: only the model's own config says where production puts it.
    custom = str(node.config.get("schema") or "").lower()
    if custom and (schema == custom or schema.endswith(f"_{custom}")):
        return same_database or not node.config.get("database")
    return same_database and schema == own_schema


def _reads(node: DbtNode, key: str, by_key: dict[str, DbtNode]) -> bool:
    return key in reachable(node.keys, lambda other: by_key[other].keys if other in by_key else ())


def _root_models(resources: ProjectNodes, without: DbtProject | None = None) -> dict[str, DbtNode]:
    """The models that `ref('other_project', 'model')` can reach, by key."""
    return {
        key: node
        for project, nodes in resources.items()
        for node in nodes
        if project is not without and node.package is project.root and node.kind == "model"
        for key in keys_of(node, [project.name])
    }
