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
    keys, metrics = [*_GROUP, *_SOURCES.values()], [*_SOURCES, "credits"]
    rows = counted.select(*keys, *metrics, "records_source").collect()
    # Grouping by these texts takes most of the time, so it is done once for all metrics, and by their hash.
    groups = rows.with_columns(group=rows.select(keys).hash_rows()).group_by("group")
    lists = groups.agg(pl.first(*keys), pl.col(metrics).drop_nulls()).lazy()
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
    reads = counted.drop_nulls("records_source") if rows["records_source"].count() else counted.clear()
    reads = reads.select(*_GROUP, "records_read", source="records_source")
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
