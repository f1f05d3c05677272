"""Finds what dbt refuses in YAML that parses: entries of the wrong shape, bad descriptions, `docs` blocks."""

import re
from collections.abc import Collection, Iterator

from callisto_dagster.model.code import Unreadable
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject, is_template
from callisto_dagster.readers.dbt.settings.names import KNOWN_ENTRY_KEYS, TABLE_SECTIONS
from callisto_dagster.readers.dbt.validation.rules import Violation
from callisto_dagster.readers.yaml_file import Entry, entries, listed

_EXPOSURE_TYPES = ("dashboard", "notebook", "analysis", "ml", "application")

_Fault = tuple[Entry, str]  # the mapping that holds it, and the reason
_CALL = re.compile(r"""\{\{-?\s*doc\(\s*["'](\w+)["']\s*\)\s*-?\}\}""")


def malformed(selection: NodeSelection, changed: Collection[str]) -> Iterator[Violation]:
    """`changed` has the paths that differ between the two sides."""
    for package in selection.graph.project.packages.values():
        for path, inner in package.property_files.items():
            for holder, reason in (
                _of_file(package.content(path)) if selection.is_whole or path in changed else ()
            ):
                why = Unreadable(package.label + path, reason, "Fix the file.", holder.line)
                yield Violation(str(holder.get("name") or inner.stem), why)
    for node in selection.enabled:
        for holder in (node.properties, *node.columns):
            if ("tests" in holder or "data_tests" in holder) and (fault := _of_tests(holder)):
                yield Violation(
                    node.name, Unreadable(node.properties_file, fault, "Fix the file.", holder.line)
                )


def _of_file(content: Entry) -> Iterator[_Fault]:
    for section in (*TABLE_SECTIONS, *KNOWN_ENTRY_KEYS):
        if section not in content:
            continue
        yield from _of_list(content, section)
        for found in entries(content[section]):
            if found.get(inner := "tables" if section == "sources" else "columns"):
                yield from _of_list(found, inner)
            kind = str(found.get("type", "dashboard"))
            if section == "exposures" and kind not in _EXPOSURE_TYPES and "{" not in kind:
                yield found, "its `type` is none that dbt knows"


def _of_list(holder: Entry, key: str) -> Iterator[_Fault]:
    items = holder[key]
    if not isinstance(items, list):
        yield holder, f"`{key}` is not a list"
        return
    for item in items:
        if not (isinstance(item, Entry) and "name" in item):
            yield item if isinstance(item, Entry) else holder, f"an entry under `{key}` has no `name`"


def _of_tests(holder: Entry) -> str | None:
    old, new = holder.get("tests"), holder.get("data_tests")
    if old and new:
        return f"`{holder['name']}` has both `tests` and `data_tests`"
    tests = listed(old or new)
    for at, test in enumerate(tests):
        if isinstance(test, dict) and len(test) > 1 and "test_name" not in test:
            return f"a test of `{holder['name']}` has its arguments beside its name, not under it"
        if test in tests[:at] and "enabled" not in str(test):
            return f"`{holder['name']}` has the same test twice"
    return None


def refused_docs(selection: NodeSelection, has_changed_docs: bool) -> Iterator[Violation]:
    project = selection.graph.project
    for package in project.packages.values() if selection.is_whole or has_changed_docs else ():
        for name, paths in package.doc_blocks.items():
            if paths[1:]:
                reason = f"the docs block `{name}` is defined twice"
                yield Violation(name, Unreadable(_newest(project, paths), reason, "Rename one of them."))
    for node in selection.enabled:
        for holder in (node.properties, *node.columns):
            if is_template(text := holder.get("description")):
                yield from _of_description(project, node, str(text), holder.line)


def _of_description(project: DbtProject, node: DbtNode, text: str, line: int) -> Iterator[Violation]:
    file = node.properties_file
    if is_template(_CALL.sub("", text)):
        failure = project.parse(text, node.package.name).failure
        if failure and failure.is_syntax and failure.certain:
            reason = f"in a description of `{node.name}`, {failure.reason}"
            yield Violation(node.name, Unreadable(file, reason, "Put the text in a `raw` block.", line))
        return
    for name in (name for name in _CALL.findall(text) if not _defining(project, name)):
        reason, remedy = f"the docs block `{name}` is used and not defined", "Define it, or remove its uses."
        if project.base and (lost := _defining(project.base, name)):
            if not project.may_have_gained_models:
                yield Violation(name, Unreadable(lost[0], reason, remedy))
        elif not project.missing:
            yield Violation(name, Unreadable(file, reason, remedy, line))


def _defining(project: DbtProject, name: str) -> list[str]:
    return [path for package in project.packages.values() for path in package.doc_blocks.get(name, ())]


def _newest(project: DbtProject, paths: list[str]) -> str:
    before, after = project.root.base_tree or project.root.tree, project.root.tree
    return max(paths, key=lambda path: before.files.get(path) != after.files.get(path))
