"""Reads the runs and queries of one slice, and folds them into executions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from callisto_dagster.identity.naming import dialect_of, split_location, tidy_name
from callisto_dagster.identity.per_run import named_file
from callisto_dagster.model.config.catalog import EnvironmentRule
from callisto_dagster.model.tables.events import FACET_SETS, RUNS, SQL_TEXTS, RunRow
from callisto_dagster.model.tables.runtime import FOLDED_RUNS, SentSql
from callisto_dagster.model.tables.snowflake import CREDITS, QUERIES, SCANS
from callisto_dagster.runtime.executions.describe import Description, ExecutionSetup
from callisto_dagster.runtime.executions.execution import Context, ExecutedQuery, ExecutedSql
from callisto_dagster.runtime.executions.fold import fold, fold_alone
from callisto_dagster.runtime.executions.repeats import copied_rows, with_facts, with_groups
from callisto_dagster.runtime.versions.volatile_literals import split_volatile
from callisto_dagster.services.derive.batches import among
from callisto_dagster.services.derive.slices import QUERY_START, Slice
from callisto_dagster.store.frames import to_frame, to_rows
from callisto_dagster.store.reader import StoreReader

_MAX_DESCRIBED = 50_000
_FACETS_IN_USE = "dbt_model|iceberg"


class ExecutionBuilder:
    def __init__(self, store: StoreReader, rules: tuple[EnvironmentRule, ...]) -> None:
        self._store, self._rules = store, rules
        self._described: dict[ExecutionSetup, Description] = {}
        self._forget_groups()

    def _forget_groups(self) -> None:
        # For each group of like runs in the slices so far, one row, and the holes of its SQL that count.
        self._groups = to_frame(FOLDED_RUNS, []).with_columns(group=pl.Series([], dtype=pl.UInt64))
        self._holes: dict[int, Sequence[int]] = {}

    def rows(self, part: Slice) -> pl.DataFrame:
        """The rows of `folded_runs` that the slice covers."""
        if len(self._described) > _MAX_DESCRIBED:
            self._described.clear()
        if self._groups.height > _MAX_DESCRIBED:
            self._forget_groups()
        earlier = part.runs.clear() if part.earlier is None else part.earlier
        runs, queries = self._runs(pl.concat([earlier, part.runs])), self._queries(part.queries)
        context = Context(self._facets(runs), self._sql(runs), self._rules, dialect_of, _spelling)
        frames = []
        # Which queries are a run's own depends on its times, so with any about, no two runs are alike.
        if not queries:
            runs, is_earlier = with_groups(runs, context.sql), among("family", earlier["family"])
            runs, earlier = runs.filter(~is_earlier), runs.filter(is_earlier)
            self._learn_stored(earlier.filter(_in_groups_of(runs), ~_in_groups_of(self._groups)))
            self._learn_repeated(runs, context)
            copied = to_frame(FOLDED_RUNS, [])
            if (repeats := runs.filter(_in_groups_of(self._groups))).height:
                copied = to_frame(FOLDED_RUNS, copied_rows(repeats, self._groups, self._holes, context.sql))
            frames, runs = [copied], runs.filter(~among("family", copied["family"]))
        frames.append(to_frame(FOLDED_RUNS, fold(_by_family(runs), queries, context, self._described)))
        return pl.concat(frames).filter(part.covers)

    def _learn_stored(self, earlier: pl.DataFrame) -> None:
        """Keeps the stored rows of these runs for their groups, if others can copy them."""
        if earlier.is_empty():
            return
        datasets = pl.col("inputs").list.len() + pl.col("outputs").list.len()
        groups = earlier.select("family", "group", reported=datasets)
        recent = pl.col("started_at") >= earlier["first_event_at"].min()
        stored = self._store.frame(FOLDED_RUNS, recent, among("family", groups["family"]))
        # A row does not show which of its SQL's dates count, nor which datasets were scratch tables.
        is_plain = (pl.col("dates").fill_null("") == "") & (datasets == pl.col("reported"))
        rows = stored.join(groups, on="family").filter(is_plain).drop("reported").unique("group")
        self._groups = pl.concat([self._groups, rows])

    def _learn_repeated(self, runs: pl.DataFrame, context: Context) -> None:
        """Folds the first run of each new group that has several."""
        group = pl.col("group")
        is_first = group.is_not_null() & group.is_duplicated() & group.is_first_distinct()
        firsts = runs.filter(is_first & ~_in_groups_of(self._groups))
        rows, keys = [], []
        for key, run in zip(firsts["group"], to_rows(RUNS, firsts), strict=True):
            row, description = fold_alone(run, context, self._described)
            # A copy has its run's datasets as they are, so none of them may be a scratch table.
            if not description.transient:
                rows.append(row)
                keys.append(key)
                self._holes[key] = description.logic.holes
        folded = to_frame(FOLDED_RUNS, rows).with_columns(group=pl.Series(keys, dtype=pl.UInt64))
        self._groups = pl.concat([self._groups, folded])

    def _runs(self, index: pl.DataFrame) -> pl.DataFrame:
        stored = self._store.scan(RUNS).filter(pl.col("batch").is_in(index["batch"].unique().to_list()))
        runs = with_facts(stored.collect().filter(among("run_id", index["run_id"])))
        # A join of the whole rows would copy every long text.
        families = index.select(*RUNS.key, "family")
        found = runs.select(RUNS.key).join(families, on=RUNS.key, how="left", maintain_order="left")
        return runs.with_columns(found["family"]).drop_nulls("family")

    def _facets(self, runs: pl.DataFrame) -> dict[str | None, str]:
        inputs, outputs = (runs[side].explode().struct.unnest() for side in ("inputs", "outputs"))
        first_outputs = runs["outputs"].list.first().struct.field("facets_id")
        of_datasets = pl.concat([first_outputs, inputs["io_facets_id"], outputs["io_facets_id"]]).unique()
        with_rows = outputs.filter(pl.col("row_count") > 0).select("namespace", "facets_id").unique()
        counted = {facets_id for namespace, facets_id in with_rows.rows() if dialect_of(namespace)}
        wanted = among("facets_id", counted | set(runs["job_facets_id"].unique())) | (
            among("facets_id", of_datasets) & pl.col("facets_json").str.contains(_FACETS_IN_USE)
        )
        return dict(self._store.frame(FACET_SETS, wanted).iter_rows())

    def _sql(self, runs: pl.DataFrame) -> dict[str | None, ExecutedSql]:
        texts = self._store.frame(SQL_TEXTS, among("sql_id", runs["sql_id"].unique()))
        return {
            sql_id: ExecutedSql(SentSql(sql_id, None, dialect, None, None), *parts)
            for sql_id, dialect, parts in zip(
                texts["sql_id"], texts["dialect"], split_volatile(texts["query"].to_list()), strict=True
            )
        }

    def _queries(self, index: pl.DataFrame | None) -> Sequence[ExecutedQuery]:
        if index is None or index.is_empty():
            return []
        wanted = among("query_id", index["query_id"])
        # Most of an account's queries are unmarked reads by people and dashboards.
        unmarked_read = (
            (pl.col("query_type") == "SELECT")
            & pl.col("query_tag").is_null()
            & ~pl.col("query_text").str.contains('"node_id"', literal=True)
        )
        frame = self._store.frame(QUERIES, pl.col("batch").is_in(index["batch"].unique().implode()), wanted)
        frame = frame.filter(
            among("query_id", index.filter("named")["query_id"]) | ~unmarked_read.fill_null(False)
        )
        rows = to_rows(QUERIES, frame.with_columns(started_at=QUERY_START).unique("query_id"))
        scans = {row.query_id: row.scans for row in self._store.rows(SCANS, wanted)}
        credits = dict(self._store.frame(CREDITS, wanted).select("query_id", "credits").iter_rows())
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


def _in_groups_of(others: pl.DataFrame) -> pl.Expr:
    return pl.col("group").is_in(others["group"].implode())


def _by_family(runs: pl.DataFrame) -> dict[str, list[RunRow]]:
    families = defaultdict(list)
    for family, run in zip(runs["family"].to_list(), to_rows(RUNS, runs), strict=True):
        families[family].append(run)
    return families


@lru_cache(maxsize=65_536)
def _spelling(namespace: str, name: str) -> str:
    namespace, name = split_location(namespace, name)
    return f"{namespace}/{tidy_name(namespace, name)}{named_file(namespace, name) or ''}"
