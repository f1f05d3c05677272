"""Gives every execution its job, environment and version, and writes the versions and variants."""

from collections.abc import Iterator

import polars as pl

from callisto_dagster.identity.naming import dialect_of
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.events import FACET_SETS, JOB_EVENTS, SQL_TEXTS
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.model.tables.runtime import (
    COMMITS,
    EXECUTIONS,
    FOLDED_RUNS,
    JOB_VARIANTS,
    JOB_VERSIONS,
    ExecutionRow,
    JobVariantRow,
    StatementText,
)
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, VERSION, place_executions
from callisto_dagster.runtime.versions.declared import declared_variants
from callisto_dagster.runtime.versions.origins import CodeHistory, with_origins, without_unrelated_commits
from callisto_dagster.runtime.versions.summaries import job_variants, job_versions, pending, with_versions
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.store import Store

_NO_PRODUCTION = (
    "Every run so far looks like a preview or a development run, and only production feeds the graph. "
    'If that is wrong, add an `[[environments.rules]]` entry with `environment = "production"`.'
)
_WIDE = ("statements", "inputs", "outputs", "reported_names", "query_ids", "error")
_UNUSED = ("family", "integration", "job_facets_id")
_ROW_HASH = pl.struct(ExecutionRow.__struct_fields__).hash()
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


# Jobs are versioned in groups of about this many executions, which bounds the memory that it takes.
_EXECUTIONS_AT_ONCE = 50_000


def write_versions(store: Store) -> Outcome:
    pulls = store.rows(PULL_REQUESTS)
    changes = CodeHistory(store.rows(COMMITS), pulls)
    history_ends_at = store.scan(QUERIES).select(pl.coalesce("ended_at", "started_at").max()).collect().item()
    stored = store.scan(EXECUTIONS).select("execution_id", hash=_ROW_HASH).collect()
    placed = place_executions(_folded(store), pulls)
    changed, versions, variants = [], [], []
    for jobs in _whole_jobs(placed):
        executions = with_versions(without_unrelated_commits(jobs, changes))
        versions.append(with_origins(job_versions(executions), executions, changes))
        variants.append(job_variants(executions, versions[-1]))
        numbered = executions.join(versions[-1].select(*VERSION, "version"), on=VERSION)
        rows = to_frame(EXECUTIONS, numbered.with_columns(pending=pending(history_ends_at)))
        changed.append(rows.filter(~_ROW_HASH.is_in(stored["hash"].implode())))
    if (gone := stored.join(placed, on="execution_id", how="anti")["execution_id"]).len():
        store.replace(EXECUTIONS, [], pl.col("execution_id").is_in(gone.implode()))
    count = placed.height
    del placed
    # An upsert rewrites the files from the oldest row that it is given, so it gets only what differs.
    store.upsert(EXECUTIONS, pl.concat(changed))
    every = pl.concat(versions)
    store.replace(JOB_VERSIONS, every)
    declared = to_frame(JOB_VARIANTS, _declared(store))
    store.replace(JOB_VARIANTS, pl.concat([_variants(store, pl.concat(variants)), declared]))
    notes = [_NO_PRODUCTION] if every.height and every.filter(IN_PRODUCTION).is_empty() else []
    return Outcome({"executions": count, "versions": every.height}, notes=notes)


def _folded(store: Store) -> pl.DataFrame:
    folded = store.scan(FOLDED_RUNS).with_columns(names_queries=pl.col("query_ids").list.len() > 0)
    return folded.drop(*_WIDE, *_UNUSED).collect()


def _whole_jobs(placed: pl.DataFrame) -> Iterator[pl.DataFrame]:
    count = placed.height // _EXECUTIONS_AT_ONCE + 1
    groups = placed["job_name"].hash() % count
    return (placed.filter(groups == group) for group in range(count))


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
