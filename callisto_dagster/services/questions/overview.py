"""What every page of the explorer needs to know about the store."""

from datetime import datetime

import polars as pl
from msgspec import Struct

from callisto_dagster.catalog.graph.edge_frames import alive
from callisto_dagster.model.graph import CONSUMER_KINDS
from callisto_dagster.model.tables.catalog import DATASETS, JOBS
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.coverage import namespaces, never_read
from callisto_dagster.services.questions.runs import has_production_runs
from callisto_dagster.services.workspace import Workspace


class Overview(Struct, kw_only=True):
    datasets: int
    columns: int
    jobs: int
    consumers: int
    has_runs: bool
    namespaces: list[str]
    unmapped: list[str]
    never_read: list[str]
    newest_event_at: datetime | None
    withholds_sql: bool


def overview(catalog: Catalog, workspace: Workspace) -> Overview:
    scan = catalog.snapshot.scan
    datasets = scan(DATASETS).filter(alive(None)).select("kind", "column_count").collect()
    jobs = scan(JOBS).filter(alive(None), pl.col("kind") == "job").select(pl.len())
    covered = namespaces(catalog, workspace.config)
    return Overview(
        datasets=datasets.height,
        columns=int(datasets["column_count"].sum()),
        jobs=jobs.collect().item(),
        consumers=int(datasets["kind"].is_in(list(CONSUMER_KINDS)).sum()),
        has_runs=has_production_runs(catalog),
        namespaces=sorted(row.namespace for row in covered),
        unmapped=[row.namespace for row in covered if row.status != "mapped"],
        never_read=[gap.namespace for gap in never_read(catalog, workspace)],
        newest_event_at=catalog.newest_event,
        withholds_sql=workspace.config.server.withhold_sql,
    )
