"""Resources that are disabled as we render them, and that another variable or target would enable."""

import re

from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject, is_template
from callisto_dagster.readers.sandbox.messages import RenderResult
from callisto_dagster.readers.yaml_file import entry

_DISABLED = re.compile(r"""\benabled['"]?\s*[=:]\s*false\s*[,)}]""", re.IGNORECASE)


def switch_of(project: DbtProject, node: DbtNode, parsed: RenderResult | None, inline: bool) -> str | None:
    """The settings that decide whether a disabled node is built; None if nothing can enable it.

    `parsed` is the first pass over its template, and `inline` whether that sets `enabled`.
    """
    package = node.package
    own = [*package.config_layers(node.kind, node.fqn), entry(node.properties.get("config"))]
    above = [] if package is project.root else list(project.root.config_layers(node.kind, node.fqn))
    written = [layer["enabled"] for layer in (above if inline else own + above) if "enabled" in layer]
    settings: list[str] = []
    if written and is_template(written[-1]):
        settings = project.parse(written[-1], package.name).settings
    elif written or parsed is None:
        return None
    elif "enabled" in parsed.conditional:
        settings = list(parsed.conditional["enabled"].settings)
    elif not _DISABLED.search(node.text.partition("{%")[0]):
        settings = [name for branch in parsed.untaken for name in branch.settings]
    return ", ".join(dict.fromkeys(settings)) or None


def switched_off(project: DbtProject, nodes: list[DbtNode]) -> set[DbtNode]:
    """Those that the change itself disables. They are gone, unless a node that was off already reads them."""
    before = project.earlier.keys if project.earlier else {}
    off = {node for node in nodes if node.switch and node.unique_id in before}
    readers = [node for node in nodes if node.switch and node not in off]
    while off and readers:
        keys = {key.split(":")[2] for node in readers for key in node.keys}
        readers = [node for node in off if node.name in keys]
        off.difference_update(readers)
    return off


def without_alternatives(project: DbtProject, nodes: list[DbtNode]) -> list[DbtNode]:
    """Keeps one of the nodes that share a name or a table, the enabled one if there is one."""
    taken = {key for node in nodes if not node.switch for key in (node.unique_id, node.own_name)}
    kept = []
    for node in nodes:
        keys = {node.unique_id, node.own_name if node.kind != "source" else None} - {None}
        if node.switch and not taken.isdisjoint(keys):
            project.alternatives[node.file] = node.text
        else:
            kept.append(node)
            taken |= keys
    return kept
