"""Counts and listings for the explorer's home page."""

from collections.abc import Collection
from datetime import datetime

import msgspec
import polars as pl
from msgspec import Struct

from callisto_dagster.catalog.graph.edge_frames import alive
from callisto_dagster.model.graph import CONSUMER_KINDS, GraphDataset
from callisto_dagster.model.tables.catalog import DATASETS, JOBS, TAGS
from callisto_dagster.services.catalog import Catalog

_MOST_TAGS = 30


class Overview(Struct, kw_only=True):
    datasets: int
    columns: int
    jobs: int
    consumers: int
    namespaces: list[str]
    unmapped: list[str]
    tags: list[str]
    newest_event_at: datetime | None


class Listed(GraphDataset, frozen=True, kw_only=True):
    column_count: int
    last_written_at: datetime | None
    # How many datasets are made directly from it.
    readers: int


class Listing(Struct):
    """The most read first."""

    datasets: list[Listed]
    total: int


class Neighbours(Struct):
    namespace: str
    name: str
    upstream: int
    downstream: int


def overview(catalog: Catalog) -> Overview:
    scan = catalog.snapshot.scan
    datasets = scan(DATASETS).filter(alive(None)).select("kind", "column_count").collect()
    jobs = scan(JOBS).filter(alive(None), pl.col("kind") == "job").select(pl.len())
    tags = scan(TAGS).group_by("tag").len().sort("len", "tag", descending=[True, False])
    return Overview(
        datasets=datasets.height,
        columns=int(datasets["column_count"].sum()),
        jobs=jobs.collect().item(),
        consumers=int(datasets["kind"].is_in(list(CONSUMER_KINDS)).sum()),
        namespaces=[row.namespace for row in catalog.coverage],
        unmapped=catalog.unmapped_namespaces,
        tags=tags.head(_MOST_TAGS).collect()["tag"].to_list(),
        newest_event_at=catalog.newest_event,
    )


def neighbour_counts(catalog: Catalog, datasets: Collection[GraphDataset]) -> list[Neighbours]:
    names = [(dataset.namespace, dataset.name) for dataset in datasets]
    counts = (
        pl.DataFrame(names, schema={"namespace": pl.String, "name": pl.String}, orient="row")
        .join(_degrees(catalog, "to_", "upstream"), on=["namespace", "name"], how="left")
        .join(_degrees(catalog, "from_", "downstream"), on=["namespace", "name"], how="left")
    )
    return msgspec.convert(counts.fill_null(0).to_dicts(), list[Neighbours])


def _degrees(catalog: Catalog, end: str, called: str) -> pl.DataFrame:
    """For each dataset at that end of an edge, how many others are at the other end."""
    pairs = catalog.table_lineage.select("from_namespace", "from_name", "to_namespace", "to_name").unique()
    apart = (pl.col("from_namespace") != pl.col("to_namespace")) | (pl.col("from_name") != pl.col("to_name"))
    return pairs.filter(apart).group_by(namespace=f"{end}namespace", name=f"{end}name").len(called)


def listing(catalog: Catalog, namespace: str | None, limit: int) -> Listing:
    readers = _degrees(catalog, "from_", "readers")
    found = (
        catalog.snapshot.frame(
            DATASETS, alive(None), *[pl.col("namespace") == namespace] if namespace else []
        )
        .join(readers, on=["namespace", "name"], how="left")
        .with_columns(pl.col("readers").fill_null(0))
        .sort("readers", "name", "namespace", descending=[True, False, False])
    )
    return Listing(msgspec.convert(found.head(limit).to_dicts(), list[Listed]), found.height)
