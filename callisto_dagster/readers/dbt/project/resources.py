"""Lists a project's resources with their config, refs and relation names, running few templates."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.node import PLACEMENT, DbtNode, resolve_config, yaml_layers
from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.dbt.project.project import DbtProject, is_template, quoting
from callisto_dagster.readers.dbt.templates.blocks import blocks
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.part import UnreadableError, read_text, skim
from callisto_dagster.readers.sandbox.messages import Failure, Name, RenderResult
from callisto_dagster.readers.yaml_file import Entry, entries, entry, listed

PYTHON_MODEL = Failure("it is a Python model whose result cannot be followed", "Check its readers by hand.")
_PLACEMENT = (*PLACEMENT, "materialized")
_SEPARATOR = "\x1f"
_TEMPLATE = _SEPARATOR.join(
    (
        "{% for node in model.nodes %}{{ generate_database_name(node.config.database, node) }}",
        "{{ generate_schema_name(node.config.schema, node) }}",
        "{{ generate_alias_name(node.config.alias, node) }}",
        "{% endfor %}",
    )
)
_BATCH = 500
_DISABLED = re.compile(r"""\benabled['"]?\s*[=:]\s*false\s*[,)}]""", re.IGNORECASE)


def list_resources(project: DbtProject) -> list[DbtNode]:
    """The resources that are enabled, or that a variable can enable. Generic tests are not included."""
    found = []
    for package in project.packages.values():
        for node in (*_models(package), *_snapshots(package), *_seeds(package), *_singular_tests(package)):
            _configure(project, node)
            found.append(node)
        found += _sources(project, package)
    off = _newly_disabled(project, found)
    nodes = [node for node in found if node.enabled or (node.enabled_by and node not in off)]
    project.disabled = {node.file for node in found if not (node.enabled or node.enabled_by)}
    _give_names(project, [node for node in nodes if node.kind not in ("test", "source")])
    return _without_alternatives(project, nodes)


def _from_file(kind: str, package: Package, path: str, inner: PurePosixPath) -> DbtNode:
    node = DbtNode(kind, package, inner.stem, path, [package.name, *inner.parts[:-1], inner.stem])
    if kind != "seed":
        try:
            node.text = read_text(package.tree, path)
        except UnreadableError as error:
            node.text = skim(package.tree, path)
            node.failure = Failure(error.unreadable.reason, error.unreadable.remedy)
    return node


def _described(nodes: list[DbtNode], package: Package, section: str) -> list[DbtNode]:
    found = {
        str(properties["name"]): (path, properties) for path, _, properties in package.properties(section)
    }
    for node in nodes:
        node.properties_path, node.properties = found.get(node.name, ("", Entry()))
    return nodes


def _models(package: Package) -> list[DbtNode]:
    found = package.files("model", ".sql", ".py")
    nodes = [_from_file("model", package, path, inner) for path, inner in found if inner.stem != "__init__"]
    by_stem = {node.name: node for node in _described(nodes, package, "models")}
    for path, _, model in package.properties("models"):
        versions = [version for version in map(entry, listed(model.get("versions"))) if "v" in version]
        numbers = sorted((str(version["v"]) for version in versions), key=lambda text: (len(text), text))
        for version in versions:
            number, name = str(version["v"]), str(model["name"])
            is_latest = number == str(model.get("latest_version", numbers[-1]))
            stems = [str(version.get("defined_in") or f"{name}_v{number}"), name if is_latest else ""]
            if node := next((by_stem[stem] for stem in stems if stem in by_stem), None):
                node.name, node.version, node.is_latest = name, number, is_latest
                node.fqn = [*node.fqn[:-1], name, f"v{number}"]
                node.properties_path, node.properties = path, _of_version(model, version)
    return nodes


def _of_version(model: Entry, version: Entry) -> Entry:
    """A model's YAML entry with one version's overrides applied."""
    rule = next((item for item in map(entry, listed(version.get("columns"))) if "name" not in item), Entry())
    include, exclude = listed(rule.get("include", "all")), listed(rule.get("exclude"))
    columns = {
        str(column["name"]): column
        for column in entries(model.get("columns"))
        if (include in (["all"], ["*"]) or column["name"] in include) and column["name"] not in exclude
    }
    columns |= {str(column["name"]): column for column in entries(version.get("columns"))}
    config = entry(model.get("config")) | entry(version.get("config"))
    merged = Entry({**model, **version, "columns": list(columns.values()), "config": config})
    merged.line = version.line
    return merged


def _snapshots(package: Package) -> list[DbtNode]:
    nodes = []
    for path, inner in package.files("snapshot", ".sql"):
        whole = _from_file("snapshot", package, path, inner)
        try:
            found = [block for block in blocks(whole.text) if block.kind == "snapshot"]
        except ValueError as error:
            found, whole.failure = [], Failure(str(error), "Fix the template.")
        if whole.failure:
            nodes.append(whole)
        for _, name, opening, closing in found:
            skipped = whole.text.count("\n", 0, opening.end())
            text = "\n" * skipped + whole.text[opening.end() : closing.start()]
            fqn = [*whole.fqn, name]
            nodes.append(DbtNode("snapshot", package, name, path, fqn, line=skipped + 1, text=text))
    for path, inner, found_in_yaml in package.properties("snapshots"):
        if "relation" in found_in_yaml:
            name, line = str(found_in_yaml["name"]), found_in_yaml.line
            text = "\n" * (line - 1) + f"select * from {{{{ {found_in_yaml['relation']} }}}}"
            fqn = [package.name, *inner.parts[:-1], name]
            nodes.append(DbtNode("snapshot", package, name, path, fqn, line=line, text=text))
    return _described(nodes, package, "snapshots")


def _seeds(package: Package) -> list[DbtNode]:
    nodes = [_from_file("seed", package, path, inner) for path, inner in package.files("seed", ".csv")]
    return _described(nodes, package, "seeds")


def _singular_tests(package: Package) -> list[DbtNode]:
    found = (one for one in package.files("test", ".sql") if one[1].parts[0] not in ("generic", "fixtures"))
    return [_from_file("test", package, path, inner) for path, inner in found]


def _sources(project: DbtProject, package: Package) -> Iterator[DbtNode]:
    for path, inner, source in package.properties("sources"):
        for table in entries(source.get("tables")):
            source_name, name = (
                str(project.evaluate(part["name"], package.name)) for part in (source, table)
            )
            properties = Entry(table)
            properties["config"] = entry(source.get("config")) | entry(table.get("config"))
            properties["meta"] = entry(source.get("meta")) | entry(table.get("meta"))
            fqn = [package.name, *inner.parts[:-1], source_name, name]
            node = DbtNode("source", package, name, path, fqn, line=table.line)
            node.properties_path, node.properties = path, properties
            node.config = resolve_config(project, node)
            node.enabled_by = None if node.enabled else _enabling_settings(project, node, None, inline=False)
            written = [
                source.get("database") or source.get("project") or source.get("catalog"),
                source.get("schema") or source.get("dataset"),
                table.get("identifier"),
            ]
            database, schema, identifier = project.evaluate(written, package.name)
            parts = zip(("database", "schema", "identifier"), written, strict=True)
            node.templated |= {key: str(text) for key, text in parts if is_template(text)}
            # The project's own `quoting` does not reach its sources.
            policy = entry(source.get("quoting")) | entry(table.get("quoting"))
            node.own_name = node.relation = Name(
                str(database or project.target.values["database"]),
                str(schema or source_name),
                str(identifier or name),
                quoting(policy, (project.dialect != "snowflake",) * 3),
            )
            yield node


def _configure(project: DbtProject, node: DbtNode) -> None:
    written = literals(node.text)
    node.keys, inline = written.keys, [written.config]
    reply = None
    if node.path.endswith(".py"):
        node.failure = PYTHON_MODEL
    elif not written.complete or project.symbols.usage(node.text).declares:
        node.config = resolve_config(project, node)
        # Compiling costs far more than running, so only the template's start is used if the rest declares
        # nothing.
        is_short = (
            written.opening and not project.symbols.usage(node.text.removeprefix(written.opening)).declares
        )
        reply = project.parse(
            str(written.opening if is_short else node.text), node.package.name, node.as_model()
        )
        node.keys = list(dict.fromkeys([*reply.keys, *written.keys]))
        inline = reply.configs or inline
        if placement := [(key, reply.conditional[key]) for key in _PLACEMENT if key in reply.conditional]:
            node.conditions = repr_digest(placement)
        # Other failures are left to the real rendering, which knows more and may not hit them.
        if reply.failure and (reply.failure.stopped or ("config(" in node.text and not any(inline))):
            node.failure = reply.failure
    node.config = resolve_config(project, node, inline)
    if not node.failure and project.symbols.usage(node.text).lists_tables:
        node.patterns = project.parse(node.text, node.package.name, node.as_model()).patterns
    if not node.enabled:
        node.enabled_by = _enabling_settings(
            project, node, reply, inline=any("enabled" in layer for layer in inline)
        )


def _give_names(project: DbtProject, nodes: list[DbtNode]) -> None:
    """Sets each node's `own_name`, by running the project's `generate_*_name` macros in batches."""
    for start in range(0, len(nodes), _BATCH):
        _name_together(project, nodes[start : start + _BATCH])


def _name_together(project: DbtProject, nodes: list[DbtNode]) -> None:
    reply = project.parse(_TEMPLATE, project.name, {"nodes": [node.as_model() for node in nodes]})
    parts = [part.strip() for part in reply.text.split(_SEPARATOR)[:-1]]
    if len(parts) == 3 * len(nodes):
        for at, node in enumerate(nodes):
            node.own_name = _name(project, node, parts[3 * at : 3 * at + 3])
        return
    failure = reply.failure or Failure("its name is not valid", "Fix the macro.")
    for node in nodes:
        if len(nodes) > 1 and not failure.stopped:  # the macros may fail on this one alone
            _name_together(project, [node])
            continue
        node.failure = node.failure or Failure(f"it cannot be named, since {failure.reason}", failure.remedy)
        before = project.base.names.get(node.unique_id) if project.base else None
        node.own_name = before or _name(project, node, ["", "", ""])


def _name(project: DbtProject, node: DbtNode, parts: list[str]) -> Name:
    database, schema, identifier = ("" if part == "None" else part for part in parts)
    target = project.target.values
    return Name(
        str(node.config.get("target_database") or database or target["database"]),
        str(node.config.get("target_schema") or schema or target["schema"]),
        identifier or node.name,
        quoting(node.config.get("quoting"), project.scope.quoted),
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
        settings = project.parse(written[-1], node.package.name).settings
    elif written or parsed is None:
        return None
    elif "enabled" in parsed.conditional:
        settings = list(parsed.conditional["enabled"].settings)
    elif not _DISABLED.search(node.text.partition("{%")[0]):
        settings = [name for branch in parsed.untaken for name in branch.settings]
    return ", ".join(dict.fromkeys(settings)) or None


def _newly_disabled(project: DbtProject, nodes: list[DbtNode]) -> set[DbtNode]:
    """The nodes that the change disables. They count as deleted unless a node that was off reads them."""
    before = project.base.keys if project.base else {}
    off = {node for node in nodes if node.enabled_by and node.unique_id in before}
    readers = [node for node in nodes if node.enabled_by and node not in off]
    while off and readers:
        keys = {key.split(":")[2] for node in readers for key in node.keys}
        readers = [node for node in off if node.name in keys]
        off.difference_update(readers)
    return off


def _without_alternatives(project: DbtProject, nodes: list[DbtNode]) -> list[DbtNode]:
    """Keeps one of the nodes that share a name or a table, the enabled one if there is one."""
    taken = {key for node in nodes if not node.enabled_by for key in (node.unique_id, node.own_name)}
    kept = []
    for node in nodes:
        keys = {node.unique_id, node.own_name if node.kind != "source" else None} - {None}
        if node.enabled_by and not taken.isdisjoint(keys):
            project.alternatives[node.file] = node.text
        else:
            kept.append(node)
            taken |= keys
    return kept
