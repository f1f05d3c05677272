"""Sorts what has changed since the executions were last given their versions."""

from dataclasses import dataclass

import polars as pl

from callisto_dagster.model.tables.events import JOB_EVENTS
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.model.tables.runtime import COMMITS, FOLDED_RUNS
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.runtime.executions.jobs import JOB, pull_heads
from callisto_dagster.runtime.executions.measures import HISTORY
from callisto_dagster.store.changes import Since
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.reader import StoreReader

# The columns of `folded_runs` that versions and the counts of variants follow from.
_DECIDING = (
    *("execution_id", "started_at", "last_event_at", *JOB, "origin", "kind", "state", "delivered"),
    *("map_index", "dag_run_id", "environment", "pull_request", "repository", "commit", "code_path"),
    *("dbt_unique_id", "materialization", "mode", "target", "shape_id", "core_id", "constants", "dates"),
    "datasets_id",
)
# More changed executions than this are not held in memory at once, and every job is replayed instead.
_MOST_CHANGED = 250_000


def deciding(folded: pl.LazyFrame) -> pl.LazyFrame:
    return folded.select(*_DECIDING, in_history=pl.col("duration_source").eq_missing(HISTORY))


@dataclass(frozen=True)
class VersionChanges:
    # Executions with the columns that `deciding` gives. One that now decides otherwise is in both.
    new: pl.DataFrame
    gone: pl.DataFrame
    # Those that changed only in other columns, as when Snowflake's history brings their figures.
    remeasured: pl.DataFrame
    # The reported jobs that ran a commit whose pull request has been opened or merged.
    reviewed_jobs: pl.DataFrame
    # The names of the jobs whose job events changed, and the ids of the queries that did.
    declared_names: pl.Series
    query_ids: pl.Series
    has_commits: bool
    has_pulls: bool

    @property
    def added(self) -> pl.DataFrame:
        return pl.concat([self.new, self.remeasured])


def read_changes(store: StoreReader, since: Since, heads: pl.DataFrame) -> VersionChanges | None:
    """None if they cannot be had, or are too many. `heads` is what `pull_heads` gives now."""
    folded, queries = since.changes(FOLDED_RUNS), since.changes(QUERIES, ["batch"])
    pulls, commits, declared = since.changes(PULL_REQUESTS), since.changes(COMMITS), since.changes(JOB_EVENTS)
    if folded is None or queries is None or pulls is None or commits is None or declared is None:
        return None
    added, removed = (deciding(rows).head(_MOST_CHANGED).collect() for rows in (folded.added, folded.removed))
    if _MOST_CHANGED in (added.height, removed.height):
        return None
    both = added.join(removed, on=_DECIDING, nulls_equal=True, suffix="_before")
    remeasured = both.filter(pl.col("in_history") | ~pl.col("in_history_before")).select(added.columns)
    earlier_heads = (
        pull_heads(to_rows(PULL_REQUESTS, since.earlier(PULL_REQUESTS).collect())) if pulls else heads
    )
    return VersionChanges(
        new=added.join(remeasured, on="execution_id", how="anti"),
        gone=removed.join(remeasured, on="execution_id", how="anti"),
        remeasured=remeasured,
        reviewed_jobs=_jobs_at(
            store, removed, pl.concat([heads, earlier_heads]).unique(keep="none")["commit"]
        ),
        declared_names=declared.touched.select("job_name").collect().to_series(),
        query_ids=queries.touched.select("query_id").collect().to_series(),
        has_commits=bool(commits),
        has_pulls=bool(pulls),
    )


def _jobs_at(store: StoreReader, removed: pl.DataFrame, commits: pl.Series) -> pl.DataFrame:
    if commits.is_empty():
        return removed.select(JOB).clear()
    ever = (
        rows.filter(pl.col("commit").is_in(commits.implode()))
        for rows in (store.scan(FOLDED_RUNS), removed.lazy())
    )
    return pl.concat(rows.select(JOB) for rows in ever).unique().collect()
