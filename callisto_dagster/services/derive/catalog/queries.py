"""Keeps `unclaimed_queries`: the narrow rows of the warehouse's queries that are no part of any job."""

from dataclasses import dataclass

import polars as pl

from callisto_dagster.catalog.build.query_history import selects_by_consumer
from callisto_dagster.catalog.build.registry import Registry
from callisto_dagster.model.tables.code import CODE_CONSUMERS, WORKBOOKS
from callisto_dagster.model.tables.control import REGISTRY_FILE
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.model.tables.snowflake import ACCESSES, QUERIES, SESSIONS
from callisto_dagster.model.tables.summaries import UNCLAIMED_QUERIES
from callisto_dagster.services.account_objects import sorted_rows
from callisto_dagster.store.changes import Since
from callisto_dagster.store.frames import empty_frame, to_frame
from callisto_dagster.store.reader import StoreReader
from callisto_dagster.store.store import Store

# The runtime tables treat a tagged SELECT as a job. In the graph it is a consumer's query.
ONLY_A_SELECT = (
    (pl.col("origin") == "query_history")
    & pl.col("dbt_unique_id").is_null()
    & (pl.col("outputs").list.len() == 0)
)
_QUERY = ("namespace", "query_id")


@dataclass(frozen=True)
class UnclaimedQueries:
    """The rows that were worked out anew, and the stored ones that they replace: all, if that is None."""

    stored: pl.LazyFrame
    fresh: pl.DataFrame
    outdated: pl.DataFrame | None

    @property
    def rows(self) -> pl.LazyFrame:
        if self.outdated is None:
            return self.fresh.lazy()
        is_outdated = pl.col("query_id").is_in(self.outdated["query_id"].implode())
        return pl.concat([self.stored.filter(~is_outdated), self.fresh.lazy()])

    @property
    def touched(self) -> pl.DataFrame | None:
        return None if self.outdated is None else pl.concat([self.outdated, self.fresh])

    def write(self, store: Store) -> None:
        if self.outdated is None:
            store.replace(UNCLAIMED_QUERIES, self.fresh)
        else:
            store.upsert(UNCLAIMED_QUERIES, self.fresh, self.outdated)


def read_unclaimed(store: StoreReader, since: Since | None, registry: Registry) -> UnclaimedQueries:
    stored, none = store.scan(UNCLAIMED_QUERIES), empty_frame(UNCLAIMED_QUERIES)
    if not (store.files(QUERIES) or store.files(ACCESSES) or store.files(UNCLAIMED_QUERIES)):
        return UnclaimedQueries(stored, none, none)
    ids = _changed_ids(store, since) if since else None
    if ids is None:
        return UnclaimedQueries(stored, _unclaimed(store, registry, pl.lit(True)), None)
    if ids.is_empty():
        return UnclaimedQueries(stored, none, none)
    changed = pl.col("query_id").is_in(ids.implode())
    return UnclaimedQueries(stored, _unclaimed(store, registry, changed), stored.filter(changed).collect())


def _changed_ids(store: StoreReader, since: Since) -> pl.Series | None:
    """None if the consumer of any query may have changed."""
    if not (
        since.is_unchanged([REGISTRY_FILE], ["content"])
        and since.is_unchanged([CODE_CONSUMERS, WORKBOOKS], ["name", "signatures"])
    ):
        return None
    queries, accesses = since.changes(QUERIES, ["batch"]), since.changes(ACCESSES, ["batch"])
    sessions = since.changes(SESSIONS, ["application"])
    runs = since.changes(FOLDED_RUNS, ["origin", "dbt_unique_id", "outputs", "query_ids"])
    if queries is None or accesses is None or sessions is None or runs is None:
        return None
    changed = [queries.touched, accesses.touched, _claimed(runs.touched)]
    if sessions:
        changed.append(store.scan(QUERIES).join(sessions.touched, on=SESSIONS.key, how="semi"))
    return (
        pl.concat(rows.select("query_id") for rows in changed)
        .unique()
        .collect(engine="streaming")
        .to_series()
    )


def _claimed(folded: pl.LazyFrame) -> pl.LazyFrame:
    return folded.filter(~ONLY_A_SELECT).select(query_id="query_ids").explode("query_id").drop_nulls()


def _unclaimed(store: StoreReader, registry: Registry, among: pl.Expr) -> pl.DataFrame:
    claimed = _claimed(store.scan(FOLDED_RUNS)).filter(among).collect(engine="streaming").lazy()
    sessions = store.scan(SESSIONS).select("namespace", "session_id", "application")
    listed = store.scan(QUERIES).filter(among)
    queries = listed.join(claimed, on="query_id", how="anti").join(sessions, on=SESSIONS.key, how="left")
    # ACCESS_HISTORY alone still says who read which columns. Its lists are large, and are not kept.
    accesses = (
        store.scan(ACCESSES)
        .filter(among)
        .select(*_QUERY, "batch", "user", "started_at", "access_id", pl.col("writes").list.len() > 0)
        .join(claimed, on="query_id", how="anti")
        .join(listed.select(_QUERY), on=_QUERY, how="anti")
        .collect(engine="streaming")
    )
    reads = (
        accesses.lazy().filter(~pl.col("writes")).drop("writes").rename({"access_id": "parameterized_hash"})
    )
    reads = reads.with_columns(status=pl.lit("success"), query_type=pl.lit("SELECT"))
    defined = [*sorted_rows(store, CODE_CONSUMERS), *sorted_rows(store, WORKBOOKS)]
    selects = selects_by_consumer(pl.concat([queries, reads], how="diagonal"), registry.consumers, defined)
    writes = accesses.filter("writes").select(*_QUERY, "batch", "access_id", at="started_at")
    return to_frame(
        UNCLAIMED_QUERIES, pl.concat([selects.collect(engine="streaming"), writes], how="diagonal")
    )
