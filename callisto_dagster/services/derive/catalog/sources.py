"""Reads the rows that the whole graph is built from. Runs and queries come summed up."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.build.consumers import ConsumerQuery
from callisto_dagster.catalog.build.dating import RECENT
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.facet_schemas import FacetUse
from callisto_dagster.catalog.build.from_account import RoleHierarchy
from callisto_dagster.catalog.build.from_code import DesignTimeRows
from callisto_dagster.catalog.build.from_platforms import Accesses, Loads, WarehouseObjects
from callisto_dagster.catalog.build.gathering import Sources
from callisto_dagster.catalog.build.query_history import (
    CONSUMER,
    MAX_QUERIES_PER_CONSUMER,
    latest_of_each_shape,
)
from callisto_dagster.identity.identities import Identities
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.names import Job
from callisto_dagster.model.tables import avro, code, runtime, snowflake
from callisto_dagster.model.tables.declare import Row, Table
from callisto_dagster.services.account_objects import read_account_scripts, sorted_rows
from callisto_dagster.services.catalog import read_identities
from callisto_dagster.services.derive.catalog.history import UsageHistory
from callisto_dagster.services.derive.catalog.uses import read_facets
from callisto_dagster.sql import dialect_name
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.reader import StoreReader
from callisto_dagster.store.writes import around

_QUERY = ("namespace", "query_id")


def read_sources(store: StoreReader, config: Config, history: UsageHistory) -> tuple[CatalogDraft, Sources]:
    """An empty catalog draft, and the sources to fill it from."""
    variants = to_rows(runtime.JOB_VARIANTS, history.variants)
    uses = list(map(FacetUse._make, history.uses.select(FacetUse._fields).iter_rows()))
    selects = history.queries.rows.drop_nulls("tool")
    shapes = latest_of_each_shape(selects)
    queries = _texts(store, shapes.filter(pl.col("rank") < MAX_QUERIES_PER_CONSUMER))
    read = {query.query_id for query in queries}
    read |= {statement.query_id for one in variants for statement in one.statements if statement.query_id}
    identities = read_identities(store)
    asked = history.cadences.filter(pl.col("source") == "queries").select("namespace", "name", "last_seen")
    sources = Sources(
        variants=variants,
        uses=uses,
        warehouse=_warehouse(store, read, history.queries.rows.drop_nulls("access_id")),
        warehouse_schemas=_changed_schemas(store, snowflake.SCHEMA_HISTORY),
        account_scripts=read_account_scripts(store, identities),
        queries=queries,
        query_roles=_roles(store, selects),
        last_queries={(tool, consumer): at for tool, consumer, at in asked.iter_rows()},
        avro=sorted_rows(store, avro.AVRO_DATASETS),
        avro_schemas=_changed_schemas(store, avro.AVRO_SCHEMA_HISTORY),
        code=DesignTimeRows(
            sorted_rows(store, code.CODE_DEFINITIONS),
            sorted_rows(store, code.CODE_EXPOSURES),
            sorted_rows(store, code.CODE_BRANCHES),
        ),
        consumer_code=[*sorted_rows(store, code.CODE_CONSUMERS), *sorted_rows(store, code.WORKBOOKS)],
        registry=history.registry,
    )
    draft = new_draft(store, config, identities, variants, uses, history.cadences, history.now)
    for name in shapes.filter(pl.col("rank") == MAX_QUERIES_PER_CONSUMER)["consumer"]:
        draft.notes.append(
            f"only the latest {MAX_QUERIES_PER_CONSUMER:,} distinct queries of {name} are read"
        )
    return draft, sources


def new_draft(
    store: StoreReader,
    config: Config,
    identities: Identities,
    variants: Sequence[runtime.JobVariantRow],
    uses: Sequence[FacetUse],
    cadences: pl.DataFrame,
    now: datetime | None,
) -> CatalogDraft:
    """An empty draft, with the facets that these variants and uses name."""
    facets_ids = {use.facets_id for use in uses} | {one.job_facets_id for one in variants}
    facets_ids |= {dataset.facets_id for one in variants for dataset in one.outputs}
    unwriting = (dataset for one in variants if not one.outputs for dataset in one.inputs)
    facets_ids.update(*((dataset.facets_id, dataset.io_facets_id) for dataset in unwriting))
    namespaces = {
        identities.namespace(entry.namespace): replace(
            entry, dialect=entry.dialect and dialect_name(entry.dialect)
        )
        for entry in config.namespaces
    }
    repeated = cadences.filter(pl.col("source") == "executions", pl.col("runs") > 1)
    return CatalogDraft(
        identities,
        read_facets(store, pl.Series(list(facets_ids), dtype=pl.String)),
        namespaces,
        now,
        set(map(Job, repeated["namespace"].to_list(), repeated["name"].to_list())),
        config.catalog.deleted_jobs,
    )


def _changed_schemas(store: StoreReader, table: Table[Row]) -> list[Row]:
    changed = store.scan(table).filter(pl.col("version") > 1).select("namespace", "name")
    return to_rows(table, store.scan(table).join(changed, on=("namespace", "name"), how="semi").collect())


def _roles(store: StoreReader, selects: pl.LazyFrame) -> dict[tuple[str, str], set[str]]:
    """The roles with which each consumer read in its last 30 days, and those that they inherit from."""
    hierarchy = RoleHierarchy(store.rows(snowflake.GRANTS, pl.col("domain").str.ends_with("role")))
    last = (
        selects.drop_nulls("role").group_by(*CONSUMER, "role").agg(pl.max("at")).collect(engine="streaming")
    )
    used = last.filter(pl.col("at") >= pl.max("at").over(CONSUMER) - RECENT).group_by(CONSUMER).agg("role")
    return {(tool, consumer): hierarchy.held_by(roles) for tool, consumer, roles in used.iter_rows()}


def _texts(store: StoreReader, shapes: pl.DataFrame) -> list[ConsumerQuery]:
    wanted = pl.col("query_id").is_in(shapes["query_id"].implode())
    texts = store.scan(snowflake.QUERIES).filter(around(snowflake.QUERIES, shapes), wanted)
    texts = texts.select(*_QUERY, "truncated", "database", "schema", text="query_text")
    found = shapes.join(texts.collect(engine="streaming"), on=_QUERY, how="left", maintain_order="left")
    return [ConsumerQuery(*row) for row in found.select(ConsumerQuery._fields).iter_rows()]


def _access_records(store: StoreReader, query_ids: list[str]) -> dict[str, snowflake.AccessRow]:
    wanted = store.scan(snowflake.ACCESSES).filter(
        pl.col("query_id").is_in(query_ids) if query_ids else False
    )
    return {row.query_id: row for row in to_rows(snowflake.ACCESSES, wanted.collect(engine="streaming"))}


def _unclaimed_writes(store: StoreReader, writes: pl.LazyFrame) -> list[Accesses]:
    groups = writes.sort("at", "query_id").group_by("namespace", "access_id")
    last = groups.agg(pl.last("at", "query_id"), first_seen=pl.min("at")).sort("at", "query_id").collect()
    records = _access_records(store, last["query_id"].to_list())
    return [
        Accesses(records[query_id], first) for query_id, first in last.select("query_id", "first_seen").rows()
    ]


def _warehouse(store: StoreReader, read: set[str], unclaimed_writes: pl.LazyFrame) -> WarehouseObjects:
    loaded = pl.col("status").fill_null("loaded").str.ends_with("loaded")
    folder = pl.concat_str(
        pl.col("location").str.strip_chars_end("/"),
        pl.col("file_name").str.extract("^(.*)/"),
        separator="/",
        ignore_nulls=True,
    )
    loads = store.scan(snowflake.LOADS).filter(loaded, pl.col("location").is_not_null())
    loads = loads.group_by("namespace", "name", "pipe", location=folder).agg(
        first_seen=pl.min("loaded_at"), last_seen=pl.max("loaded_at")
    )
    return WarehouseObjects(
        tables=sorted_rows(store, snowflake.TABLES),
        columns=store.frame(snowflake.COLUMNS),
        views=sorted_rows(store, snowflake.VIEWS),
        dependencies=sorted_rows(store, snowflake.DEPENDENCIES),
        stages=sorted_rows(store, snowflake.STAGES),
        pipes=sorted_rows(store, snowflake.PIPES),
        external_tables=sorted_rows(store, snowflake.EXTERNAL_TABLES),
        tags=sorted_rows(store, snowflake.TAGS),
        loads=[Loads(*row) for row in loads.sort(Loads._fields).collect().iter_rows()],
        unclaimed_writes=_unclaimed_writes(store, unclaimed_writes),
        accesses=_access_records(store, list(read)),
    )
