"""Answers where the graph's knowledge stops."""

import polars as pl

from callisto_dagster.catalog.gaps import design_gaps
from callisto_dagster.catalog.walk import as_edges
from callisto_dagster.model.coverage import Coverage, QuietJob, SourceGap, UnreadSql
from callisto_dagster.model.tables.snowflake import ACCOUNTS
from callisto_dagster.services.catalog import Catalog


def coverage(catalog: Catalog) -> Coverage:
    code_only, runtime_only = design_gaps(catalog.table_lineage)
    accounts = sorted(catalog.snapshot.rows(ACCOUNTS), key=lambda row: row.namespace)
    return Coverage(
        namespaces=sorted(catalog.coverage, key=lambda row: (row.status == "mapped", row.namespace)),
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
