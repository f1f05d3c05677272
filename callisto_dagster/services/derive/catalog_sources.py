"""Reads the rows that the graph is built from. Per-run data is first aggregated in polars."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.build.ageing import RECENT, cadences_of
from callisto_dagster.catalog.build.assemble import Sources
from callisto_dagster.catalog.build.consumers import ConsumerQuery
from callisto_dagster.catalog.build.draft import CatalogDraft, latest
from callisto_dagster.catalog.build.facet_schemas import FacetUse
from callisto_dagster.catalog.build.from_account import RoleHierarchy
from callisto_dagster.catalog.build.from_code import DesignTimeRows
from callisto_dagster.catalog.build.from_platforms import Accesses, Loads, WarehouseObjects
from callisto_dagster.catalog.build.query_history import (
    CONSUMER,
    MAX_QUERIES_PER_CONSUMER,
    latest_of_each_shape,
    selects_by_consumer,
)
from callisto_dagster.catalog.build.registry import Registry
from callisto_dagster.catalog.build.schemas import reported_column
from callisto_dagster.identity.identities import Identities
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.names import Job
from callisto_dagster.model.tables import avro, code, events, runtime, snowflake
from callisto_dagster.model.tables.catalog import AssertionRow
from callisto_dagster.model.tables.declare import Row, Table
from callisto_dagster.openlineage.decoding import FacetSets
from callisto_dagster.openlineage.facets import ASSERTIONS
from callisto_dagster.services.account_objects import read_account_scripts, sorted_rows
from callisto_dagster.services.catalog import read_identities, store_now
from callisto_dagster.sql import dialect_name
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.reader import StoreReader

_PRODUCTION = pl.col("environment") == "production"
# The runtime tables treat a tagged SELECT as a job. In the graph it is a consumer's query.
_ONLY_A_SELECT = (
    (pl.col("origin") == "query_history")
    & pl.col("dbt_unique_id").is_null()
    & (pl.col("outputs").list.len() == 0)
)
_DROPS = (
    pl.col("statements").list.eval(pl.element().struct.field("text").str.contains(r"(?i)\bdrop\s")).list.any()
)
_JOB = ("job_namespace", "job_name")
_QUERY = ("namespace", "query_id")


def read_sources(store: StoreReader, config: Config, registry: Registry) -> tuple[CatalogDraft, Sources]:
    """An empty catalog draft, and the sources to fill it from."""
    variants = store.rows(runtime.JOB_VARIANTS, _PRODUCTION, ~_ONLY_A_SELECT | _DROPS)
    uses = _uses(store)
    claimed = store.scan(runtime.FOLDED_RUNS).filter(~_ONLY_A_SELECT).select(query_id="query_ids")
    claimed = claimed.explode("query_id").drop_nulls()
    consumer_code = [*sorted_rows(store, code.CODE_CONSUMERS), *sorted_rows(store, code.WORKBOOKS)]
    selects = _selects(store, claimed, registry, consumer_code)
    shapes = latest_of_each_shape(selects)
    queries = _texts(store, shapes.filter(pl.col("rank") < MAX_QUERIES_PER_CONSUMER))
    newest_select: datetime | None = selects.select(pl.max("until")).item()
    newest = latest(newest_select, *(one.last_seen_at for one in variants), *(use.last_seen for use in uses))
    now = store_now(store, newest)
    read = {query.query_id for query in queries}
    read |= {statement.query_id for one in variants for statement in one.statements if statement.query_id}
    identities = read_identities(store)
    sources = Sources(
        variants=variants,
        uses=uses,
        warehouse=_warehouse(store, read, claimed),
        warehouse_schemas=_changed_schemas(store, snowflake.SCHEMA_HISTORY),
        account_scripts=read_account_scripts(store, identities),
        queries=queries,
        query_roles=_roles(store, selects),
        query_cadences=cadences_of(selects.lazy(), CONSUMER, now),
        avro=sorted_rows(store, avro.AVRO_DATASETS),
        avro_schemas=_changed_schemas(store, avro.AVRO_SCHEMA_HISTORY),
        code=DesignTimeRows(
            sorted_rows(store, code.CODE_DEFINITIONS),
            sorted_rows(store, code.CODE_EXPOSURES),
            sorted_rows(store, code.CODE_BRANCHES),
        ),
        consumer_code=consumer_code,
        registry=registry,
        deleted_jobs=config.catalog.deleted_jobs,
    )
    facets_ids = {use.facets_id for use in uses} | {one.job_facets_id for one in variants}
    facets_ids |= {dataset.facets_id for one in variants for dataset in one.outputs}
    facets_ids |= {dataset.io_facets_id for one in variants if not one.outputs for dataset in one.inputs}
    runs = store.scan(runtime.EXECUTIONS).filter(_PRODUCTION)
    runs = runs.select(*_JOB, at="started_at", until=pl.coalesce("ended_at", "started_at"))
    draft = CatalogDraft(
        identities,
        _facet_sets(store, pl.col("facets_id").is_in(list(filter(None, facets_ids)))),
        {
            identities.namespace(entry.namespace): replace(
                entry, dialect=entry.dialect and dialect_name(entry.dialect)
            )
            for entry in config.namespaces
        },
        now,
        {Job(*key): rhythm for key, rhythm in cadences_of(runs, _JOB, now).items()},
    )
    for name in shapes.filter(pl.col("rank") == MAX_QUERIES_PER_CONSUMER)["consumer"]:
        draft.notes.append(
            f"only the latest {MAX_QUERIES_PER_CONSUMER:,} distinct queries of {name} are read"
        )
    return draft, sources


def _changed_schemas(store: StoreReader, table: Table[Row]) -> list[Row]:
    changed = store.scan(table).filter(pl.col("version") > 1).select("namespace", "name")
    return to_rows(table, store.scan(table).join(changed, on=("namespace", "name"), how="semi").collect())


def _facet_sets(store: StoreReader, wanted: pl.Expr) -> FacetSets:
    texts = store.frame(events.FACET_SETS, wanted).with_columns(pl.col("facets_json").cast(pl.Binary))
    return FacetSets(dict(texts.iter_rows()))


def _datasets_of_runs(store: StoreReader, side: str) -> pl.LazyFrame:
    """One row for each input, or each output, of each production run."""
    facts = ("execution_id", "run_id", "kind", "integration", "state", "delivered")
    runs = store.scan(runtime.FOLDED_RUNS).select(*facts, "started_at", "last_event_at", side)
    others = store.scan(runtime.EXECUTIONS).filter(~_PRODUCTION).select("execution_id")
    return runs.join(others, on="execution_id", how="anti").explode(side).drop_nulls(side).unnest(side)


def _uses(store: StoreReader) -> list[FacetUse]:
    def grouped(rows: pl.LazyFrame, role: str, start: str, end: str, success: pl.Expr) -> pl.LazyFrame:
        by = pl.col("integration") if role in ("inputs", "outputs") else pl.lit(None, pl.String)
        groups = rows.with_columns(integration=by).group_by("namespace", "name", "facets_id", "integration")
        return groups.agg(
            role=pl.lit(role),
            first_seen=pl.min(start),
            last_seen=pl.max(end),
            last_success=pl.when(success).then(end).max(),
            successes=success.sum(),
        ).select(FacetUse._fields)

    always, delivered = pl.col("event_time").is_not_null(), pl.col("delivered")
    not_failed = delivered | (pl.col("state") == "RUNNING")
    written = _datasets_of_runs(store, "outputs").filter(pl.col("kind") != "test")
    designs = store.scan(runtime.JOB_VARIANTS).filter(_PRODUCTION, pl.col("origin") == "job_event")
    designs = designs.select(datasets=pl.concat_list("inputs", "outputs"), event_time="last_seen_at")
    designs = designs.explode("datasets").drop_nulls().unnest("datasets")
    parts = [
        grouped(_datasets_of_runs(store, "inputs"), "inputs", "started_at", "last_event_at", not_failed),
        grouped(written, "outputs", "started_at", "last_event_at", delivered),
        grouped(store.scan(events.DATASET_EVENTS), "described", "event_time", "event_time", always),
        grouped(designs, "designed", "event_time", "event_time", always),
    ]
    rows = (
        row
        for part in parts
        for row in part.filter(~pl.col("name").str.starts_with("@")).collect().iter_rows()
    )
    return [FacetUse(*row) for row in rows]


def _selects(
    store: StoreReader, claimed: pl.LazyFrame, registry: Registry, defined: list[code.CodeConsumerRow]
) -> pl.DataFrame:
    sessions = store.scan(snowflake.SESSIONS).select("namespace", "session_id", "application")
    queries = store.scan(snowflake.QUERIES).join(claimed, on="query_id", how="anti")
    queries = queries.join(sessions, on=("namespace", "session_id"), how="left")
    # ACCESS_HISTORY alone still says who read which columns.
    reads = _unexplained_accesses(store, claimed).filter(~pl.col("writes"))
    reads = reads.select(
        *_QUERY,
        "user",
        "started_at",
        status=pl.lit("success"),
        query_type=pl.lit("SELECT"),
        parameterized_hash="access_id",
    )
    everything = pl.concat([queries, reads], how="diagonal")
    return selects_by_consumer(everything, registry.consumers, defined).collect(engine="streaming")


def _roles(store: StoreReader, selects: pl.DataFrame) -> dict[tuple[str, str], set[str]]:
    """The roles with which each consumer read in its last 30 days, and those that they inherit from."""
    hierarchy = RoleHierarchy(store.rows(snowflake.GRANTS, pl.col("domain").str.ends_with("role")))
    recent = selects.drop_nulls("role").filter(pl.col("at") >= pl.max("at").over(CONSUMER) - RECENT)
    used = recent.group_by(CONSUMER).agg(pl.col("role").unique())
    return {(tool, consumer): hierarchy.held_by(roles) for tool, consumer, roles in used.iter_rows()}


def _texts(store: StoreReader, shapes: pl.DataFrame) -> list[ConsumerQuery]:
    texts = store.scan(snowflake.QUERIES).filter(pl.col("query_id").is_in(shapes["query_id"].implode()))
    texts = texts.select(*_QUERY, "truncated", "database", "schema", text="query_text")
    found = shapes.join(texts.collect(), on=_QUERY, how="left", maintain_order="left")
    return [ConsumerQuery(*row) for row in found.select(ConsumerQuery._fields).iter_rows()]


def _unexplained_accesses(store: StoreReader, claimed: pl.LazyFrame) -> pl.LazyFrame:
    """The accesses of no known run or query. The lists are large, so `writes` only says if there is any."""
    accesses = store.scan(snowflake.ACCESSES).select(
        *_QUERY, "user", "started_at", "access_id", pl.col("writes").list.len() > 0
    )
    accesses = accesses.join(claimed, on="query_id", how="anti")
    return accesses.join(store.scan(snowflake.QUERIES).select(_QUERY), on=_QUERY, how="anti")


def _access_records(store: StoreReader, query_ids: list[str]) -> dict[str, snowflake.AccessRow]:
    wanted = store.scan(snowflake.ACCESSES).filter(pl.col("query_id").is_in(query_ids))
    return {row.query_id: row for row in to_rows(snowflake.ACCESSES, wanted.collect(engine="streaming"))}


def _unclaimed_writes(store: StoreReader, claimed: pl.LazyFrame) -> list[Accesses]:
    writes = _unexplained_accesses(store, claimed).filter("writes").collect(engine="streaming")
    last = (
        writes.with_columns(first_seen=pl.min("started_at").over("namespace", "access_id"))
        .sort("started_at", "query_id")
        .unique(("namespace", "access_id"), keep="last", maintain_order=True)
    )
    records = _access_records(store, last["query_id"].to_list())
    return [
        Accesses(records[query_id], first) for query_id, first in last.select("query_id", "first_seen").rows()
    ]


def _warehouse(store: StoreReader, read: set[str], claimed: pl.LazyFrame) -> WarehouseObjects:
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
        unclaimed_writes=_unclaimed_writes(store, claimed),
        accesses=_access_records(store, list(read)),
    )


def read_assertions(store: StoreReader, identities: Identities) -> Iterator[AssertionRow]:
    """The results of quality assertions: every failure, and each assertion's latest pass."""
    mentions = pl.col("facets_json").str.contains(f'"{ASSERTIONS.name}"', literal=True)
    failed = pl.col("facets_json").str.contains(r'"success"\s*:\s*"?false')
    sets = store.frame(events.FACET_SETS, mentions).select("facets_id", failed=failed)
    if sets.is_empty():
        return
    facets = _facet_sets(store, mentions)
    columns = ("namespace", "name", "execution_id", "run_id", "last_event_at")
    jobs = store.scan(runtime.EXECUTIONS).select("execution_id", *_JOB)
    mentioned = (
        pl.concat(
            _datasets_of_runs(store, side)
            .filter(pl.col("state") != "ABORT")
            .select(*columns, facets_id=column)
            for side in ("inputs", "outputs")
            for column in ("facets_id", "io_facets_id")
        )
        .join(sets.lazy(), on="facets_id")
        .join(jobs, on="execution_id")
    )
    newest = pl.col("last_event_at") == pl.max("last_event_at").over("namespace", "name", "facets_id")
    results = (
        mentioned.filter(pl.col("failed") | newest).sort("last_event_at", "run_id", "facets_id").collect()
    )
    found: dict[object, AssertionRow] = {}
    for namespace, name, _, run_id, time, facets_id, _, job_namespace, job_name in results.iter_rows():
        dataset = identities.dataset(namespace, name)
        for one in ASSERTIONS.or_empty(facets[facets_id]):
            column = reported_column(dataset, one.column) if one.column else None
            found[dataset, column, one.assertion, one.success or (job_namespace, job_name, run_id)] = (
                AssertionRow(
                    namespace=dataset.namespace,
                    name=dataset.name,
                    column=column,
                    assertion=one.assertion,
                    success=one.success,
                    severity=one.severity,
                    checked_at=time,
                    job_namespace=job_namespace,
                    job_name=job_name,
                    run_id=run_id or "",
                )
            )
    yield from found.values()
