"""Rebuilds the executions that new runs and queries affect, a few days at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

import polars as pl

from callisto_dagster.identity.naming import dialect_of, split_location, tidy_name
from callisto_dagster.identity.per_run import named_file
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import FACET_SETS, RUNS, SQL_TEXTS, RunRow
from callisto_dagster.model.tables.runtime import FoldedRunRow, SentSql
from callisto_dagster.model.tables.snowflake import CREDITS, QUERIES, SCANS
from callisto_dagster.runtime.executions.describe import Description, ExecutionSetup
from callisto_dagster.runtime.executions.execution import STATEMENT_RUN, Context, ExecutedQuery, ExecutedSql
from callisto_dagster.runtime.executions.fold import fold
from callisto_dagster.runtime.versions.volatile_literals import split_volatile
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.frames import to_rows

BATCHED: tuple[Table[Any], ...] = (RUNS, QUERIES, SCANS, CREDITS)

# Runs and queries held in memory at once, unless a single day has more.
_SLICE_ROWS = 50_000
# A query that no run names by id is matched only to an execution that started this close to it.
_REACH = timedelta(hours=6)
_QUERY_START = pl.coalesce(
    "started_at", pl.col("ended_at") - pl.duration(milliseconds=pl.col("elapsed_ms").fill_null(0))
)
_FACETS_IN_USE = "dbt_model|iceberg"


@dataclass(frozen=True)
class Slice:
    """Recomputed executions.

    They replace the stored rows of the parent runs in `families`, and the query-history rows that started
    in [start, end).
    """

    rows: list[FoldedRunRow]
    families: pl.Series
    start: datetime
    end: datetime


class ExecutionBuilder:
    def __init__(self, workspace: Workspace, done: dict[str, int]) -> None:
        self._store, self._rules = workspace.store, workspace.config.environments.rules
        self._described: dict[ExecutionSetup, Description] = {}
        self._runs = self._run_index(done.get(RUNS.name, 0))
        self._queries = self._query_index(done)

    def _run_index(self, done: int) -> pl.DataFrame:
        """Gives each run its `family`: the parent run for a statement or a Spark action, else its own id."""
        actions = self._store.scan(FACET_SETS).filter(pl.col("facets_json").str.contains(r'"(SQL|RDD)_JOB"'))
        name = pl.col("job_name")
        in_spark = pl.col("job_facets_id").is_in(
            actions.select("facets_id").collect().to_series().implode()
        ) | (pl.col("producer").str.contains("spark") & name.str.starts_with(pl.col("parent_name") + "."))
        family = pl.coalesce(
            pl.when(name.str.contains(STATEMENT_RUN) | in_spark).then("parent_run_id"), "run_id"
        )
        runs = self._store.scan(RUNS).select(
            *RUNS.key, "batch", "first_event_at", pl.col("query_id").str.to_lowercase(), family=family
        )
        return runs.with_columns(
            at=pl.col("first_event_at").min().over("family"),
            new=(pl.col("batch") > done).any().over("family"),
        ).collect()

    def _query_index(self, done: dict[str, int]) -> pl.DataFrame:
        new = pl.concat(
            self._store.scan(table).filter(pl.col("batch") > done.get(table.name, 0)).select("query_id")
            for table in BATCHED[1:]
        ).collect()
        queries = self._store.scan(QUERIES).select("query_id", "batch", at=_QUERY_START).collect()
        return queries.with_columns(
            new=pl.col("query_id").is_in(new.to_series().implode()),
            reported=pl.col("query_id").is_in(self._runs["query_id"].drop_nulls().implode()),
        )

    def slices(self) -> Iterator[Slice]:
        for start, end in _spans(self._changed_days(), self._rows_per_day()):
            yield self._slice(start, end)

    def _changed_days(self) -> list[date]:
        new_queries = self._queries.filter("new")
        touched = pl.col("new") | pl.col("query_id").is_in(new_queries["query_id"].implode())
        times = pl.concat([self._runs.filter(touched)["at"], new_queries["at"].drop_nulls()])
        if self._queries.height:
            times = pl.concat([times - _REACH, times + _REACH])
        return sorted(times.dt.date().unique())

    def _rows_per_day(self) -> dict[date, int]:
        days = pl.concat([self._runs["at"], self._queries["at"].drop_nulls()]).dt.date()
        return dict(days.value_counts().iter_rows())

    def _slice(self, start: datetime, end: datetime) -> Slice:
        within = pl.col("at").is_between(start, end, closed="left")
        if self._queries.height:
            # Nearby executions are built too, so that their queries are not matched to the wanted ones.
            wanted, near = (
                self._runs.filter(within),
                self._runs.filter(pl.col("at").is_between(start - 2 * _REACH, end + 2 * _REACH)),
            )
        else:
            wanted = near = self._runs.filter(within, "new")
        families = self._families(near)
        runs = [run for family in families.values() for run in family]
        context = Context(self._facets(runs), self._sql(runs), self._rules, dialect_of, _spelling)
        kept = set(wanted["family"].to_list())
        if len(self._described) > _SLICE_ROWS:
            self._described.clear()
        rows = [
            row
            for row in fold(families, self._queries_near(start, end, near), context, self._described)
            if (row.family in kept if row.origin == "events" else start <= row.started_at < end)
        ]
        # A run whose parent was named only by a later event leaves an execution of its own to delete.
        parts = wanted.filter(pl.col("run_id") != pl.col("family"))
        adopted = parts.join(self._runs, left_on="run_id", right_on="family", how="anti")["run_id"]
        return Slice(rows, pl.concat([wanted["family"], adopted]).unique(), start, end)

    def _families(self, index: pl.DataFrame) -> dict[str, list[RunRow]]:
        stored = self._store.scan(RUNS).filter(pl.col("batch").is_in(index["batch"].unique().to_list()))
        frame = stored.join(
            index.lazy().select(*RUNS.key, "family"), on=RUNS.key, maintain_order="left"
        ).collect()
        families = defaultdict(list)
        for family, run in zip(frame["family"].to_list(), to_rows(RUNS, frame), strict=True):
            families[family].append(run)
        return families

    def _facets(self, runs: Sequence[RunRow]) -> dict[str | None, str]:
        of_datasets = {d.facets_id for run in runs for d in run.outputs[:1]}
        of_datasets |= {d.io_facets_id for run in runs for d in run.inputs + run.outputs}
        counted = {
            d.facets_id for run in runs for d in run.outputs if d.row_count and dialect_of(d.namespace)
        }
        wanted = _among("facets_id", counted | {run.job_facets_id for run in runs}) | (
            _among("facets_id", of_datasets) & pl.col("facets_json").str.contains(_FACETS_IN_USE)
        )
        return dict(self._store.frame(FACET_SETS, wanted).iter_rows())

    def _sql(self, runs: Sequence[RunRow]) -> dict[str | None, ExecutedSql]:
        texts = self._store.frame(SQL_TEXTS, _among("sql_id", {run.sql_id for run in runs}))
        return {
            sql_id: ExecutedSql(SentSql(sql_id, None, dialect, None, None), *parts)
            for sql_id, dialect, parts in zip(
                texts["sql_id"], texts["dialect"], split_volatile(texts["query"].to_list()), strict=True
            )
        }

    def _queries_near(self, start: datetime, end: datetime, runs: pl.DataFrame) -> list[ExecutedQuery]:
        named = _among("query_id", runs["query_id"])
        index = self._queries.filter(
            named | (~pl.col("reported") & pl.col("at").is_between(start - _REACH, end + _REACH))
        )
        if index.is_empty():
            return []
        wanted = (
            pl.col("batch").is_in(index["batch"].unique().implode()),
            _among("query_id", index["query_id"]),
        )
        # Most of an account's queries are unmarked reads by people and dashboards.
        unmarked_read = (
            (pl.col("query_type") == "SELECT")
            & pl.col("query_tag").is_null()
            & ~pl.col("query_text").str.contains('"node_id"', literal=True)
        )
        frame = self._store.frame(QUERIES, *wanted).filter(named | ~unmarked_read.fill_null(False))
        rows = to_rows(QUERIES, frame.with_columns(started_at=_QUERY_START).unique("query_id"))
        scans = {row.query_id: row.scans for row in self._store.rows(SCANS, wanted[1])}
        credits = dict(self._store.frame(CREDITS, wanted[1]).select("query_id", "credits").iter_rows())
        return [
            ExecutedQuery(
                row,
                ExecutedSql(SentSql(None, row.query_id, "snowflake", row.database, row.schema), *parts)
                if row.query_text
                else None,
                scans.get(row.query_id),
                credits.get(row.query_id),
            )
            for row, parts in zip(rows, split_volatile([row.query_text or "" for row in rows]), strict=True)
        ]


@lru_cache(maxsize=65_536)
def _spelling(namespace: str, name: str) -> str:
    namespace, name = split_location(namespace, name)
    return f"{namespace}/{tidy_name(namespace, name)}{named_file(namespace, name) or ''}"


def _among(column: str, values: Iterable[str | None]) -> pl.Expr:
    return pl.col(column).is_in(pl.Series(list(values), dtype=pl.String).drop_nulls().implode())


def _spans(days: Sequence[date], sizes: dict[date, int]) -> Iterator[tuple[datetime, datetime]]:
    """Groups the changed days into as few spans as fit in memory, leaving out unchanged busy days."""
    changed, first, last, rows = set(days), None, None, 0
    for day in sorted(changed | set(sizes)):
        size = sizes.get(day, 0)
        if first and last and (day not in changed or rows + size > _SLICE_ROWS):
            yield _midnight(first), _midnight(last) + timedelta(days=1)
            first, rows = None, 0
        if day in changed:
            first, last, rows = first or day, day, rows + size
    if first and last:
        yield _midnight(first), _midnight(last) + timedelta(days=1)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
