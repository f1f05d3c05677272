"""What lies around the datasets that the explorer draws, and all that is downstream of one."""

from collections.abc import Collection

import msgspec
import polars as pl
from msgspec import Struct

from callisto_dagster.catalog.graph.edge_frames import alive, as_edges
from callisto_dagster.catalog.questions.exposure import by_dataset, follow
from callisto_dagster.model.answers import ReachedDataset
from callisto_dagster.model.graph import Edge, GraphDataset
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.tables.catalog import DATASETS
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.trace import trace_from

_NAME = ["namespace", "name"]


class NeighbourCounts(Struct):
    namespace: str
    name: str
    upstream: int
    downstream: int


class Among(Struct):
    """Some datasets, the table edges between them, and how many neighbours each has in all."""

    datasets: tuple[GraphDataset, ...]
    edges: list[Edge]
    neighbours: list[NeighbourCounts]


def among(catalog: Catalog, full_names: Collection[str]) -> Among:
    """Names that stand for no dataset are left out, since an address may be older than the store."""
    full_name = pl.concat_str("namespace", pl.col("name").str.strip_chars_start("/"), separator="/")
    names = catalog.snapshot.frame(DATASETS, alive(None), full_name.is_in(list(full_names))).select(_NAME)
    edges = catalog.table_lineage
    for end in ("from_", "to_"):
        edges = edges.join(names, left_on=[end + part for part in _NAME], right_on=_NAME, how="semi")
    counts = names.join(degrees(catalog, "to_", "upstream"), on=_NAME, how="left")
    counts = counts.join(degrees(catalog, "from_", "downstream"), on=_NAME, how="left")
    return Among(
        catalog.described([Dataset(*key) for key in names.iter_rows()]),
        as_edges(edges.sort("from_name", "to_name", "job_name")),
        msgspec.convert(counts.fill_null(0).to_dicts(), list[NeighbourCounts]),
    )


def degrees(catalog: Catalog, end: str, called: str) -> pl.DataFrame:
    """For each dataset at that end of an edge, how many others are at the other end."""
    pairs = catalog.table_lineage.select("from_namespace", "from_name", "to_namespace", "to_name").unique()
    apart = (pl.col("from_namespace") != pl.col("to_namespace")) | (pl.col("from_name") != pl.col("to_name"))
    return pairs.filter(apart).group_by(namespace=f"{end}namespace", name=f"{end}name").len(called)


def downstream(catalog: Catalog, start: Node) -> list[ReachedDataset]:
    """Every dataset that depends on a column or a dataset, or may. Consumers come first."""
    graph = trace_from(catalog, start, possible=True)
    places = [place for place in follow([start], graph.edges) if place.node.dataset != start.dataset]
    return by_dataset(places, graph.datasets)
