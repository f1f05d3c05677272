"""All that the graph needs of runs and queries, as summaries that are updated from the rows that changed."""

from datetime import datetime
from functools import cached_property
from typing import Any

import polars as pl

from callisto_dagster.catalog.build.dating import cadences_of, recent_runs
from callisto_dagster.catalog.build.registry import Registry, usable_entries
from callisto_dagster.identity.identities import Identities
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.tables.catalog import DATASET_IDENTITIES, NAMESPACE_IDENTITIES, QUALITY_ASSERTIONS
from callisto_dagster.model.tables.control import REGISTRY_FILE
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VARIANTS
from callisto_dagster.model.tables.summaries import CADENCES, DATASET_CHECKS, DATASET_USES
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB
from callisto_dagster.services.catalog import store_now
from callisto_dagster.services.derive.catalog import uses
from callisto_dagster.services.derive.catalog.queries import ONLY_A_SELECT, read_unclaimed
from callisto_dagster.store.changes import Since
from callisto_dagster.store.frames import empty_frame, to_frame, to_rows
from callisto_dagster.store.reader import StoreReader
from callisto_dagster.store.store import Store

_DROPS = (
    pl.col("statements").list.eval(pl.element().struct.field("text").str.contains(r"(?i)\bdrop\s")).list.any()
)
_MERGES = ~pl.col("reason").is_in(["same", "spelling"])


def graph_variants(variants: pl.LazyFrame) -> pl.DataFrame:
    """The variants that are jobs of the graph."""
    production = variants.filter(IN_PRODUCTION).collect()
    selects = production.filter(ONLY_A_SELECT)
    return (
        pl.concat([production.filter(~ONLY_A_SELECT), selects.filter(_DROPS)])
        if selects.height
        else production
    )


class UsageHistory:
    """Reads everything if `since` is None. Nothing is stored until `write`."""

    def __init__(self, store: StoreReader, config: Config, since: Since | None) -> None:
        self._store, self._since = store, since
        stored = store.rows(REGISTRY_FILE) if config.catalog.registry else []
        self.registry = usable_entries(stored[0].content) if stored else Registry()
        self.variants = graph_variants(store.scan(JOB_VARIANTS))
        known = store.frame(DATASET_IDENTITIES)
        merges = to_rows(DATASET_IDENTITIES, known.filter(_MERGES))
        self.names = uses.UsedNames(known, Identities(store.rows(NAMESPACE_IDENTITIES), merges))
        self.earlier_uses, self._earlier_checks = self._stored(DATASET_USES), self._stored(DATASET_CHECKS)
        # The identities that have been added, or None if the summaries hold names that have changed.
        self.new_names = self._new_names(since) if since else None
        changed = uses.changed_mentions(store, since) if since and self.new_names is not None else None
        self.uses = uses.read_uses(store, self.names, self.variants, self.earlier_uses, changed)
        self._checks = uses.read_checks(store, self.names, self._earlier_checks, changed)
        self.queries = read_unclaimed(store, since, self.registry)

    def _stored(self, table: Table[Any]) -> pl.DataFrame:
        return self._store.frame(table) if self._since else empty_frame(table)

    def _new_names(self, since: Since) -> pl.DataFrame | None:
        changes = since.changes(DATASET_IDENTITIES)
        if changes is None or changes.has_removed or not since.is_unchanged([NAMESPACE_IDENTITIES]):
            return None
        added = changes.added.collect()
        if added.filter(_MERGES & (pl.col("reason") != "run")).height:
            return None
        # Query history may have used a name, under its spelling alone, before any event reported it.
        rows = to_rows(DATASET_IDENTITIES, added.filter(pl.col("reason") != "same"))
        spelled = (
            (self.names.identities.spelled(row.reported_namespace, row.reported_name), row) for row in rows
        )
        moved = [one.name for one, row in spelled if (one.namespace, one.name) != (row.namespace, row.name)]
        return (
            None
            if self.earlier_uses["name"].is_in(pl.Series(moved, dtype=pl.String).implode()).any()
            else added
        )

    @cached_property
    def cadences(self) -> pl.DataFrame:
        """The rows of `cadences`. Only those of the jobs and consumers that have run are worked out again."""
        columns = (*JOB, "environment", "started_at", "ended_at")
        ran = self._since.changes(EXECUTIONS, columns) if self._since else None
        asked = self.queries.touched
        changed = {
            "executions": None if ran is None else ran.touched.select("job_name").collect().to_series(),
            "queries": None if asked is None or not self._since else asked["consumer"],
        }
        stored, parts = self._stored(CADENCES), []
        for source, names in changed.items():
            touched = pl.lit(True) if names is None else pl.col("name").is_in(names.unique().implode())
            parts.append(stored.filter(pl.col("source") == source, ~touched))
            if names is None or names.len():
                parts.append(to_frame(CADENCES, cadences_of(self._occasions(source).filter(touched), source)))
        return pl.concat(parts)

    def _occasions(self, source: str) -> pl.LazyFrame:
        if source == "queries":
            return self.queries.rows.drop_nulls("tool").select(
                "at", "until", namespace="tool", name="consumer"
            )
        runs = self._store.scan(EXECUTIONS).filter(IN_PRODUCTION)
        until = pl.coalesce("ended_at", "started_at")
        return runs.select(at="started_at", until=until, namespace="job_namespace", name="job_name")

    def recent_runs(self, cadences: pl.DataFrame) -> pl.DataFrame:
        """These rows of `cadences`, with the number of their runs in the last 30 days in `recent`."""
        parts = [cadences.clear().with_columns(recent=pl.lit(0, pl.Int64))]
        for (source,), own in cadences.group_by("source"):
            parts.append(recent_runs(own, self._occasions(str(source)), self.now))
        return pl.concat(parts)

    @cached_property
    def now(self) -> datetime | None:
        """The time of the store's newest event, from which ages are measured."""
        asked = self.cadences.filter(pl.col("source") == "queries")["last_seen"]
        times = pl.concat([asked, self.variants["last_seen_at"], self.uses["last_seen"]])
        return store_now(self._store, times.to_frame().max().item())

    def write(self, store: Store) -> None:
        cadences = self.cadences
        if self._checks is not self._earlier_checks:
            store.replace(QUALITY_ASSERTIONS, list(uses.assertion_rows(store, self._checks)))
            store.replace(DATASET_CHECKS, self._checks)
        store.replace(DATASET_USES, self.uses)
        store.replace(CADENCES, cadences)
        self.queries.write(store)
