"""Brings the graph up to date: by moving times forward, by working out a part again, or as a whole."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import polars as pl

from callisto_dagster.catalog.build.assemble import bind_shard, build
from callisto_dagster.catalog.build.dating import GraphFrames, dated
from callisto_dagster.catalog.build.gathering import Gathering, gather
from callisto_dagster.catalog.build.later_runs import moved_forward, with_later_sql
from callisto_dagster.catalog.build.parts import is_local
from callisto_dagster.catalog.graph.coverage import configured_namespaces, coverage_of
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables import catalog as tables
from callisto_dagster.model.tables.catalog import CacheRow
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.snowflake import ACCOUNTS
from callisto_dagster.model.tables.summaries import GRAPH_DATASETS, GRAPH_JOBS
from callisto_dagster.services.derive.catalog.changes import read_changes
from callisto_dagster.services.derive.catalog.history import UsageHistory
from callisto_dagster.services.derive.catalog.part import GraphPartBuilder, StoredGraph
from callisto_dagster.services.derive.catalog.part_drafts import GatheredParts, LocalParts, PartDrafts
from callisto_dagster.services.derive.catalog.sources import read_sources
from callisto_dagster.services.derive.catalog.writing import DraftWriter, Frames
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.changes import Since
from callisto_dagster.store.reader import StoreReader

_DATED: tuple[Table[Any], ...] = (tables.JOBS, tables.TABLE_LINEAGE, tables.DATASETS, tables.CONSUMERS)


class _Cursor(msgspec.Struct):
    """What the last pass over the whole graph found."""

    # Events alone make the graph, so that a part of it can be gathered by itself.
    is_local: bool
    # Some job was deleted as of the store's newest event, which any new run moves.
    ends_now: bool
    notes: list[str]
    # As in `Gathering`.
    matches_id: str = ""


def refresh_catalog(
    workspace: Workspace, cursor: str | None, since: Since | None, *, only_runs: bool
) -> Outcome:
    """`only_runs` says that neither the other sources nor the lineage cache have changed `since`."""
    refresh = _Refresh(workspace, UsageHistory(workspace.store, workspace.config, since))
    last = msgspec.json.decode(cursor, type=_Cursor) if cursor else None
    if not (since and only_runs and last and not last.ends_now and refresh.update(since, last)):
        last = refresh.build_whole(anew=cursor is None)
    return Outcome(refresh.write(), notes=last.notes, cursor=msgspec.json.encode(last).decode())


def bind_catalog_shard(workspace: Workspace, pinned: StoreReader, shard: Shard) -> Outcome:
    """Binds one shard's SQL into the lineage cache, where the refresh finds and validates it."""
    store, (index, contents) = workspace.store, _open_caches(pinned)
    draft, sources = read_sources(pinned, workspace.config, UsageHistory(pinned, workspace.config, None))
    bound = bind_shard(gather(draft, sources, index, contents), shard, workspace.progress)
    # Both writes share one lock, or a refresh could drop the contents before the index names them.
    with store.locked():
        _add_to_caches(workspace, index, contents)
    return Outcome({"scripts bound": bound})


def _open_caches(store: StoreReader) -> tuple[LineageCache, LineageCache]:
    def opened(table: Table[CacheRow]) -> LineageCache:
        return LineageCache(lambda: dict(zip(*map(pl.Series.to_list, store.frame(table)), strict=True)))

    return opened(tables.LINEAGE_INDEX), opened(tables.LINEAGE_CACHE)


def _add_to_caches(workspace: Workspace, index: LineageCache, contents: LineageCache) -> None:
    workspace.store.add(tables.LINEAGE_CACHE, contents.rows(contents.added))
    workspace.store.upsert(tables.LINEAGE_INDEX, index.rows(index.added))


class _Refresh:
    def __init__(self, workspace: Workspace, history: UsageHistory) -> None:
        self._workspace, self._store, self._history = workspace, workspace.store, history
        self._index, self._contents = _open_caches(self._store)
        # The rows of the tables that may have changed.
        self._frames = Frames()
        self._states = Frames()
        self._bound = self._rebuilt = 0

    def update(self, since: Since, last: _Cursor) -> bool:
        """Returns False, having written nothing, if the changes need a pass over the whole graph."""
        store = self._store
        stored = StoredGraph(store.frame(GRAPH_JOBS), store.frame(GRAPH_DATASETS))
        if (changes := read_changes(since, self._history, stored.jobs, stored.datasets)) is None:
            return False
        frames = Frames()
        if (changes.later_jobs["sql"] != changes.later_jobs["was"]).any():
            frames[tables.JOB_SCRIPTS], others = with_later_sql(
                store.frame(tables.JOB_SCRIPTS), changes.later_jobs
            )
            changes = replace(changes, jobs=pl.concat([changes.jobs, others]))
        part = None
        if changes.jobs.height or changes.datasets.height:
            if (drafts := self._part_drafts(last, stored)) is None:
                return False
            used_so_far = set(self._index.used)
            part, self._bound = GraphPartBuilder(self._history, stored, drafts).build(changes), drafts.bound
            if part is None:
                # What only the drafts have used must go from both caches together.
                self._index.used, self._contents.used = used_so_far, set()
                return False
        graph = moved_forward(GraphFrames(*map(store.frame, _DATED)), changes, stored.jobs)
        frames |= dict(zip(_DATED, vars(graph).values(), strict=True))
        self._states = {GRAPH_JOBS: stored.jobs, GRAPH_DATASETS: stored.datasets}
        if part:
            draft, scope = part
            _add_to_caches(self._workspace, self._index, self._contents)
            for table, rows in DraftWriter(store, draft, self._contents, scope, anew=False).write().items():
                earlier = (self._states | frames).get(table)
                earlier = store.frame(table) if earlier is None else earlier
                frames[table] = pl.concat([earlier.filter(~scope.holds(table)), rows])
            self._rebuilt = len(scope.jobs)
        self._frames = frames
        return True

    def _part_drafts(self, last: _Cursor, stored: StoredGraph) -> PartDrafts | None:
        if last.is_local:
            return LocalParts(self._store, self._workspace.config, self._history, self._index, self._contents)
        if self._whole.matches_id != last.matches_id:
            return None
        return GatheredParts(self._whole, stored.datasets, self._index, self._contents)

    @cached_property
    def _whole(self) -> Gathering:
        draft, sources = read_sources(self._store, self._workspace.config, self._history)
        return gather(draft, sources, self._index, self._contents)

    def build_whole(self, *, anew: bool) -> _Cursor:
        workspace, store, index, contents = self._workspace, self._store, self._index, self._contents
        whole, draft = self._whole, self._whole.draft
        self._bound += build(whole, contents, workspace.progress)
        workspace.progress("writing the graph")
        # The index must never name contents that are not stored: add those first, and drop the unused last.
        unused = contents.unused(store.scan(tables.LINEAGE_CACHE).select("key").collect()["key"])
        store.add(tables.LINEAGE_CACHE, contents.rows(contents.used & contents.added.keys()))
        store.replace(tables.LINEAGE_INDEX, index.rows(index.used))
        self._frames = DraftWriter(store, draft, contents, None, anew=anew).write()
        if unused:
            store.replace(tables.LINEAGE_CACHE, [], pl.col("key").is_in(unused))
        self._rebuilt = self._frames[tables.JOBS].height
        notes = list(dict.fromkeys(draft.notes))
        local = whole.sources.are_events_alone and is_local(draft)
        return _Cursor(local, draft.dependencies.ends_now, notes, whole.matches_id)

    def write(self) -> dict[str, int]:
        history, states = self._history, self._states | self._frames
        graph = GraphFrames(*(self._frames[table] for table in _DATED))
        graph = dated(
            graph, _cadences_by_job(history.cadences, states[GRAPH_JOBS]), history.now, history.recent_runs
        )
        invented = states[GRAPH_DATASETS].filter("is_invented")
        reported = graph.datasets.join(invented, on=tables.DATASETS.key, how="anti").filter(
            pl.col("kind") != "object"
        )
        coverage = coverage_of(reported, graph.jobs, graph.edges, self._mapped_namespaces())
        frames = self._frames | dict(zip(_DATED, vars(graph).values(), strict=True))
        for table, rows in frames.items():
            self._store.replace(table, rows)
        self._store.replace(tables.NAMESPACE_COVERAGE, coverage)
        history.write(self._store)
        counts = {"datasets": graph.datasets.height, "jobs": graph.jobs.height}
        return counts | {"scripts bound": self._bound, "jobs rebuilt": self._rebuilt}

    def _mapped_namespaces(self) -> dict[str, str]:
        ingested = sorted(self._store.rows(INGESTED_NAMESPACES), key=str)
        covered = {row.namespace: "Snowflake metadata" for row in self._store.rows(ACCOUNTS)}
        covered |= {row.namespace: f"ingest --kind {row.kind}" for row in ingested}
        covered |= configured_namespaces(self._workspace.config)
        return {self._history.names.identities.namespace(name): source for name, source in covered.items()}


def _cadences_by_job(cadences: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    """A job's cadence is that of its executions, else that of the queries that it stands for."""
    ran = cadences.filter(pl.col("source") == "executions").with_columns(
        job_namespace="namespace", job_name="name"
    )
    asking = jobs.drop_nulls("tool").select(
        namespace="tool", name="consumer", job_namespace="namespace", job_name="name"
    )
    asked = cadences.filter(pl.col("source") == "queries").join(asking, on=("namespace", "name"))
    return pl.concat([ran, asked.join(ran, on=("job_namespace", "job_name"), how="anti")])
