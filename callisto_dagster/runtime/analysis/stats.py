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
    read, value, whole = pl.col("records_read").struct, pl.col("value"), pl.lit(None, pl.String)
    figures = [(counted, name, whole, source, pl.col(name)) for name, source in _SOURCES.items()]
    inputs, records = counted.explode("records_read"), read.field("records")
    figures.append((inputs, "records_read", read.field("dataset"), pl.col("records_source"), records))
    return pl.concat(
        frame.select(*group, metric=pl.lit(name), dataset=dataset, source=source, value=cell.cast(pl.Float64))
        .drop_nulls("value")
        .group_by(*group, "metric", "dataset", "source")
        .agg(median=value.median(), low=value.min(), high=value.max(), runs=pl.len())
        .collect()
        for frame, name, dataset, source, cell in figures
    )
