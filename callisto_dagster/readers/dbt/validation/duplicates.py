"""Finds what a dbt project defines twice: nodes, relations, YAML entries and macros."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.project.locations import is_enabled
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.settings.names import TABLE_SECTIONS
from callisto_dagster.readers.dbt.templates.blocks import blocks
from callisto_dagster.readers.dbt.validation.rules import Violation, violation_in
from callisto_dagster.readers.part import grouped, skim
from callisto_dagster.readers.yaml_file import Entry

_RENAME = "Rename or remove one of them."
_NAMING = ("database", "schema", "target_database", "target_schema")
_DEFINING = ("groups", "exposures", "unit_tests", "semantic_models", "saved_queries")

T = TypeVar("T")


def duplicates(selection: NodeSelection) -> Iterator[Violation]:
    project = selection.graph.project
    yield from _of_nodes(selection)
    for package in project.packages.values():
        yield from _of_entries(selection, package)
        yield from _of_macros(project, package)


def _repeated(found: Iterable[tuple[Hashable, T]]) -> Iterator[list[T]]:
    return (group for group in grouped(found).values() if len(group) > 1)


def _of_nodes(selection: NodeSelection) -> Iterator[Violation]:
    # Folders that overlap list a file twice.
    nodes = list({(node.unique_id, node.file, node.line): node for node in selection.enabled}.values())
    for group in _repeated((node.unique_id, node) for node in nodes):
        files = " and ".join(sorted({node.file for node in group}))
        for node in group:
            yield _violation(node, f"two {node.kind}s are named `{node.name}`, in {files}")
    stored = [n for n in nodes if n.own_name and n.kind != "source" and not n.failure]
    for group in _repeated((_relation(selection.graph.project, node), node) for node in stored):
        for node in group:
            if other := next((other for other in group if other.unique_id != node.unique_id), None):
                yield _violation(node, f"it builds the same table as {other.file}")


def _relation(project: DbtProject, node: DbtNode) -> Hashable:
    """What identifies a node's table. Outside production, one schema may hold what production separates."""
    if project.target.is_production:
        return node.own_name
    return (
        node.own_name,
        repr([node.config.get(key) for key in _NAMING]),
        node.config.get("alias") or node.name,
    )


def _violation(node: DbtNode, reason: str) -> Violation:
    why = Unreadable(node.file, reason, _RENAME, node.line)
    return Violation(node.name, why, None if node.kind == "source" else node)


def _of_entries(selection: NodeSelection, package: Package) -> Iterator[Violation]:
    """dbt ignores the entries of resources that it does not build."""
    project = selection.graph.project
    built = {(f"{node.kind}s", node.name): None for node in selection.enabled if node.package is package}
    for section, name in built:
        if section in TABLE_SECTIONS:
            yield from _of_namesakes(package, section, package.entries_named(section, name))
    for section in ("macros", *_DEFINING):
        named = (
            ((str(found["name"]), section == "unit_tests" and str(found.get("model"))), (path, found))
            for path, _, found in package.properties(section)
        )
        for namesakes in _repeated(named):
            if section == "macros":
                counted = [one for one in namesakes if str(one[1]["name"]) in package.macros]
            else:
                counted = [one for one in namesakes if is_enabled(project, package, section, *one)]
            yield from _of_namesakes(package, section, counted)


def _of_namesakes(package: Package, section: str, group: list[tuple[str, Entry]]) -> Iterator[Violation]:
    if group[1:]:
        files = " and ".join(sorted({package.label + path for path, _ in group}))
        reason = f"`{group[0][1]['name']}` has two entries under `{section}`, in {files}"
        yield violation_in(package, *group[-1], reason, _RENAME)


def _of_macros(project: DbtProject, package: Package) -> Iterator[Violation]:
    defined = [
        (name, path)
        for path, macros in package.macros_by_file.items()
        for name in macros
        if not name.startswith("materialization__")
    ]
    # Finding duplicates within a file means parsing it again, so only changed files are searched.
    if before := project.base and project.base.packages.get(package.name):
        for path in package.macro_files:
            if package.tree.files[path] != before.tree.files.get(path):
                new = _twice_in(package.tree, path) - _twice_in(before.tree, path)
                defined += [(name, path) for name in sorted(new)]
    for group in _repeated((name, (name, package.label + path)) for name, path in defined):
        name, file = group[-1]
        files = " and ".join(sorted({path for _, path in group}))
        yield Violation(name, Unreadable(file, f"two macros are named `{name}`, in {files}", _RENAME))


def _twice_in(tree: Tree, path: str) -> set[str]:
    with suppress(ValueError):
        found = blocks(skim(tree, path) if path in tree.files else "")
        names = [
            b.name if b.kind == "macro" else f"test_{b.name}" for b in found if b.kind in ("macro", "test")
        ]
        return {name for name in names if names.count(name) > 1}
    return set()
