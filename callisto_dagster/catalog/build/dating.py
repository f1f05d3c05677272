"""Fills in the columns that follow from how often jobs run: counts, cadences, and what is stale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

RECENT = timedelta(days=30)
# Runs this close together count as one: a retry, or the queries of one dashboard.
SAME_OCCASION = timedelta(seconds=60)

_SHORTEST_SILENCE = timedelta(days=1)
# A job with a single run has no cadence to be judged by.
_SILENCE_AFTER_ONE_RUN = timedelta(days=35)
_NAME = ("namespace", "name")
_JOB = ("job_namespace", "job_name")


@dataclass(frozen=True)
class GraphFrames:
    """The tables of the graph in which a new run changes some time or count."""

    jobs: pl.DataFrame
    edges: pl.DataFrame
    datasets: pl.DataFrame
    consumers: pl.DataFrame


def cadences_of(occasions: pl.LazyFrame, source: str) -> pl.DataFrame:
    """From one row per run or query, with its start in `at` and its end in `until`."""
    starts = occasions.drop_nulls("at").group_by(_NAME).agg("at", last_seen=pl.max("until"))
    found = starts.collect(engine="streaming").with_row_index()
    gap = pl.col("at").diff().dt.total_seconds()
    gaps = (
        found.lazy()
        .select("index", pl.col("at").list.sort())
        .explode("at")
        .select("index", gap=pl.when(pl.col("index") == pl.col("index").shift()).then(gap))
        .filter(pl.col("gap") >= SAME_OCCASION.total_seconds())
        .group_by("index")
        .agg(median_gap_s=pl.median("gap"), long_gap_s=pl.quantile("gap", 0.99, "higher"))
    )
    counted = found.with_columns(runs=pl.col("at").list.len(), source=pl.lit(source))
    return counted.join(gaps.collect(), on="index", how="left")


def recent_runs(cadences: pl.DataFrame, occasions: pl.LazyFrame, now: datetime | None) -> pl.DataFrame:
    recent = pl.col("at") >= now - RECENT if now else pl.lit(False)
    own = occasions.filter(recent, pl.col("name").is_in(cadences["name"].implode()))
    counts = own.group_by(_NAME).agg(recent=pl.len().cast(pl.Int64)).collect()
    return cadences.join(counts, on=_NAME, how="left").with_columns(pl.col("recent").fill_null(0))


def dated(
    graph: GraphFrames,
    cadences: pl.DataFrame,
    now: datetime | None,
    with_recent: Callable[[pl.DataFrame], pl.DataFrame],
) -> GraphFrames:
    """`cadences` also names the job that each is of. `with_recent` adds their runs of the last 30 days."""
    own = cadences.select(*_JOB, "median_gap_s", "long_gap_s", count="runs", ran_at="last_seen")
    jobs = graph.jobs.join(own, left_on=_NAME, right_on=_JOB, how="left", maintain_order="left").with_columns(
        runs=pl.col("count").fill_null(0), cadence_s="median_gap_s", stale=_is_stale(now)
    )
    by_job = jobs.select("stale", "runs", "ended_at", "outputs", job_namespace="namespace", job_name="name")
    writers = (
        by_job.filter(pl.col("ended_at").is_null(), pl.col("runs") > 0).explode("outputs").unnest("outputs")
    )
    stale = writers.group_by(_NAME).agg(pl.col("stale").all())
    datasets = _with(graph.datasets, stale, _NAME).with_columns(
        stale=pl.col("stale").fill_null(False) & (pl.col("kind") != "view")
    )
    return replace(
        graph,
        jobs=jobs.select(graph.jobs.columns),
        edges=_with(graph.edges, by_job.select(*_JOB, "stale"), _JOB),
        datasets=datasets,
        consumers=_consumers(graph.consumers, datasets, writers, cadences, with_recent),
    )


def _is_stale(now: datetime | None) -> pl.Expr:
    """True after three median gaps with no run, if that also clearly exceeds long gaps such as weekends."""
    if now is None:
        return pl.lit(False)
    silence = (now - pl.max_horizontal("ran_at", "last_seen")).dt.total_microseconds() / 1e6
    usual = pl.max_horizontal(3 * pl.col("median_gap_s"), 1.5 * pl.col("long_gap_s"))
    allowed = usual.clip(_SHORTEST_SILENCE.total_seconds()).fill_null(_SILENCE_AFTER_ONE_RUN.total_seconds())
    return pl.col("count").is_not_null() & (silence > allowed)


def _consumers(
    consumers: pl.DataFrame,
    datasets: pl.DataFrame,
    writers: pl.DataFrame,
    cadences: pl.DataFrame,
    with_recent: Callable[[pl.DataFrame], pl.DataFrame],
) -> pl.DataFrame:
    if consumers.is_empty():
        return consumers
    feeding = writers.select(*_NAME, *_JOB).join(consumers, on=_NAME, how="semi")
    counted = with_recent(cadences.join(feeding, on=_JOB, how="semi")).select(*_JOB, "recent", "last_seen")
    used = (
        feeding.join(counted, on=_JOB)
        .group_by(_NAME)
        .agg(uses=pl.sum("recent"), last_used_at=pl.max("last_seen"))
    )
    return _with(_with(consumers, used, _NAME), datasets.select(*_NAME, "stale"), _NAME)


def _with(rows: pl.DataFrame, values: pl.DataFrame, key: tuple[str, str]) -> pl.DataFrame:
    """The rows with the other columns of `values` in place of their own; null where it has no such key."""
    replaced = [name for name in values.columns if name not in key]
    return rows.drop(replaced).join(values, on=key, how="left", maintain_order="left").select(rows.columns)
