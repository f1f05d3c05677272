"""The rows of a Cypher query, for the terminal."""

import msgspec
from rich.console import Group, RenderableType

from callisto_dagster.model.property_graph import QueryResult
from callisto_dagster.model.units import plural
from callisto_dagster.render.formats.terminal import table


def result_text(result: QueryResult) -> RenderableType:
    rows = (
        [cell if isinstance(cell, str) else msgspec.json.encode(cell).decode() for cell in row]
        for row in result.rows
    )
    more = "; there are more, so narrow the query or page it with SKIP" if result.truncated else ""
    return Group(table(result.columns, rows), plural(len(result.rows), "row") + more)
