"""Numbers each job's versions, and picks the variants that lineage is built from."""

from dataclasses import fields
from datetime import datetime, timedelta

import polars as pl

from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB, VERSION
from callisto_dagster.runtime.executions.measures import HISTORY
from callisto_dagster.runtime.versions.logic import CODE
from callisto_dagster.runtime.versions.numbering import FoldedRun, assign_versions

# How late a query can reach ACCOUNT_USAGE.QUERY_HISTORY.
HISTORY_LAG = timedelta(minutes=45)
# A version that production returns to this often alternates with the others, and stays current.
_RECURRING_STREAKS = 3
_LOGIC = ("dbt_unique_id", "materialization", "mode", "target", "shape_id", "core_id", "constants", "dates")
_ENVIRONMENT_RANK = pl.col("environment").replace_strict({"production": 0, "preview": 1, "development": 2})


def with_versions(placed: pl.DataFrame) -> pl.DataFrame:
    """The executions by job and in time order, each with its `version_id` and final `mode`."""
    placed = placed.sort(*JOB, "started_at", "execution_id")
    placed = placed.with_columns(job=pl.struct(JOB).rle_id())
    deciding = placed.with_row_index().filter(pl.col("job").is_first_distinct() | ~_is_steady().over("job"))
    columns = [deciding[field.name].to_list() for field in fields(FoldedRun) if field.name != "version_id"]
    runs, start = list(map(FoldedRun, *columns)), 0
    for length in deciding["job"].rle().struct.field("len"):
        assign_versions(runs[start : start + length])
        start += length
    # Only the first execution of a job that never changed was versioned. The others copy its result.
    decided_by = deciding["index"].search_sorted(pl.int_range(placed.height, eager=True), side="right") - 1
    return placed.drop("job").with_columns(
        version_id=pl.Series([run.version_id for run in runs], dtype=pl.String).gather(decided_by),
        mode=pl.Series([run.mode for run in runs], dtype=pl.String).gather(decided_by),
    )


def _is_steady() -> pl.Expr:
    """Whether a job's runs are all in production, and alike in all that a version follows from."""
    return pl.all_horizontal(IN_PRODUCTION.all(), *(pl.col(name).n_unique() == 1 for name in _LOGIC))


def pending(history_ends_at: datetime | None) -> pl.Expr:
    """Whether an execution's queries may still reach the query history. Never so if no history is loaded."""
    if history_ends_at is None:
        return pl.lit(False)
    # A job that names no query and was never found there, as in another account, will not be found later.
    findable = pl.col("names_queries") | (pl.col("duration_source") == HISTORY).any().over(JOB)
    return pl.col("awaits_history") & findable & (pl.col("last_event_at") > history_ends_at - HISTORY_LAG)


def job_versions(executions: pl.DataFrame) -> pl.DataFrame:
    """One numbered row for each version. `executions` is what `with_versions` returns."""
    foremost = executions.filter(_ENVIRONMENT_RANK.eq(_ENVIRONMENT_RANK.min().over(VERSION)))
    versions = foremost.group_by(VERSION, maintain_order=True).agg(
        pl.col("environment").first(),
        pl.col("commit").first(),
        pl.col("repository").drop_nulls().first(),
        first_seen_at=pl.col("started_at").first(),
        last_seen_at=pl.col("started_at").last(),
        executions=pl.len(),
    )
    number = pl.when(IN_PRODUCTION).then(IN_PRODUCTION.cum_sum().over(JOB))
    provisional = pl.when(pl.col("environment") == "preview").then(IN_PRODUCTION.sum().over(JOB) + 1)
    versions = versions.with_columns(version=pl.coalesce(number, provisional))
    versions = versions.join(_current(executions), on=VERSION, how="left")
    return versions.with_columns(pl.col("current").fill_null(False))


def _current(executions: pl.DataFrame) -> pl.DataFrame:
    """The version that ran last and the one that last succeeded, and any that take turns with them."""
    version = pl.col("version_id")
    runs = executions.filter(IN_PRODUCTION).with_columns(
        streak=(version != version.shift().over(JOB)).fill_null(True),
        latest=(version == version.last().over(JOB))
        | (version == version.filter(pl.col("delivered")).last().over(JOB)).fill_null(False),
    )
    summary = runs.group_by(VERSION).agg(
        pl.col("latest").any(),
        pl.col("streak").sum(),
        first=pl.col("started_at").min(),
        last=pl.col("started_at").max(),
    )
    recurs = (pl.col("streak") >= _RECURRING_STREAKS) & (pl.col("last") >= pl.col("first").max().over(JOB))
    return summary.select(*VERSION, current=pl.col("latest") | recurs)


def job_variants(executions: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """Each variant's summary, with the `execution_id` of the execution that stands for it."""
    succeeded = pl.col("delivered")
    # The instances of a mapped task share a version, though each may run SQL of its own.
    own_sql = pl.concat_str("datasets_id", "shape_id", "target", ignore_nulls=True)
    has_own = pl.col("map_index").is_not_null() & ~pl.col("shape_id").str.starts_with(CODE)
    executions = executions.with_columns(datasets_id=pl.when(has_own).then(own_sql).otherwise("datasets_id"))
    variants = executions.group_by(*VERSION, "environment", "mode", "datasets_id", maintain_order=True).agg(
        execution_id=pl.coalesce(
            pl.col("execution_id").filter(succeeded).last(), pl.col("execution_id").last()
        ),
        first_seen_at=pl.col("started_at").min(),
        last_seen_at=pl.col("last_event_at").max(),
        executions=pl.len(),
        completed=succeeded.sum(),
        last_state=pl.col("state").last(),
    )
    return variants.join(versions.select(*VERSION, "version", "current"), on=VERSION)
