"""Answers where a dataset or a column flows to, or comes from."""

from collections.abc import Collection

import polars as pl

from callisto_dagster.catalog.graph.trace import GraphTrace, TracePosition
from callisto_dagster.model.graph import Graph
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.services.catalog import Catalog


def trace(
    catalog: Catalog,
    name: str,
    *,
    column: str | None = None,
    upstream: bool = False,
    depth: int | None = None,
    direct: bool = False,
) -> Graph:
    """Traces a name that a user typed. It may end in a column, as in `orders.amount`."""
    table, _, last = name.rpartition(".")
    names = catalog.dataset_names
    if (
        column is None
        and names.matches(table)
        and not (names.matches(name) or catalog.job_names.matches(name))
    ):
        name, column = table, last
    dataset = catalog.find_dataset(name)
    start = Node(
        dataset.namespace, dataset.name, None if column is None else catalog.find_column(dataset, column)
    )
    return trace_from(catalog, start, upstream=upstream, depth=depth, direct=direct)


def trace_from(
    catalog: Catalog, start: Node, *, upstream: bool = False, depth: int | None = None, direct: bool = False
) -> Graph:
    """With `direct`, edges that only filter, join or group are not followed."""

    def column_edges(datasets: Collection[Dataset]) -> pl.DataFrame:
        return catalog.column_lineage(into=datasets) if upstream else catalog.column_lineage(out_of=datasets)

    walk = GraphTrace(catalog.table_lineage, column_edges, upstream=upstream, direct=direct)
    edges, truncated = walk.edges(TracePosition(start.dataset, start.column), depth)
    datasets = {start.dataset, *(end.dataset for edge in edges for end in (edge.from_, edge.to))}
    return Graph(
        roots=(start,),
        edges=tuple(edges),
        datasets=catalog.described(datasets),
        unfollowed=() if truncated else tuple(walk.unfollowed(edges)),
        truncated=truncated,
    )
