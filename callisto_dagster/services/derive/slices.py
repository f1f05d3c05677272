"""Finds the runs and queries whose executions must be rebuilt, in slices that fit in memory.

A run's *family* is its parent run if it is a statement or a Spark action, and else its own id. A family is
always folded whole. Of earlier history only a few ids are read, to find the rest of a family.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import polars as pl

from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import FACET_SETS, RUNS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.model.tables.snowflake import CREDITS, QUERIES, SCANS
from callisto_dagster.runtime.executions.execution import STATEMENT_RUN
from callisto_dagster.services.derive.batches import (
    BatchRange,
    after_batch,
    among,
    batch_ranges,
    batch_sizes,
    rows_that_fit,
)
from callisto_dagster.store.reader import StoreReader

BATCHED: tuple[Table[Any], ...] = (RUNS, QUERIES, SCANS, CREDITS)
QUERY_START = pl.coalesce(
    "started_at", pl.col("ended_at") - pl.duration(milliseconds=pl.col("elapsed_ms").fill_null(0))
)

# Runs and queries held in memory at once, unless a single batch or day has more.
_SLICE_ROWS, _SLICE_BYTES = 50_000, 150_000_000
# A query that no run names by id is matched only to an execution that started this close to it.
_REACH = timedelta(hours=6)
# Folding fewer runs than this takes less time than to look for earlier ones that they repeat.
_FEWEST_TO_COMPARE = 500
_LOOK_BACK = timedelta(hours=36)
_NAMED_QUERY = pl.col("query_id").str.to_lowercase()


@dataclass(frozen=True)
class Slice:
    # The key, batch and family of the runs whose executions are wanted, and of all runs to fold with them.
    wanted: pl.DataFrame
    runs: pl.DataFrame
    # The id and batch of the queries to fold, and whether a run names each.
    queries: pl.DataFrame | None = None
    # The executions that only query history shows are wanted if they started in [start, end).
    span: tuple[datetime, datetime] | None = None
    # Like `runs`: runs of the same jobs that were folded earlier, each into an execution by itself.
    earlier: pl.DataFrame | None = None

    @property
    def in_span(self) -> pl.Expr:
        return pl.col("started_at").is_between(*self.span, "left") if self.span else pl.lit(False)

    @property
    def covers(self) -> pl.Expr:
        """A filter for the rows of `folded_runs` that this slice decides on."""
        from_history = pl.col("origin") == "query_history"
        return (~from_history & among("family", self.wanted["family"])) | (from_history & self.in_span)


class Slices:
    """`done` gives, for each table in BATCHED, the last batch that has been folded."""

    def __init__(self, store: StoreReader, done: Mapping[str, int]) -> None:
        self._store, self._done = store, done
        self._new = {t.name: after_batch(store, t, done.get(t.name, 0)) for t in BATCHED}
        self._runs, self._family = store.scan(RUNS), _family(store)
        self._max_rows = _SLICE_ROWS
        self._sizes = batch_sizes(self._new[RUNS.name])
        if len(self._sizes) > 1:
            self._max_rows = rows_that_fit(self._runs, "run_facets_json", _SLICE_BYTES, _SLICE_ROWS)

    def of(self, shard: Shard) -> Iterator[Slice]:
        """Queries are matched to runs by time, so with any in the store a slice is a span of days."""
        if self._store.count(QUERIES):
            for start, end in _spans(shard.cut(self._changed_days()), self._rows_per_day(), self._max_rows):
                yield self._of_days(start, end)
            return
        ours = shard.cut(self._sizes, [size for _, size in self._sizes])
        for batches in batch_ranges(ours, self._max_rows):
            yield self._of_batches(batches)

    def replaced(self, part: Slice, store: StoreReader) -> pl.DataFrame:
        """The rows of `folded_runs` that go, unless the slice gives them again."""
        # A run whose parent was named only by a later event leaves an execution of its own behind.
        adopted = part.wanted.filter(pl.col("run_id") != pl.col("family"))["run_id"]
        families = pl.concat([part.wanted["family"], adopted])
        stored = store.scan(FOLDED_RUNS) if part.span else store.scan_holding(FOLDED_RUNS, families)
        found = stored.filter(among("family", families) | part.in_span)
        rows = found.select("execution_id", "family", "origin", "started_at").collect()
        rows = rows.select("execution_id", "family", covered=part.covers)
        rows = rows.filter(pl.col("covered") | among("family", adopted))
        if (doubtful := rows.filter(~pl.col("covered"))["family"]).is_empty():
            return rows
        return rows.filter(pl.col("covered") | ~among("family", self._members(doubtful)["family"]))

    def _index(self, runs: pl.LazyFrame) -> pl.DataFrame:
        return runs.select(*RUNS.key, "batch", "first_event_at", _NAMED_QUERY, family=self._family).collect()

    def _members(self, families: pl.Series, *where: pl.Expr) -> pl.DataFrame:
        """The runs of these families."""
        related = self._store.scan_holding(RUNS, families)
        related = related.filter(*where, among("run_id", families) | among("parent_run_id", families))
        return self._index(related).filter(among("family", families))

    def _with_families(self, runs: pl.LazyFrame) -> pl.DataFrame:
        """The runs and the rest of their families, each with the time `at` which its family began."""
        members = self._members(runs.select(self._family.unique()).collect().to_series())
        return members.with_columns(at=pl.col("first_event_at").min().over("family"))

    def _of_batches(self, batches: BatchRange) -> Slice:
        """A family is folded with its last batch."""
        runs, batch = self._index(self._new[RUNS.name].filter(batches.holds)), pl.col("batch")
        latest, elsewhere = self._latest_ids(runs), (batch < batches.first) | (batch > batches.last)
        # One search of the history serves both.
        found = pl.concat([runs, self._members(pl.concat([runs["family"], latest]), elsewhere)])
        later = found.filter(batch > batches.last)["family"]
        ours = found.filter(among("family", runs["family"]), ~among("family", later))
        is_alone = pl.col("family").is_unique() & (pl.col("family") == pl.col("run_id"))
        earlier = found.filter(among("family", latest), is_alone, batch <= self._done.get(RUNS.name, 0))
        return Slice(ours, ours, earlier=earlier)

    def _latest_ids(self, runs: pl.DataFrame) -> pl.Series:
        """The latest folded run of each of these runs' jobs, unless queries may have gone into its row."""
        done = self._done.get(RUNS.name)
        if not done or self._done.get(QUERIES.name) or runs.height < _FEWEST_TO_COMPARE:
            return runs["run_id"].clear()
        at, is_folded = pl.col("first_event_at"), pl.col("batch") <= done
        since = runs.select(at.median() - _LOOK_BACK).item()
        recent = self._runs.filter(is_folded, at >= since, among("job_name", runs["job_name"].unique()))
        latest = recent.group_by("job_namespace", "job_name").agg(pl.col("run_id").sort_by(at).last())
        return latest.collect()["run_id"]

    def _changed_days(self) -> list[date]:
        changed = pl.concat(self._new[table.name].select("query_id") for table in BATCHED[1:])
        queries = self._store.scan(QUERIES).join(changed, on="query_id", how="semi")
        days = _days_around(queries.select(at=QUERY_START))
        for batches in batch_ranges(self._sizes, _SLICE_ROWS):
            days |= _days_around(self._with_families(self._runs.filter(batches.holds)).lazy())
        earlier = self._runs.filter(pl.col("batch") < self._sizes[0][0]) if self._sizes else self._runs
        naming = earlier.join(queries, left_on=_NAMED_QUERY, right_on="query_id", how="semi")
        for batches in batch_ranges(batch_sizes(naming), _SLICE_ROWS):
            days |= _days_around(self._with_families(naming.filter(batches.holds)).lazy())
        return sorted(days)

    def _rows_per_day(self) -> dict[date, int]:
        times = self._runs.select(at="first_event_at"), self._store.scan(QUERIES).select(at=QUERY_START)
        return dict(pl.concat(times).drop_nulls().group_by(pl.col("at").dt.date()).len().collect().rows())

    def _of_days(self, start: datetime, end: datetime) -> Slice:
        # Nearby executions are built too, so that their queries are not matched to the wanted ones.
        nearby = start - 2 * _REACH, end + 2 * _REACH
        runs = self._with_families(self._runs.filter(pl.col("first_event_at").is_between(*nearby)))
        runs = runs.filter(pl.col("at").is_between(*nearby))
        named = among("query_id", runs["query_id"])
        index = self._store.scan(QUERIES).filter(named | QUERY_START.is_between(start - _REACH, end + _REACH))
        queries = index.select("query_id", "batch", named=named).collect()
        unnamed = queries.filter(~pl.col("named"))["query_id"]
        # A run that names a query keeps it, however far away that run is.
        taken = self._runs.select(_NAMED_QUERY).filter(among("query_id", unnamed)).collect().to_series()
        wanted = runs.filter(pl.col("at").is_between(start, end, closed="left"))
        return Slice(wanted, runs, queries.filter(~among("query_id", taken)), (start, end))


def _family(store: StoreReader) -> pl.Expr:
    actions = store.scan(FACET_SETS).filter(pl.col("facets_json").str.contains(r'"(SQL|RDD)_JOB"'))
    name = pl.col("job_name")
    in_spark = among("job_facets_id", actions.select("facets_id").collect().to_series()) | (
        pl.col("producer").str.contains("spark") & name.str.starts_with(pl.col("parent_name") + ".")
    )
    return pl.coalesce(pl.when(name.str.contains(STATEMENT_RUN) | in_spark).then("parent_run_id"), "run_id")


def _days_around(times: pl.LazyFrame) -> set[date]:
    at = pl.col("at")
    ends = times.drop_nulls("at").select(first=(at - _REACH).dt.date(), last=(at + _REACH).dt.date())
    return {day for days in ends.unique().collect().rows() for day in days}


def _spans(
    days: Sequence[date], sizes: dict[date, int], max_rows: int
) -> Iterator[tuple[datetime, datetime]]:
    """Groups the changed days into as few spans as fit in memory, leaving out unchanged busy days."""
    changed, first, last, rows = set(days), None, None, 0
    for day in sorted(changed | set(sizes)):
        size = sizes.get(day, 0)
        if first and last and (day not in changed or rows + size > max_rows):
            yield _midnight(first), _midnight(last) + timedelta(days=1)
            first, rows = None, 0
        if day in changed:
            first, last, rows = first or day, day, rows + size
    if first and last:
        yield _midnight(first), _midnight(last) + timedelta(days=1)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
