"""Works out a node's config and refs, running its template only if reading it is not enough."""

import re

from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.node import PLACEMENT, DbtNode, resolve_config, yaml_layers
from callisto_dagster.readers.dbt.project.project import DbtProject, is_template, quoting
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.sandbox.messages import Failure, Name, RenderResult
from callisto_dagster.readers.yaml_file import entry

PYTHON_MODEL = Failure("it is a Python model whose result cannot be followed", "Check its readers by hand.")
_PLACEMENT = (*PLACEMENT, "materialized")
_OF_THE_NODE = frozenset({"model", "this", "builtins"})
_DISABLED = re.compile(r"""\benabled['"]?\s*[=:]\s*false\s*[,)}]""", re.IGNORECASE)


def configure_source(project: DbtProject, node: DbtNode) -> None:
    source, table = entry(node.source), node.properties
    node.config = resolve_config(project, node)
    node.enabled_by = None if node.enabled else _enabling_settings(project, node, None, inline=False)
    written = [
        source.get("database") or source.get("project") or source.get("catalog"),
        source.get("schema") or source.get("dataset"),
        table.get("identifier"),
    ]
    database, schema, identifier = project.evaluate(written, node.package.name)
    parts = zip(("database", "schema", "identifier"), written, strict=True)
    node.templated |= {key: str(text) for key, text in parts if is_template(text)}
    # The project's own `quoting` does not reach its sources.
    policy = entry(source.get("quoting")) | entry(table.get("quoting"))
    node.own_name = Name(
        str(database or project.target.values["database"]),
        str(schema or node.fqn[-2]),
        str(identifier or node.name),
        quoting(policy, (project.dialect != "snowflake",) * 3),
    )


def configure(project: DbtProject, node: DbtNode) -> None:
    written = literals(node.text)
    node.keys, inline = written.keys, [written.config]
    reply = None
    if node.path.endswith(".py"):
        node.failure = PYTHON_MODEL
    elif not written.complete or project.symbols.usage(node.text).declares:
        node.config = resolve_config(project, node)
        # Only the template's start is run if the rest declares nothing.
        is_short = (
            written.opening and not project.symbols.usage(node.text.removeprefix(written.opening)).declares
        )
        text = str(written.opening if is_short else node.text)
        # Many models start alike, and share the reply unless it depends on the model.
        reply = project.declarations(text, node.package.name) if is_short else None
        if reply is None or not _OF_THE_NODE.isdisjoint(reply.names):
            reply = project.declarations(text, node.package.name, node.as_model())
        node.keys = list(dict.fromkeys([*reply.keys, *written.keys]))
        inline = reply.configs or inline
        if placement := [(key, reply.conditional[key]) for key in _PLACEMENT if key in reply.conditional]:
            node.conditions = repr_digest(placement)
        # Other failures are left to the real rendering, which knows more and may not hit them.
        if reply.failure and (reply.failure.stopped or ("config(" in node.text and not any(inline))):
            node.failure = reply.failure
    node.config = resolve_config(project, node, inline)
    if not node.failure and project.symbols.usage(node.text).lists_tables:
        node.patterns = project.declarations(node.text, node.package.name, node.as_model()).patterns
    if not node.enabled:
        node.enabled_by = _enabling_settings(
            project, node, reply, inline=any("enabled" in layer for layer in inline)
        )


def _enabling_settings(
    project: DbtProject, node: DbtNode, parsed: RenderResult | None, inline: bool
) -> str | None:
    """The settings that decide whether a disabled node is built; None if nothing can enable it.

    `parsed` is the first pass over its template, and `inline` whether that sets `enabled`.
    """
    own, above = yaml_layers(project, node)
    written = [layer["enabled"] for layer in (above if inline else own + above) if "enabled" in layer]
    settings: list[str] = []
    if written and is_template(written[-1]):
        settings = project.declarations(written[-1], node.package.name).settings
    elif written or parsed is None:
        return None
    elif "enabled" in parsed.conditional:
        settings = list(parsed.conditional["enabled"].settings)
    elif not _DISABLED.search(node.text.partition("{%")[0]):
        settings = [name for branch in parsed.untaken for name in branch.settings]
    return ", ".join(dict.fromkeys(settings)) or None
