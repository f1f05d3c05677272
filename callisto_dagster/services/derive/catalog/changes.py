"""Finds what has changed for the graph since it was last written, if that is nothing but runs."""

from collections.abc import Collection
from typing import Any

import polars as pl

from callisto_dagster.catalog.build.dependencies import name_keys
from callisto_dagster.catalog.build.later_runs import (
    GraphChanges,
    changed_datasets,
    changed_jobs,
    listed_datasets,
)
from callisto_dagster.model.tables.catalog import DATASET_IDENTITIES
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import DATASET_EVENTS, FACET_SETS
from callisto_dagster.model.tables.runtime import EXECUTIONS, FOLDED_RUNS, JOB_VARIANTS
from callisto_dagster.services.derive.catalog.history import UsageHistory, graph_variants
from callisto_dagster.store.changes import Since

_FROM_EVENTS = (DATASET_IDENTITIES, JOB_VARIANTS, EXECUTIONS, FOLDED_RUNS, DATASET_EVENTS, FACET_SETS)
_NAME = ("namespace", "name")


def has_only_runs(since: Since, reads: Collection[Table[Any]]) -> bool:
    return since.is_unchanged(table for table in reads if table not in _FROM_EVENTS)


def read_changes(
    since: Since, history: UsageHistory, jobs: pl.DataFrame, datasets: pl.DataFrame
) -> GraphChanges | None:
    """`jobs` and `datasets` are the stored rows of `graph_jobs` and `graph_datasets`."""
    variants, asked = since.changes(JOB_VARIANTS), history.queries.touched
    if variants is None or history.new_names is None or asked is None or asked.height:
        return None
    before, after = graph_variants(variants.removed), graph_variants(variants.added)
    listed = history.names.resolve(listed_datasets(before)), history.names.resolve(listed_datasets(after))
    later_jobs, other_jobs = changed_jobs(before, after, listed, jobs)
    later_uses, other_datasets = changed_datasets(history.earlier_uses, history.uses, datasets)
    looking = _jobs_looking_up(jobs, _changed_names(history, history.new_names, other_datasets))
    return GraphChanges(later_jobs, later_uses, pl.concat([other_jobs, looking]).unique(), other_datasets)


def _changed_names(history: UsageHistory, new_names: pl.DataFrame, changed: pl.DataFrame) -> pl.DataFrame:
    """The names that may resolve otherwise: those of datasets that came or went, and of one run alone."""
    sides = (
        uses.join(changed, on=_NAME, how="semi").select(_NAME).unique()
        for uses in (history.earlier_uses, history.uses)
    )
    differing = pl.concat(sides).unique(keep="none")
    spellings = history.names.known.join(differing, on=_NAME, how="semi")
    reported = pl.concat([spellings, new_names.filter(pl.col("reason") == "run")])
    return pl.concat([differing, reported.select(namespace="reported_namespace", name="reported_name")])


def _jobs_looking_up(jobs: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    keys = pl.Series([key for name in names.iter_rows() for key in name_keys(*name)], dtype=pl.String)
    looking = jobs.select("looked_up", job_namespace="namespace", job_name="name").explode("looked_up")
    return looking.filter(pl.col("looked_up").is_in(keys.implode())).drop("looked_up")
