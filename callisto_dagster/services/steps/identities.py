"""Gives every reported dataset its one identity, before anything is joined by name."""

from collections.abc import Collection, Iterator
from functools import partial

import polars as pl

from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.merging import Merger, ReportedDataset, linked_namespaces, name_namespaces
from callisto_dagster.identity.partitions import partition_rows
from callisto_dagster.identity.per_run import DatasetUse
from callisto_dagster.model.config.catalog import split_dataset
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import account_namespace
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables import snowflake
from callisto_dagster.model.tables.avro import AVRO_DATASETS
from callisto_dagster.model.tables.catalog import DATASET_IDENTITIES, NAMESPACE_IDENTITIES
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES
from callisto_dagster.model.tables.events import DATASET_EVENTS, FACET_SETS, JOB_EVENTS, RUNS
from callisto_dagster.model.tables.summaries import DATASET_SIGHTINGS
from callisto_dagster.openlineage.decoding import FacetSets
from callisto_dagster.runtime.versions.volatile_literals import stable_name
from callisto_dagster.services.derive.sightings import read_sightings
from callisto_dagster.services.derive.step import Step, since_whole_run
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.changes import Since
from callisto_dagster.store.store import Store

# The cursor when more runs alone change no identity: nothing is renamed, or named after a run.
_SETTLED = "settled"
_NAME = ("namespace", "name", "facets_id")


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    store, since = workspace.store, since_whole_run(workspace, STEP)
    stored = store.frame(DATASET_SIGHTINGS)
    sightings = read_sightings(store, since, stored)
    can_extend = since and cursor == _SETTLED and _platforms_are_unchanged(since)
    if not (can_extend and _add_partitions(store, stored, sightings)):
        cursor = _SETTLED if _merge(workspace, sightings) else ""
    store.replace(DATASET_SIGHTINGS, sightings)
    counted = store.scan(DATASET_IDENTITIES).select(
        names=pl.len(), datasets=pl.struct("namespace", "name").n_unique()
    )
    return Outcome(counted.collect().row(0, named=True), cursor=cursor)


def _platforms_are_unchanged(since: Since) -> bool:
    return (
        since.is_unchanged((INGESTED_NAMESPACES, snowflake.ACCOUNTS))
        and since.is_unchanged([AVRO_DATASETS, snowflake.COLUMNS], ["namespace", "name"])
        and since.is_unchanged([snowflake.TABLES], ["dropped_at"])
    )


def _add_partitions(store: Store, before: pl.DataFrame, now: pl.DataFrame) -> bool:
    """Stores the new names if all are partitions of known folders. False if anything else has changed."""
    before, now = (rows.select(_NAME).unique() for rows in (before, now))
    new = now.join(before, on=_NAME, how="anti", nulls_equal=True)
    if now.height != before.height + new.height or new["facets_id"].is_not_null().any():
        return False
    if new.is_empty():
        return True
    spelling = Identities(store.rows(NAMESPACE_IDENTITIES))
    reported = [Dataset(namespace, name) for namespace, name, _ in new.iter_rows()]
    rows = partition_rows(reported, spelling, store.frame(DATASET_IDENTITIES))
    if rows is not None:
        store.add(DATASET_IDENTITIES, rows)
    return rows is not None


def _merge(workspace: Workspace, sightings: pl.DataFrame) -> bool:
    """Works out every identity, and returns whether more runs alone would leave them as they are."""
    store, config = workspace.store, workspace.config
    linking = store.frame(FACET_SETS, pl.col("facets_id").is_in(sightings["facets_id"].unique().implode()))
    facets = FacetSets({facets_id: text.encode() for facets_id, text in linking.iter_rows()})
    latest = sightings.group_by(_NAME).agg(pl.max("last_seen")).sort(_NAME)
    reports = [ReportedDataset(*row) for row in latest.iter_rows()]
    avro = store.scan(AVRO_DATASETS).select("namespace", "name").collect().rows()
    seen = [*linked_namespaces(reports, facets), *(namespace for namespace, _ in avro)]
    namespaces = name_namespaces(_spellings(config) + _stored_spellings(store), seen)
    spelling = Identities(namespaces)
    listed = store.scan(snowflake.TABLES).filter(pl.col("dropped_at").is_null()).select("namespace", "name")
    listed = pl.concat([listed, store.scan(snowflake.COLUMNS).select("namespace", "name")]).unique()
    tables = {
        spelling.merged(Dataset(spelling.namespace(place), name)) for place, name in listed.collect().rows()
    }
    aliases = {
        Dataset(*split_dataset(alias)): Dataset(*split_dataset(name))
        for alias, name in config.catalog.aliases.items()
    }
    merger = Merger(spelling, tables, {spelling.spelled(*key) for key in avro})
    rows = merger.merge(reports, facets, aliases, partial(_uses, sightings))
    store.replace(NAMESPACE_IDENTITIES, namespaces)
    store.replace(DATASET_IDENTITIES, rows)
    return not merger.is_provisional


def _uses(sightings: pl.DataFrame, datasets: Collection[Dataset]) -> Iterator[DatasetUse]:
    wanted = pl.col("name").is_in(pl.Series([dataset.name for dataset in datasets]).implode())
    groups = sightings.drop_nulls("job_name").filter(wanted)
    found = groups.group_by("namespace", "name", "job_namespace", "job_name", "is_written").agg(
        pl.sum("mentions"), pl.min("first_start"), pl.max("last_start")
    )
    for namespace, name, job_namespace, job_name, *seen in found.iter_rows():
        if (dataset := Dataset(namespace, name)) in datasets:
            yield DatasetUse(dataset, Job(job_namespace, stable_name(job_name)), *seen)


def _spellings(config: Config) -> list[list[str]]:
    accounts = [[one.namespace, *map(account_namespace, one.aliases)] for one in config.snowflake]
    return accounts + [[entry.namespace, *entry.aliases] for entry in config.namespaces]


def _stored_spellings(store: Store) -> list[list[str]]:
    accounts = sorted([row.namespace, *row.aliases] for row in store.rows(snowflake.ACCOUNTS))
    return accounts + sorted([row.namespace] for row in store.rows(INGESTED_NAMESPACES))


STEP = Step(
    "identities",
    "catalog",
    reads=(
        *(RUNS, JOB_EVENTS, DATASET_EVENTS, FACET_SETS, INGESTED_NAMESPACES, AVRO_DATASETS),
        *(snowflake.ACCOUNTS, snowflake.TABLES, snowflake.COLUMNS),
    ),
    writes=(NAMESPACE_IDENTITIES, DATASET_IDENTITIES, DATASET_SIGHTINGS),
    run=_run,
    settings=lambda config: (_spellings(config), config.catalog.aliases),
)
