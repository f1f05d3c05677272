"""Prepares cost series for change-point detection.

It takes logs, removes hour-of-day and weekday seasonality, and smooths outliers.
"""

from math import log

import polars as pl

from callisto_dagster.model.runtime import Metric
from callisto_dagster.runtime.analysis.change_points import MIN_RUNS, SURE_AT_CHANGE, SURE_ELSEWHERE, WINDOW
from callisto_dagster.runtime.executions.jobs import JOB, VERSION

# The cost metrics, the most reliable first, each with the smallest rise worth reporting.
MIN_RISE: dict[Metric, float] = {"bytes_scanned": 100_000, "credits": 0.001, "duration_ms": 1000}

# The columns of `executions` needed to find regressions and explain them.
RUN_COLUMNS = (
    *(*VERSION, "version", "execution_id", "started_at", "kind", "mode", "warehouse_size"),
    *("bytes_scanned", "scanned_source", "credits", "duration_ms", "duration_source", "queued_ms"),
    *("rows_returned", "bytes_returned"),
)

_SERIES = [*JOB, "metric", "source"]
_COSTS = {
    "bytes_scanned": (pl.col("bytes_scanned"), pl.col("scanned_source")),
    "credits": (pl.col("credits"), pl.lit("")),
    # A change is not to blame for time spent in a queue.
    "duration_ms": (pl.col("duration_ms") - pl.col("queued_ms").fill_null(0), pl.col("duration_source")),
}
# An hour or a weekday is seasonal once this many runs lie this far from the others, on a log scale.
_SEASON_RUNS, _MIN_SEASONAL = 5, 0.1
_MIN_NOISE = 0.02
# A rise in the medians is reported from this power of the configured ratio, which applies to the means.
MEDIAN_SHARE = 0.85
# The runs before and after a position over which a step is first looked for, and the share of a change
# point's score that it must reach there.
_FIRST_WINDOWS, _FIRST_SHARE = ((WINDOW, WINDOW), (8, 8), (4, 4), (WINDOW, 4), (4, WINDOW)), 0.65


def varying_jobs(executions: pl.LazyFrame, ratio: float) -> pl.Series:
    """The names of the jobs with a cost whose least and greatest value are far enough apart for a rise."""
    costs = {metric: pl.when(value > 0).then(value) for metric, (value, _) in _COSTS.items()}
    ranges = executions.select("job_name", **costs).group_by("job_name")
    found = ranges.agg(pl.col(*costs).min(), pl.col(*costs).max().name.suffix("_max")).collect(
        engine="streaming"
    )
    varies = (
        pl.col(f"{metric}_max")
        >= pl.max_horizontal(pl.col(metric) + rise, pl.col(metric) * ratio**MEDIAN_SHARE) * 0.999
        for metric, rise in MIN_RISE.items()
    )
    return found.filter(pl.any_horizontal(varies))["job_name"]


def everyday_runs(executions: pl.DataFrame) -> pl.DataFrame:
    """Successful production executions, less the full refreshes of incremental jobs, in time order."""
    refresh = (pl.col("mode") == "full") & (pl.col("mode") == "incremental").any().over(VERSION)
    return executions.filter(~refresh.fill_null(False)).sort(*JOB, "started_at", "execution_id")


def rising_series(runs: pl.DataFrame, ratio: float) -> pl.DataFrame:
    """One row for each series that rises enough to hold a regression, with its points as lists."""
    runs = runs.filter(pl.col("mode").ne_missing("view"), pl.col("kind") != "group")
    points = pl.concat(
        runs.select(
            *JOB, "started_at", "version", metric=pl.lit(metric), source=source, value=value.cast(pl.Float64)
        ).filter(pl.col("value") > 0)
        for metric, (value, source) in _COSTS.items()
    )
    points = points.sort(_SERIES, maintain_order=True).with_columns(
        series=pl.struct(_SERIES).rle_id(), level=pl.col("value").log()
    )
    level = pl.col("level")
    for period in (pl.col("started_at").dt.hour(), pl.col("started_at").dt.weekday()):
        points = _without_seasonality(points, period)
    noise = (level.diff().abs().median() * 1.4826 / 2**0.5).fill_null(0).clip(_MIN_NOISE)
    points = points.with_columns(noise=noise.over("series"), local=_around(5))
    is_outlier = (level - pl.col("local")).abs() > 3 * pl.col("noise")
    points = points.with_columns(level=pl.when(is_outlier).then("local").otherwise(level))
    smooth = level.rolling_mean(5, min_samples=1, center=True)
    rises = ((smooth - smooth.cum_min()).max() >= 0.6 * log(ratio)).over("series")
    return (
        _with_likely_steps(points.filter(rises), ratio)
        .group_by(_SERIES, maintain_order=True)
        .agg("started_at", "version", "value", "level", pl.col("noise").first())
    )


def _with_likely_steps(points: pl.DataFrame, ratio: float) -> pl.DataFrame:
    """Leaves out the series that are only noisy, which most are. Searching one is slow."""
    at, level = pl.col("at"), pl.col("level")
    points = points.with_columns(at=pl.int_range(pl.len()), through=level.cum_sum()).with_columns(
        first=at.min().over("series"), last=at.max().over("series"), below=pl.col("through") - level
    )
    at_change = pl.col("version") != pl.col("version").shift()
    sure = pl.when(at_change).then(SURE_AT_CHANGE).otherwise(SURE_ELSEWHERE) * _FIRST_SHARE

    def steps_up(before: int, after: int) -> pl.Expr:
        start, end = pl.max_horizontal("first", at - before), pl.min_horizontal("last", at + after - 1)
        below, old_runs, new_runs = pl.col("below"), at - start, end - at + 1
        shift = (pl.col("through").gather(end) - below) / new_runs - (below - below.gather(start)) / old_runs
        error = pl.col("noise") * (1 / old_runs + 1 / new_runs).sqrt()
        is_large = (shift >= sure * error) & (shift >= log(ratio) / 2)
        return (old_runs >= MIN_RUNS) & (new_runs >= MIN_RUNS) & is_large

    likely = points.with_columns(likely=pl.any_horizontal(steps_up(*window) for window in _FIRST_WINDOWS))
    return likely.filter(pl.col("likely").any().over("series"))


def _around(runs: int) -> pl.Expr:
    return pl.col("level").rolling_median(runs, min_samples=1, center=True).over("series")


def _without_seasonality(points: pl.DataFrame, period: pl.Expr) -> pl.DataFrame:
    points = points.with_columns(period=period, offset=pl.col("level") - _around(25))
    usual = pl.col("offset").median()
    # The offset must also be large compared with the scatter among that hour's or weekday's own runs.
    clear = usual.abs() > 4 * (pl.col("offset") - usual).abs().median() * 1.4826 / pl.len().sqrt()
    is_seasonal = (pl.len() >= _SEASON_RUNS) & (usual.abs() >= _MIN_SEASONAL) & clear
    seasonal = pl.when(is_seasonal).then(usual).otherwise(0)
    return points.with_columns(level=pl.col("level") - seasonal.over("series", "period"))
