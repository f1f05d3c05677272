"""Answers where the graph's knowledge stops."""

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.graph.coverage import configured_namespaces
from callisto_dagster.catalog.graph.edge_frames import as_edges, design_gaps
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.coverage import Coverage, QuietJob, SourceGap, UnreadSql
from callisto_dagster.model.tables.snowflake import ACCOUNTS
from callisto_dagster.services.catalog import Catalog


def coverage(catalog: Catalog, config: Config | None = None) -> Coverage:
    """With the config, an entry counts at once, and not only after the next refresh."""
    entries = configured_namespaces(config).items() if config else ()
    mapped = {catalog.identities.namespace(namespace): section for namespace, section in entries}
    rows = [
        replace(row, status="mapped", mapped_by=mapped[row.namespace], config=None)
        if row.namespace in mapped
        else row
        for row in catalog.coverage
    ]
    code_only, runtime_only = design_gaps(catalog.table_lineage)
    accounts = sorted(catalog.snapshot.rows(ACCOUNTS), key=lambda row: row.namespace)
    return Coverage(
        namespaces=sorted(rows, key=lambda row: (row.status == "mapped", row.namespace)),
        unparsed=[
            UnreadSql(job.job, job.code_path, job.problem)
            for job in catalog.jobs(pl.col("problem").is_not_null())
            if job.problem
        ],
        stale=[QuietJob(job.job, job.last_seen, job.cadence_s) for job in catalog.jobs(pl.col("stale"))],
        code_only=as_edges(code_only),
        runtime_only=as_edges(runtime_only),
        gaps=[SourceGap(row.namespace, gap) for row in accounts for gap in row.gaps],
    )
