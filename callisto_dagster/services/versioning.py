"""Gives every execution its job, environment and version, and sums them up."""

import polars as pl

from callisto_dagster.catalog.naming import dialect_of
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.events import FACET_SETS, JOB_EVENTS, SQL_TEXTS
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.model.tables.runtime import (
    COMMITS,
    EXECUTIONS,
    FOLDED_RUNS,
    JOB_VARIANTS,
    JOB_VERSIONS,
    JobVariantRow,
    StatementText,
)
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.runtime.declared import declared_variants
from callisto_dagster.runtime.jobs import IN_PRODUCTION, VERSION, place_executions
from callisto_dagster.runtime.origins import Changes, with_origins, without_unrelated_commits
from callisto_dagster.runtime.summaries import job_variants, job_versions, pending, with_versions
from callisto_dagster.sql.fingerprint import digest
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.store import Store

_NO_PRODUCTION = (
    "Every run so far looks like a preview or a development run, and only production feeds the graph. "
    'If that is wrong, add an `[[environments.rules]]` entry with `environment = "production"`.'
)
_WIDE = ("statements", "inputs", "outputs", "reported_names", "query_ids", "error")
_DESCRIBING = (
    "origin",
    "kind",
    "integration",
    "dbt_unique_id",
    "materialization",
    "target",
    "repository",
    "code_path",
    "job_facets_id",
)


def write_versions(store: Store) -> Outcome:
    pulls = store.rows(PULL_REQUESTS)
    folded = (
        store.scan(FOLDED_RUNS)
        .with_columns(names_queries=pl.col("query_ids").list.len() > 0)
        .drop(_WIDE)
        .collect()
    )
    changes = Changes(store.rows(COMMITS), pulls)
    executions = with_versions(without_unrelated_commits(place_executions(folded, pulls), changes))
    versions = with_origins(job_versions(executions), executions, changes)
    history_ends_at = store.scan(QUERIES).select(pl.coalesce("ended_at", "started_at").max()).collect().item()
    numbered = executions.join(versions.select(*VERSION, "version"), on=VERSION)
    _write_executions(store, numbered.with_columns(pending=pending(history_ends_at)))
    store.replace(JOB_VERSIONS, versions)
    variants = [
        _variants(store, job_variants(executions, versions)),
        to_frame(JOB_VARIANTS, _declared(store)),
    ]
    store.replace(JOB_VARIANTS, pl.concat(variants))
    notes = [_NO_PRODUCTION] if versions.height and versions.filter(IN_PRODUCTION).is_empty() else []
    return Outcome({"executions": executions.height, "versions": versions.height}, notes=notes)


def _write_executions(store: Store, executions: pl.DataFrame) -> None:
    stored = store.scan(EXECUTIONS).select("execution_id").collect()
    if stored.join(executions, on="execution_id", how="anti").height:
        store.replace(EXECUTIONS, executions)
        return
    # An upsert rewrites the files from the oldest row that it is given, so it gets only what differs.
    rows = to_frame(EXECUTIONS, executions)
    store.upsert(
        EXECUTIONS, rows.filter(~rows.hash_rows().is_in(store.frame(EXECUTIONS).hash_rows().implode()))
    )


def _variants(store: Store, summaries: pl.DataFrame) -> pl.DataFrame:
    chosen = pl.col("execution_id").is_in(summaries["execution_id"].implode())
    details = store.scan(FOLDED_RUNS).filter(chosen).select("execution_id", *_DESCRIBING, *_WIDE).collect()
    variants = summaries.join(details, on="execution_id")
    keys = variants.select(*VERSION, "environment", pl.col("mode").fill_null(""), "datasets_id").iter_rows()
    variants = variants.with_columns(variant_id=pl.Series([digest(*key) for key in keys], dtype=pl.String))
    return to_frame(JOB_VARIANTS, _with_texts(store, variants))


def _with_texts(store: Store, variants: pl.DataFrame) -> pl.DataFrame:
    sent = variants.select("variant_id", "statements").explode("statements").drop_nulls().unnest("statements")
    from_events = store.scan(SQL_TEXTS).filter(pl.col("sql_id").is_in(sent["sql_id"].implode()))
    from_history = store.scan(QUERIES).filter(pl.col("query_id").is_in(sent["query_id"].implode()))
    texts = (
        sent.join(
            from_events.select("sql_id", "query").collect(), on="sql_id", how="left", maintain_order="left"
        )
        .join(
            from_history.select("query_id", "query_text").unique("query_id").collect(),
            on="query_id",
            how="left",
            maintain_order="left",
        )
        .with_columns(text=pl.coalesce("query", "query_text", pl.lit("")))
        .group_by("variant_id")
        .agg(statements=pl.struct(StatementText.__struct_fields__))
    )
    return (
        variants.drop("statements")
        .join(texts, on="variant_id", how="left")
        .with_columns(pl.col("statements").fill_null([]))
    )


def _declared(store: Store) -> list[JobVariantRow]:
    events = store.rows(JOB_EVENTS)
    if not events:
        return []
    facets = store.frame(FACET_SETS, pl.col("facets_id").is_in([e.job_facets_id or "" for e in events]))
    texts = store.rows(SQL_TEXTS, pl.col("sql_id").is_in([event.sql_id or "" for event in events]))
    return declared_variants(
        events, dict(facets.iter_rows()), {text.sql_id: text for text in texts}, dialect_of
    )
