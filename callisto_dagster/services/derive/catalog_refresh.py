"""Builds the graph and writes its tables. In the large tables, only changed parts are rewritten."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from typing import Any

import polars as pl
from msgspec.structs import astuple

from callisto_dagster.catalog.build import edge_rows, node_rows
from callisto_dagster.catalog.build.assemble import Sources, bind_shard, build
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.registry import Registry, usable_entries
from callisto_dagster.catalog.build.schemas import Schema
from callisto_dagster.catalog.graph.coverage import configured_namespaces, coverage_rows
from callisto_dagster.catalog.lineage.cache import Cache
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables import catalog as tables
from callisto_dagster.model.tables.catalog import CacheRow, JobRow, TableEdgeRow, TagRow
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, REGISTRY_FILE
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.snowflake import ACCOUNTS
from callisto_dagster.services.derive.catalog_sources import read_assertions, read_sources
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.frames import schema_of
from callisto_dagster.store.reader import StoreReader
from callisto_dagster.store.store import Store

Rows = Callable[[], Iterable[tuple[object, ...]]]

# Rows held as Python objects at one time.
_CHUNK = 100_000


def refresh_catalog(workspace: Workspace, *, anew: bool) -> Outcome:
    store = workspace.store
    draft, sources, index, contents = _open(store, workspace.config)
    bound = build(draft, sources, index, contents, workspace.progress)
    workspace.progress("writing the graph")
    # The index must never name contents that are not stored: add those first, and drop the unused last.
    stale_contents = _add_contents(store, contents)
    store.replace(tables.LINEAGE_INDEX, [CacheRow(key, index.value(key)) for key in sorted(index.used)])
    jobs = _write_lineage(store, draft, contents, anew)
    datasets = _write_datasets(workspace, draft, jobs, anew)
    if stale_contents:
        store.replace(tables.LINEAGE_CACHE, [], pl.col("key").is_in(stale_contents))
    facts = {"datasets": datasets, "jobs": len(jobs), "scripts bound": bound}
    return Outcome(facts, notes=list(dict.fromkeys(draft.notes)), cursor="built")


def bind_catalog_shard(workspace: Workspace, pinned: StoreReader, shard: Shard) -> Outcome:
    """Binds one shard's SQL into the lineage cache, where the refresh finds and validates it."""
    store = workspace.store
    draft, sources, index, contents = _open(pinned, workspace.config)
    bound = bind_shard(draft, sources, index, contents, shard, workspace.progress)
    # Both writes share one lock, or a refresh could drop the contents before the index names them.
    with store.locked():
        store.add(tables.LINEAGE_CACHE, [CacheRow(*entry) for entry in contents.added.items()])
        store.upsert(tables.LINEAGE_INDEX, [CacheRow(*entry) for entry in index.added.items()])
    return Outcome({"scripts bound": bound})


def _open(store: StoreReader, config: Config) -> tuple[CatalogDraft, Sources, Cache, Cache]:
    stored = store.rows(REGISTRY_FILE) if config.catalog.registry else []
    registry = usable_entries(stored[0].content) if stored else Registry()
    index, contents = (_open_cache(store, table) for table in (tables.LINEAGE_INDEX, tables.LINEAGE_CACHE))
    return *read_sources(store, config, registry), index, contents


def _open_cache(store: StoreReader, table: Table[CacheRow]) -> Cache:
    return Cache(cache(lambda: dict(store.frame(table).iter_rows())))


def _add_contents(store: Store, contents: Cache) -> list[str]:
    """Stores the new cache entries, and returns the stored keys that are no longer used."""
    stored = set(store.scan(tables.LINEAGE_CACHE).select("key").collect()["key"])
    store.add(
        tables.LINEAGE_CACHE, [CacheRow(key, contents.value(key)) for key in sorted(contents.used - stored)]
    )
    return sorted(stored - contents.used)


def _write_lineage(store: Store, draft: CatalogDraft, contents: Cache, anew: bool) -> list[JobRow]:
    ended = {dataset: facts.ended_at for dataset, facts in draft.datasets.items() if facts.ended_at}
    jobs, edges, scripts = [], list[TableEdgeRow](), list[tables.ScriptRow]()
    lineage: dict[str, Rows] = {}
    for job, lineages in draft.by_job().items():
        row = node_rows.job_row(draft, job, lineages)
        if row.inputs or row.outputs or row.problem:
            jobs.append(row)
            scripts += node_rows.script_rows(job, lineages)
            edges += edge_rows.table_edges(job, lineages, ended, row.stale)
            lineage_id = edge_rows.lineage_id(job, lineages, ended)
            if any(one.has_links for _, one in lineages):
                lineage[lineage_id] = partial(
                    edge_rows.column_edges, job, lineages, ended, contents, lineage_id
                )
    _write_parts(store, tables.COLUMN_LINEAGE, "lineage_id", lineage, anew)
    store.replace(tables.TABLE_LINEAGE, edges)
    store.replace(tables.JOB_SCRIPTS, scripts)
    store.replace(tables.JOBS, jobs)
    return jobs


def _write_datasets(workspace: Workspace, draft: CatalogDraft, jobs: list[JobRow], anew: bool) -> int:
    store = workspace.store
    _write_schemas(store, draft, anew)
    counts = store.scan(tables.COLUMNS).group_by("namespace", "name").len().collect()
    writers = node_rows.writers_of(jobs)
    datasets = list(
        node_rows.dataset_rows(draft, writers, {Dataset(*key): count for *key, count in counts.iter_rows()})
    )
    store.replace(tables.DATASETS, datasets)
    store.replace(tables.CONSUMERS, list(node_rows.consumer_rows(draft, datasets, writers)))
    store.replace(tables.TAGS, _tags(draft))
    store.replace(tables.QUALITY_ASSERTIONS, list(read_assertions(store, draft.identities)))
    covered = {
        row.namespace: f"ingest --kind {row.kind}" for row in sorted(store.rows(INGESTED_NAMESPACES), key=str)
    }
    covered = {row.namespace: "Snowflake metadata" for row in store.rows(ACCOUNTS)} | covered
    covered |= configured_namespaces(workspace.config)
    mapped = {draft.identities.namespace(namespace): source for namespace, source in covered.items()}
    reported = [row for row in datasets if not draft.datasets[row.dataset].invented and row.kind != "object"]
    store.replace(
        tables.NAMESPACE_COVERAGE,
        list(coverage_rows(reported, jobs, store.frame(tables.TABLE_LINEAGE), mapped)),
    )
    return len(datasets)


def _tags(draft: CatalogDraft) -> list[TagRow]:
    present = {dataset for dataset, facts in draft.datasets.items() if not facts.ended_at}
    return sorted((tag for tag in draft.tags if Dataset(tag.namespace, tag.name) in present), key=str)


def _write_schemas(store: Store, draft: CatalogDraft, anew: bool) -> None:
    columns: dict[str, Rows] = {}
    for dataset in sorted(draft.datasets):
        if schema := draft.schemas.at(dataset):
            schema_id = packed_digest(dataset, schema.id)
            columns[schema_id] = partial(_column_rows, dataset, schema, schema_id)
    _write_parts(store, tables.COLUMNS, "schema_id", columns, anew)
    versions: dict[str, Rows] = {}
    for dataset, schema in draft.schemas.history():
        schema_id = packed_digest(dataset, schema.source, schema.first_seen, schema.closed, schema.id)
        versions[schema_id] = partial(_version_rows, dataset, schema, schema_id)
    _write_parts(store, tables.SCHEMA_VERSIONS, "schema_id", versions, anew)


def _column_rows(dataset: Dataset, schema: Schema, schema_id: str) -> Iterator[tuple[object, ...]]:
    key, distinct = astuple(dataset), {one.name: one for one in schema.load()}
    for position, one in enumerate(distinct.values(), 1):
        yield *key, one.name, position, one.type, one.description, one.nested, schema_id


def _version_rows(dataset: Dataset, schema: Schema, schema_id: str) -> Iterator[tuple[object, ...]]:
    fields = schema.load()
    names, types = [one.name for one in fields], [one.type or "" for one in fields]
    yield *astuple(dataset), schema.source, schema_id, schema.first_seen, schema.closed, names, types


def _write_parts(store: Store, table: Table[Any], column: str, parts: Mapping[str, Rows], anew: bool) -> None:
    """Makes the table hold exactly `parts`, keyed by the hash in `column`. Stored parts are reused."""
    stored = set(store.scan(table).select(column).unique().collect()[column])
    kept = set() if anew else stored & parts.keys()
    rows = (row for key, make in parts.items() if key not in kept for row in make())
    frames = [pl.DataFrame(schema=schema_of(table))]
    while chunk := list(islice(rows, _CHUNK)):
        frames.append(pl.DataFrame(list(zip(*chunk, strict=True)), schema=schema_of(table), orient="col"))
    if stored - kept:
        store.replace(table, pl.concat(frames), pl.col(column).is_in(list(stored - kept)))
    else:
        store.add(table, pl.concat(frames))
