"""Completes the rows of `job_variants` with the SQL and datasets of the execution that stands for each."""

import polars as pl

from callisto_dagster.identity.naming import dialect_of
from callisto_dagster.model.tables.events import FACET_SETS, JOB_EVENTS, SQL_TEXTS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS, JOB_VARIANTS, StatementText
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.runtime.versions.declared import declared_variants
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.reader import StoreReader
from callisto_dagster.store.writes import around

_DETAILS = (
    *("origin", "kind", "integration", "dbt_unique_id", "materialization", "target", "repository"),
    *("code_path", "job_facets_id", "reported_names", "statements", "inputs", "outputs"),
)


def with_details(
    store: StoreReader, summaries: pl.DataFrame, reusable: pl.DataFrame, starts: pl.DataFrame
) -> pl.DataFrame:
    """Details that no `reusable` variant has are read, for executions whose `started_at` is in `starts`."""
    known = summaries.join(reusable.select("execution_id", *_DETAILS), on="execution_id")
    missing = summaries.join(reusable, on="execution_id", how="anti")
    wanted = starts.join(missing, on="execution_id", how="semi")
    details = store.scan(FOLDED_RUNS).filter(
        around(FOLDED_RUNS, wanted), pl.col("execution_id").is_in(wanted["execution_id"].implode())
    )
    read = missing.join(
        details.select("execution_id", *_DETAILS).collect(engine="streaming"), on="execution_id"
    )
    return pl.concat([to_frame(JOB_VARIANTS, known), _with_texts(store, read)])


def with_queries_reread(store: StoreReader, variants: pl.DataFrame, query_ids: pl.Series) -> pl.DataFrame:
    if query_ids.is_empty():
        return variants
    sent = variants.select("variant_id", "statements").explode("statements").unnest("statements")
    changed = sent.filter(pl.col("query_id").is_in(query_ids.implode()))["variant_id"]
    is_changed = pl.col("variant_id").is_in(changed.implode())
    return pl.concat([variants.filter(~is_changed), _with_texts(store, variants.filter(is_changed))])


def _with_texts(store: StoreReader, variants: pl.DataFrame) -> pl.DataFrame:
    sent = variants.select("variant_id", "statements").explode("statements").drop_nulls().unnest("statements")
    for table, key, text in ((SQL_TEXTS, "sql_id", "query"), (QUERIES, "query_id", "query_text")):
        ids = sent[key].drop_nulls()
        texts = store.scan(table).filter(pl.col(key).is_in(ids.implode()) if ids.len() else False)
        found = texts.select(key, text).collect(engine="streaming").unique(key)
        sent = sent.join(found, on=key, how="left", maintain_order="left")
    statements = (
        sent.with_columns(text=pl.coalesce("query", "query_text", pl.lit("")))
        .group_by("variant_id")
        .agg(statements=pl.struct(StatementText.__struct_fields__))
    )
    completed = variants.drop("statements").join(statements, on="variant_id", how="left")
    return to_frame(JOB_VARIANTS, completed.with_columns(pl.col("statements").fill_null([])))


def declared(store: StoreReader, stored: pl.DataFrame, changed_names: pl.Series | None) -> pl.DataFrame:
    """The variants of job events. Those of jobs with other names than these stay as they are stored."""
    stored = stored.filter(pl.col("origin") == "job_event")
    if changed_names is None:
        events = store.rows(JOB_EVENTS)
    elif changed_names.len():
        events = store.rows(JOB_EVENTS, pl.col("job_name").is_in(changed_names.implode()))
        stored = stored.filter(~pl.col("reported_names").list.first().is_in(changed_names.implode()))
    else:
        events = []
    if not events:
        return stored
    facets = store.frame(FACET_SETS, pl.col("facets_id").is_in([e.job_facets_id or "" for e in events]))
    texts = store.rows(SQL_TEXTS, pl.col("sql_id").is_in([event.sql_id or "" for event in events]))
    rows = declared_variants(
        events, dict(facets.iter_rows()), {text.sql_id: text for text in texts}, dialect_of
    )
    return pl.concat([stored, to_frame(JOB_VARIANTS, rows)])
