"""The explorer's lists of datasets, consumers, jobs and tags."""

from datetime import datetime

import msgspec
import polars as pl
from msgspec import Struct

from callisto_dagster.catalog.graph.edge_frames import alive
from callisto_dagster.model.graph import CONSUMER_KINDS, GraphDataset
from callisto_dagster.model.names import Environment
from callisto_dagster.model.tables.catalog import CONSUMERS, DATASETS, JOBS, TAGS
from callisto_dagster.model.tables.events import RunState
from callisto_dagster.model.tables.runtime import JOB_VARIANTS
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.neighbours import degrees
from callisto_dagster.services.questions.runs import unreleased_jobs
from callisto_dagster.services.questions.tagged import SWITCHED_OFF

_NAME = ["namespace", "name"]


class ListedDataset(GraphDataset, frozen=True, kw_only=True):
    column_count: int
    last_written_at: datetime | None
    # How many datasets are made directly from it.
    readers: int


class ListedConsumer(GraphDataset, frozen=True, kw_only=True):
    uses: int | None
    last_used_at: datetime | None
    # How many datasets it reads directly.
    reads: int


class ListedJob(Struct, kw_only=True):
    namespace: str
    name: str
    environment: Environment
    integration: str | None
    runs: int
    last_seen: datetime | None
    last_state: RunState | None
    versions: int | None
    owners: list[str] | None
    stale: bool | None


class ListedTag(Struct):
    tag: str
    datasets: int
    columns: int


def datasets(catalog: Catalog, namespace: str | None, limit: int) -> list[ListedDataset]:
    """The most read first. A limit of 0 means all."""
    found = catalog.snapshot.frame(DATASETS, alive(None))
    if namespace:
        # Coverage counts a table in the bucket that holds its files too.
        homes = pl.col("aliases").list.eval(pl.element().struct.field("namespace"))
        found = found.filter((pl.col("namespace") == namespace) | homes.list.contains(namespace))
    found = (
        found.join(degrees(catalog, "from_", "readers"), on=_NAME, how="left")
        .with_columns(pl.col("readers").fill_null(0))
        .sort("readers", "name", "namespace", descending=[True, False, False])
    )
    return msgspec.convert(found.head(limit or found.height).to_dicts(), list[ListedDataset])


def consumers(catalog: Catalog) -> list[ListedConsumer]:
    """The most used first."""
    usage = catalog.snapshot.frame(CONSUMERS).select(*_NAME, "uses", "last_used_at")
    found = (
        catalog.snapshot.frame(DATASETS, alive(None), pl.col("kind").is_in(list(CONSUMER_KINDS)))
        .join(usage, on=_NAME, how="left")
        .join(degrees(catalog, "to_", "reads"), on=_NAME, how="left")
        .with_columns(pl.col("reads").fill_null(0))
        .sort("uses", "name", "namespace", descending=[True, False, False], nulls_last=True)
    )
    return msgspec.convert(found.to_dicts(), list[ListedConsumer])


def jobs(catalog: Catalog) -> list[ListedJob]:
    """Those in production, and those that have run only elsewhere. The ones that are failing come first."""
    scan = catalog.snapshot.scan
    latest = (
        scan(JOB_VARIANTS)
        .filter(pl.col("executions") > 0)
        .group_by("environment", namespace="job_namespace", name="job_name")
        .agg(pl.col("last_state").sort_by("last_seen_at").last(), versions=pl.col("version_id").n_unique())
    )
    released = scan(JOBS).filter(alive(None), kind="job").with_columns(environment=pl.lit("production"))
    failing = pl.col("last_state").is_in(["FAIL", "ABORT"]).fill_null(False)
    found = (
        pl.concat([released, unreleased_jobs(catalog)], how="diagonal_relaxed")
        .join(latest, on=["environment", *_NAME], how="left")
        .sort(~failing, "name", "namespace")
    )
    return msgspec.convert(found.collect().to_dicts(), list[ListedJob])


def tags(catalog: Catalog) -> list[ListedTag]:
    """Those that can be followed, the most used first."""
    scan = catalog.snapshot.scan
    found = (
        scan(TAGS)
        .filter(~pl.col("value").fill_null("").str.to_lowercase().is_in(SWITCHED_OFF))
        .join(scan(DATASETS).filter(alive(None)), on=_NAME, how="semi")
        .unique([*_NAME, "column", "tag"])
        .group_by("tag")
        .agg(datasets=pl.struct(_NAME).n_unique(), columns=pl.col("column").count())
        .sort("datasets", "tag", descending=[True, False])
    )
    return msgspec.convert(found.collect().to_dicts(), list[ListedTag])
