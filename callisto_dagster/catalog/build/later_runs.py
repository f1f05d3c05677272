"""Tells the changes that only move times forward from those that may alter the graph, and applies the former.

Most new runs repeat their job's latest variant. For those, nothing is held as Python objects.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import polars as pl

from callisto_dagster.catalog.build.dating import GraphFrames
from callisto_dagster.catalog.lineage.dates import column_without_dates
from callisto_dagster.model.tables.summaries import DATASET_USES

_NAME = ("namespace", "name")
_JOB = ("job_namespace", "job_name")
# The columns of a variant that the graph does not read, or reads only as times and counts.
_MOVING = ("last_seen_at", "executions", "completed", "last_state", "execution_id")
_WIDE = ("statements", "inputs", "outputs")


@dataclass(frozen=True)
class GraphChanges:
    # Steady jobs that ran again: `was_at` and `last_seen`, and their SQL as it `was` and as it is in `sql`.
    later_jobs: pl.DataFrame
    # Datasets with a later `last_read_at` or `last_written_at`.
    later_uses: pl.DataFrame
    # Those whose rows have to be worked out again.
    jobs: pl.DataFrame
    datasets: pl.DataFrame


def listed_datasets(variants: pl.DataFrame) -> pl.DataFrame:
    """One row for each input and output of each variant, with its `side` and `position` there."""
    sides = (
        variants.select(
            "variant_id", *_JOB, side=pl.lit(side), dataset=side, has_outputs=pl.col("outputs").list.len() > 0
        )
        for side in ("inputs", "outputs")
    )
    listed = pl.concat(sides).with_columns(position=pl.int_ranges(pl.col("dataset").list.len()))
    return listed.explode("dataset", "position").drop_nulls("dataset").unnest("dataset")


def changed_jobs(
    before: pl.DataFrame, after: pl.DataFrame, listed: tuple[pl.DataFrame, pl.DataFrame], states: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The steady jobs that only ran again, and the others, among those of the variants that changed.

    `listed` is what `listed_datasets` gives for each side, by identity. `states` are rows of `graph_jobs`.
    """
    is_steady = pl.col("variant_id").is_in(states["steady_variant"].implode())
    old, new = (_comparable(rows.filter(is_steady)) for rows in (before, after))
    later = new.join(old, on=("variant_id", "unmoving"), suffix="_before").filter(
        pl.col("completed") > 0,
        pl.col("last_seen_at").is_between(pl.col("last_seen_at_before"), datetime.now(UTC)),
        pl.col("executions") >= pl.col("executions_before"),
    )
    # Input facets count only for a job with no outputs, where they tell a test.
    checks = pl.when(~pl.col("has_outputs")).then("io_facets_id")
    datasets = pl.concat(
        rows.select("variant_id", "side", "position", *_NAME, "facets_id", checks) for rows in listed
    )
    edited = later.filter(pl.col("sql") != pl.col("sql_before"))
    logic, logic_before = (column_without_dates(pl.col(name)) for name in ("sql", "sql_before"))
    later = later.filter(
        ~pl.col("variant_id").is_in(edited.filter(logic != logic_before)["variant_id"].implode())
    )
    later = later.join(datasets.unique(keep="none"), on="variant_id", how="anti")
    others = pl.concat(rows.select("variant_id", *_JOB) for rows in (before, after)).join(
        later, on="variant_id", how="anti"
    )
    jobs = others.select(_JOB).unique()
    later = later.join(jobs, on=_JOB, how="anti")
    return later.select(
        *_JOB, "sql", was="sql_before", was_at="last_seen_at_before", last_seen="last_seen_at"
    ), jobs


def _comparable(variants: pl.DataFrame) -> pl.DataFrame:
    """Each one's times, counts and `sql`, with a hash of all else but its datasets in `unmoving`."""

    def joined(part: pl.Expr) -> pl.Expr:
        return pl.col("statements").list.eval(part).list.join("\n;\n")

    field = pl.element().struct.field
    context = field("query_id", "dialect", "default_database", "default_schema").fill_null("")
    unmoving = variants.select(
        pl.exclude(*_WIDE, *_MOVING, "reported_names"),
        pl.col("reported_names").list.join("\0"),
        context=joined(pl.concat_str(context, separator="\0")),
    )
    return variants.select(
        "variant_id", *_JOB, *_MOVING, sql=joined(field("text")), unmoving=unmoving.hash_rows()
    )


def changed_datasets(
    before: pl.DataFrame, after: pl.DataFrame, states: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The datasets that were only read or written again, and the others whose `dataset_uses` changed.

    `states` are the rows of `graph_datasets`.
    """
    both = after.join(
        before, on=DATASET_USES.key, how="full", nulls_equal=True, coalesce=True, suffix="_before"
    )
    times = ("first_seen", "last_seen", "last_success", "successes")
    changed = both.filter(
        pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_before")) for name in times)
    )
    was_at = pl.coalesce("last_success_before", "last_seen_before")
    is_later = pl.all_horizontal(
        pl.col("first_seen") == pl.col("first_seen_before"),
        pl.col("last_seen") >= pl.col("last_seen_before"),
        pl.col("last_success").eq_missing(pl.col("last_success_before"))
        | (pl.col("last_success") > pl.col("last_success_before")),
        ~pl.col("is_volatile").fill_null(False),
        (was_at > pl.col("contested_until")).fill_null(True),
    )
    judged = changed.join(states, on=_NAME, how="left").with_columns(is_later=is_later.fill_null(False))
    later = judged.filter("is_later").select(
        *_NAME,
        last_read_at=pl.when(pl.col("role") == "inputs").then("last_success"),
        last_written_at=pl.when(pl.col("role") == "outputs").then("last_success"),
    )
    return later, judged.filter(~pl.col("is_later")).select(_NAME).unique()


def moved_forward(graph: GraphFrames, changes: GraphChanges, states: pl.DataFrame) -> GraphFrames:
    """The graph with the times of the later runs. `states` are the rows of `graph_jobs`."""
    later = changes.later_jobs.select(*_JOB, "was_at", now_at="last_seen")
    moved = (
        pl.when(pl.col("last_seen") == pl.col("was_at"))
        .then("now_at")
        .otherwise("last_seen")
        .alias("last_seen")
    )
    jobs = graph.jobs.join(later, left_on=_NAME, right_on=_JOB, how="left", maintain_order="left")
    edges = graph.edges.join(later, on=_JOB, how="left", maintain_order="left")
    links = states.select("links", job_namespace="namespace", job_name="name").join(later, on=_JOB)
    by_sql = (
        links.explode("links")
        .unnest("links")
        .select(
            *_NAME,
            last_read_at=pl.when("follows_read").then("now_at"),
            last_written_at=pl.when("follows_write").then("now_at"),
        )
    )
    used = pl.concat([changes.later_uses, by_sql]).group_by(_NAME).max()
    datasets = graph.datasets.join(used, on=_NAME, how="left", maintain_order="left").with_columns(
        pl.max_horizontal(name, f"{name}_right") for name in ("last_read_at", "last_written_at")
    )
    return replace(
        graph,
        jobs=jobs.with_columns(moved).select(graph.jobs.columns),
        edges=edges.with_columns(moved).select(graph.edges.columns),
        datasets=datasets.select(graph.datasets.columns),
    )


def with_later_sql(scripts: pl.DataFrame, later_jobs: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The scripts with the dates of the later runs, and the jobs whose script is not just what they sent."""
    edited = later_jobs.filter(pl.col("sql") != pl.col("was")).select(
        *_JOB, "was", position=pl.lit(1, pl.Int64), new="sql"
    )
    joined = scripts.join(edited, on=(*_JOB, "position"), how="left", maintain_order="left")
    is_sent = (pl.col("sql") == pl.col("was")).fill_null(False)
    updated = joined.with_columns(sql=pl.when(is_sent).then("new").otherwise("sql")).select(scripts.columns)
    return updated, edited.join(joined.filter(is_sent), on=_JOB, how="anti").select(_JOB)
