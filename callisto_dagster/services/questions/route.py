"""Whether, and by which way, data gets from one place to another."""

from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Node
from callisto_dagster.model.replies import Route
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.trace import trace


def route(catalog: Catalog, source: str, target: str) -> Route:
    """Either name may end in a column."""
    (start,), (end,) = (trace(catalog, name, depth=0).roots for name in (source, target))
    # Only a trace that begins at a column follows columns.
    upstream = start.column is None and end.column is not None
    edges = trace(catalog, target if upstream else source, upstream=upstream).edges
    goal, way = start if upstream else end, list[Edge]()
    depth = len(edges) + 1
    while step := next((e for e in edges if e.depth < depth and _arrives(e, goal, upstream)), None):
        way.append(step)
        goal, depth = step.to if upstream else step.from_, step.depth
    return Route(
        source=start,
        target=end,
        edges=way if upstream else way[::-1],
        not_yet_mapped=catalog.unmapped_namespaces,
    )


def _arrives(edge: Edge, goal: Node, upstream: bool) -> bool:
    """An end with no column stands for every column, and a field lies inside its column."""
    far = edge.from_ if upstream else edge.to
    if far.dataset != goal.dataset or not (far.column and goal.column):
        return far.dataset == goal.dataset
    return f"{far.column}.".startswith(f"{goal.column}.") or goal.column.startswith(f"{far.column}.")
