"""Hands a Python model to the reader of DataFrame code."""

from typing import Any

from callisto_dagster.model.code import Rendering
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.templates.usage import reference_key
from callisto_dagster.readers.sandbox.dbt_objects import relation_sql


def render_python(graph: RefGraph, node: DbtNode) -> Rendering | None:
    # Imported here, since few projects have a Python model.
    from callisto_dagster.readers.dataframe.hosts.dbt import PythonModel, render_python_model

    project = graph.project

    def table_of(function: str, args: list[Any], keywords: dict[str, Any]) -> str | None:
        relation = graph.relation(reference_key(function, args, keywords))
        return relation_sql(relation, project.dialect) if relation else None

    own_table = relation_sql(node.relation, project.dialect) if node.relation else node.name
    is_incremental = node.materialization == "incremental"
    return render_python_model(
        PythonModel(node.file, node.text, project.dialect, node.config, own_table, is_incremental, table_of)
    )
