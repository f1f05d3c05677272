"""The columns that dbt's semantic layer reads, in both spellings of its YAML."""

from collections.abc import Iterator

from callisto_dagster.readers.dbt.checks.generic_tests import ColumnCheck
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.locations import is_enabled
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.yaml_file import Entry, entries, entry


def semantic_checks(graph: RefGraph) -> Iterator[ColumnCheck]:
    for package, path, found in graph.project.properties("semantic_models"):
        subject = next(map(graph.find, literals(str(found.get("model"))).keys), None)
        if subject and is_enabled(graph.project, package, "semantic_models", path, found):
            reads = _expressions(found, "entities", "dimensions", "measures")
            yield ColumnCheck(str(found["name"]), subject, package.label + path, found.line, reads=reads)
    for node in graph.nodes:
        if "semantic_model" in node.properties or "time_spine" in node.properties:
            reads = _in_entry(node)
            yield ColumnCheck("semantic_model", node, node.properties_file, node.properties.line, reads=reads)


def _in_entry(node: DbtNode) -> tuple[str, ...]:
    properties = node.properties
    spine = entry(properties.get("time_spine"))
    found = [spine.get("standard_granularity_column")]
    found += [one.get("column_name") or one["name"] for one in entries(spine.get("custom_granularities"))]
    semantic = properties.get("semantic_model")
    if semantic and entry(semantic).get("enabled") is not False:
        found += [column["name"] for column in node.columns if "entity" in column or "dimension" in column]
        found += _expressions(entry(properties.get("derived_semantics")), "entities", "dimensions")
        found += [_expression(metric) for metric in entries(properties.get("metrics")) if "agg" in metric]
    return tuple(dict.fromkeys(str(text) for text in found if text))


def _expressions(holder: Entry, *sections: str) -> tuple[str, ...]:
    return tuple(_expression(element) for section in sections for element in entries(holder.get(section)))


def _expression(element: Entry) -> str:
    """Without `expr`, an element reads the column of its own name."""
    return str(element["name"] if element.get("expr") is None else element["expr"])
