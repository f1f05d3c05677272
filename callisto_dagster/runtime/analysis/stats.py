"""Medians and ranges of each version's figures."""

import polars as pl

from callisto_dagster.runtime.executions.jobs import VERSION
from callisto_dagster.runtime.executions.measures import ATTRIBUTION

COUNTED = (pl.col("state") == "COMPLETE") & ~pl.col("cached")
_SOURCES = {
    "duration_ms": "duration_source",
    "rows_returned": "rows_source",
    "bytes_returned": "bytes_source",
    "bytes_scanned": "scanned_source",
}
_GROUP = (*VERSION, "version", "environment", "mode")


def version_stats(executions: pl.LazyFrame) -> pl.DataFrame:
    counted = executions.filter(COUNTED)
    # Grouping by these texts takes most of the time, so it is done once for all metrics.
    lists = counted.group_by(*_GROUP, *_SOURCES.values()).agg(pl.col(*_SOURCES, "credits").drop_nulls())
    lists = lists.collect(engine="streaming").lazy()
    sources = {name: pl.col(source) for name, source in _SOURCES.items()} | {"credits": pl.lit(ATTRIBUTION)}
    read, whole = pl.col("records_read").struct, pl.lit(None, pl.String)
    figures = [
        lists.select(
            *_GROUP,
            metric=pl.lit(name),
            dataset=whole,
            source=source,
            values=pl.col(name).cast(pl.List(pl.Float64)),
        )
        for name, source in sources.items()
    ]
    reads = counted.drop_nulls("records_source").select(*_GROUP, "records_read", source="records_source")
    figures.append(
        reads.explode("records_read")
        .group_by(*_GROUP, pl.lit("records_read").alias("metric"), read.field("dataset"), "source")
        .agg(values=read.field("records").cast(pl.Float64).drop_nulls())
    )
    values = pl.col("values")
    return (
        pl.concat(figures)
        .filter(values.list.len() > 0)
        .group_by(*_GROUP, "metric", "dataset", "source")
        .agg(values.explode())
        .with_columns(
            median=values.list.median(), low=values.list.min(), high=values.list.max(), runs=values.list.len()
        )
        .collect()
    )
