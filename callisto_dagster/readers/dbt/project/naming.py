"""Each relation's name, from the project's `generate_*_name` macros."""

from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject, quoting
from callisto_dagster.readers.sandbox.messages import Failure, Name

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


def give_names(project: DbtProject, nodes: list[DbtNode]) -> None:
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
        before = project.earlier.names.get(node.unique_id) if project.earlier else None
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
