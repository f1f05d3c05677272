"""Medians and ranges of each version's figures."""

import polars as pl

from callisto_dagster.runtime.executions.jobs import VERSION
from callisto_dagster.runtime.executions.measures import ATTRIBUTION

COUNTED = (pl.col("state") == "COMPLETE") & ~pl.col("cached")
_SOURCES = {
    "duration_ms": pl.col("duration_source"),
    "rows_returned": pl.col("rows_source"),
    "bytes_returned": pl.col("bytes_source"),
    "bytes_scanned": pl.col("scanned_source"),
    "credits": pl.lit(ATTRIBUTION),
}


def version_stats(executions: pl.LazyFrame) -> pl.DataFrame:
    group = [*VERSION, "version", "environment", "mode"]
    counted = executions.filter(COUNTED)
    figures = [
        counted.select(
            *group,
            metric=pl.lit(name),
            dataset=pl.lit(None, pl.String),
            source=source,
            value=pl.col(name).cast(pl.Float64),
        )
        for name, source in _SOURCES.items()
    ]
    read = pl.col("records_read").struct
    records = counted.explode("records_read").select(
        *group,
        metric=pl.lit("records_read"),
        dataset=read.field("dataset"),
        source=pl.col("records_source"),
        value=read.field("records").cast(pl.Float64),
    )
    value = pl.col("value")
    return pl.concat(
        frame.drop_nulls("value")
        .group_by(*group, "metric", "dataset", "source")
        .agg(median=value.median(), low=value.min(), high=value.max(), runs=pl.len())
        .collect()
        for frame in [*figures, records]
    )
