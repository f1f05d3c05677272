"""Numbers each job's versions, and picks the variants that lineage is built from."""

from dataclasses import fields
from datetime import datetime, timedelta

import polars as pl

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB, VERSION
from callisto_dagster.runtime.versions.checkpoints import Outlook, checkpoints_of, outlook_of
from callisto_dagster.runtime.versions.folded_run import FoldedRun
from callisto_dagster.runtime.versions.logic import CODE
from callisto_dagster.runtime.versions.numbering import assign_versions

# How late a query can reach ACCOUNT_USAGE.QUERY_HISTORY.
HISTORY_LAG = timedelta(minutes=45)
# A version that production returns to this often alternates with the others, and stays current.
_RECURRING_STREAKS = 3
_LOGIC = ("dbt_unique_id", "materialization", "mode", "target", "shape_id", "core_id", "constants", "dates")
_VERSION = ["job", "version_id"]
_ENVIRONMENT_RANK = pl.col("environment").replace_strict({"production": 0, "preview": 1, "development": 2})


def with_versions(placed: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The executions of whole jobs with their `version_id` and final `mode`, and each job's checkpoint.

    The executions come by job, which `job` numbers, and in time order.
    """
    placed = placed.sort(*JOB, "started_at", "execution_id").with_columns(job=pl.struct(JOB).rle_id())
    starts_job = pl.col("job").ne_missing(pl.col("job").shift())
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _LOGIC)
    has_changed = (~IN_PRODUCTION | (differs & ~starts_job)).any().over("job")
    # Only the first execution of a job that never changed is versioned. The others copy its result.
    deciding = placed.with_row_index().filter(starts_job | has_changed)
    columns = [deciding[field.name].to_list() for field in fields(FoldedRun) if field.name != "version_id"]
    runs, start, outlooks = list(map(FoldedRun, *columns)), 0, []
    for length in deciding["job"].rle().struct.field("len"):
        own = runs[start : start + length]
        outlooks.append(outlook_of(own) if assign_versions(own) else Outlook(is_settled=False))
        start += length
    decided_by = deciding["index"].search_sorted(pl.int_range(placed.height, eager=True), side="right") - 1
    versioned = placed.with_columns(
        version_id=pl.Series([run.version_id for run in runs], dtype=pl.String).gather(decided_by),
        final_mode=pl.Series([run.mode for run in runs], dtype=pl.String).gather(decided_by),
    )
    return versioned.with_columns(mode="final_mode"), checkpoints_of(versioned, outlooks)


def pending(history_ends_at: datetime | None) -> pl.Expr:
    """Whether an execution's queries may still reach the query history. Never so if no history is loaded."""
    if history_ends_at is None:
        return pl.lit(False)
    # A job that names no query and was never found there, as in another account, will not be found later.
    findable = (pl.col("query_ids").list.len() > 0) | pl.col("in_history")
    return pl.col("awaits_history") & findable & (pl.col("last_event_at") > history_ends_at - HISTORY_LAG)


def job_versions(executions: pl.DataFrame) -> pl.DataFrame:
    """One numbered row for each version, with the first pull request that previewed it.

    `executions` is what `with_versions` returns.
    """
    rows = executions.lazy().with_columns(rank=_ENVIRONMENT_RANK)
    foremost = rows.filter(pl.col("rank") == pl.col("rank").min().over(_VERSION))
    versions = foremost.group_by(_VERSION, maintain_order=True).agg(
        pl.col(*JOB, "environment", "commit").first(),
        pl.col("repository").drop_nulls().first(),
        first_seen_at=pl.col("started_at").first(),
        last_seen_at=pl.col("started_at").last(),
        executions=pl.len(),
    )
    number = pl.when(IN_PRODUCTION).then(IN_PRODUCTION.cum_sum().over("job"))
    provisional = pl.when(pl.col("environment") == "preview").then(IN_PRODUCTION.sum().over("job") + 1)
    previews = rows.drop_nulls("pull_request").group_by(_VERSION)
    is_preview = ~IN_PRODUCTION | (pl.col("previewed_at") < pl.col("first_seen_at"))
    return (
        versions.with_columns(version=pl.coalesce(number, provisional))
        .join(_current(rows), on=_VERSION, how="left")
        .join(
            previews.agg(pl.first("pull_request"), previewed_at=pl.first("started_at")),
            on=_VERSION,
            how="left",
        )
        .with_columns(pl.col("current").fill_null(False), pl.when(is_preview).then("pull_request"))
        .collect()
    )


def _current(executions: pl.LazyFrame) -> pl.LazyFrame:
    """The version that ran last and the one that last succeeded, and any that take turns with them."""
    starts_streak = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _VERSION)
    runs = executions.filter(IN_PRODUCTION).with_row_index().with_columns(streak=starts_streak)
    summary = runs.group_by(_VERSION).agg(
        pl.col("streak").sum(),
        ran=pl.max("index"),
        delivered=pl.when("delivered").then("index").max(),
        first=pl.col("started_at").min(),
        last=pl.col("started_at").max(),
    )
    ran_last, delivered_last = (pl.col(name) == pl.max(name).over("job") for name in ("ran", "delivered"))
    recurs = (pl.col("streak") >= _RECURRING_STREAKS) & (pl.col("last") >= pl.col("first").max().over("job"))
    return summary.select(*_VERSION, current=ran_last | delivered_last | recurs)


def versions_after(versions: pl.DataFrame, executions: pl.DataFrame) -> pl.DataFrame:
    """Counts in the executions that `carry_on` gave one of these versions."""
    more = executions.group_by(VERSION).agg(more=pl.len(), more_at=pl.max("started_at"))
    counted = versions.join(more, on=VERSION, how="left").with_columns(
        pl.col("executions") + pl.col("more").fill_null(0),
        last_seen_at=pl.coalesce("more_at", "last_seen_at"),
    )
    return counted.select(versions.columns)


def job_variants(executions: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """Each variant's summary, with the `execution_id` of the execution that stands for it."""
    succeeded = pl.col("delivered")
    # The instances of a mapped task share a version, though each may run SQL of its own.
    own_sql = pl.concat_str("datasets_id", "shape_id", "target", ignore_nulls=True)
    has_own = pl.col("map_index").is_not_null() & ~pl.col("shape_id").str.starts_with(CODE)
    executions = executions.with_columns(datasets_id=pl.when(has_own).then(own_sql).otherwise("datasets_id"))
    key = [*VERSION, "environment", "mode", "datasets_id"]
    variants = executions.group_by(key).agg(
        execution_id=pl.coalesce(pl.col("execution_id").filter(succeeded).last(), pl.last("execution_id")),
        first_seen_at=pl.col("started_at").min(),
        last_seen_at=pl.col("last_event_at").max(),
        executions=pl.len().cast(pl.Int64),
        completed=succeeded.sum().cast(pl.Int64),
        last_state=pl.col("state").last(),
    )
    ids = [digest(*row) for row in variants.select(pl.col(key).fill_null("")).iter_rows()]
    variants = variants.with_columns(variant_id=pl.Series(ids, dtype=pl.String)).drop("datasets_id")
    return variants.join(versions.select(*VERSION, "version", "current"), on=VERSION)


def variants_after(earlier: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    """Joins the summaries of variants with those of their later executions."""
    both = pl.concat([earlier.select(later.columns), later])
    chosen = pl.coalesce(
        pl.col("execution_id").filter(pl.col("completed") > 0).last(), pl.last("execution_id")
    )
    joined = both.group_by("variant_id").agg(
        pl.col(*VERSION, "environment", "mode", "version", "current", "last_state").last(),
        pl.col("executions", "completed").sum(),
        pl.min("first_seen_at"),
        pl.max("last_seen_at"),
        chosen,
    )
    return joined.select(later.columns)
