"""What dbt refuses in descriptions and in the `docs` blocks that they call."""

import re
from collections.abc import Iterator

from callisto_dagster.model.code import Unreadable
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject, is_template
from callisto_dagster.readers.dbt.validation.rules import Refusal

_CALL = re.compile(r"""\{\{-?\s*doc\(\s*["'](\w+)["']\s*\)\s*-?\}\}""")


def refused_docs(graph: RefGraph) -> Iterator[Refusal]:
    project = graph.project
    for package in project.packages.values():
        for name, paths in package.doc_blocks.items():
            if paths[1:]:
                reason = f"the docs block `{name}` is defined twice"
                yield Refusal(name, Unreadable(_newest(project, paths), reason, "Rename one of them."))
    for node in graph.enabled:
        for holder in (node.properties, *node.columns):
            if is_template(text := holder.get("description")):
                yield from _of_description(project, node, str(text), holder.line)


def _of_description(project: DbtProject, node: DbtNode, text: str, line: int) -> Iterator[Refusal]:
    file = node.package.label + node.properties_path
    if is_template(_CALL.sub("", text)):
        failure = project.parse(text, node.package.name).failure
        if failure and failure.is_syntax and failure.certain:
            reason = f"in a description of `{node.name}`, {failure.reason}"
            yield Refusal(node.name, Unreadable(file, reason, "Put the text in a `raw` block.", line))
        return
    for name in (name for name in _CALL.findall(text) if not _defining(project, name)):
        reason, remedy = f"the docs block `{name}` is used and not defined", "Define it, or remove its uses."
        if project.earlier and (lost := _defining(project.earlier, name)):
            if not project.may_have_gained_models:
                yield Refusal(name, Unreadable(lost[0], reason, remedy))
        elif not project.lacking:
            yield Refusal(name, Unreadable(file, reason, remedy, line))


def _defining(project: DbtProject, name: str) -> list[str]:
    return [path for package in project.packages.values() for path in package.doc_blocks.get(name, ())]


def _newest(project: DbtProject, paths: list[str]) -> str:
    before, after = project.root.earlier or project.root.tree, project.root.tree
    return max(paths, key=lambda path: before.files.get(path) != after.files.get(path))
