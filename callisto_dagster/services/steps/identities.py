"""Gives every reported dataset its one identity, before anything is joined by name."""

from collections.abc import Collection, Iterator
from functools import partial

import polars as pl

from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.merging import Merger, ReportedDataset, linked_namespaces, name_namespaces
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
from callisto_dagster.openlineage.decoding import FacetSets
from callisto_dagster.runtime.versions.volatile_literals import stable_name
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.store import Store


def _run(workspace: Workspace, _: str | None) -> Outcome:
    store, config = workspace.store, workspace.config
    linking = store.frame(FACET_SETS, pl.col("facets_json").str.contains('"symlinks"|"previousIdentifier"'))
    facets = FacetSets({facets_id: text.encode() for facets_id, text in linking.iter_rows()})
    sightings = _sightings(store, linking["facets_id"])
    avro = store.scan(AVRO_DATASETS).select("namespace", "name").collect().rows()
    seen = [*linked_namespaces(sightings, facets), *(namespace for namespace, _ in avro)]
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
    rows = Merger(spelling, tables, {spelling.spelled(*key) for key in avro}).merge(
        sightings, facets, aliases, partial(_mentions, store)
    )
    store.replace(NAMESPACE_IDENTITIES, namespaces)
    store.replace(DATASET_IDENTITIES, rows)
    return Outcome({"names": len(rows), "datasets": len({(row.namespace, row.name) for row in rows})})


def _sightings(store: Store, linking: pl.Series) -> list[ReportedDataset]:
    columns = ("namespace", "name", "facets_id", "time")
    parts = [store.scan(DATASET_EVENTS).rename({"event_time": "time"}).select(columns)]
    for table, time in ((RUNS, "last_event_at"), (JOB_EVENTS, "event_time")):
        for side in ("inputs", "outputs"):
            listed = store.scan(table).select(side, time=time).explode(side).drop_nulls(side)
            parts.append(listed.unnest(side).select(columns))
    facets_id = pl.when(pl.col("facets_id").is_in(linking.implode())).then("facets_id")
    latest = pl.concat(parts).group_by("namespace", "name", facets_id).agg(pl.max("time")).sort(columns)
    return [ReportedDataset(*row) for row in latest.collect(engine="streaming").iter_rows()]


def _mentions(store: Store, datasets: Collection[Dataset]) -> Iterator[DatasetUse]:
    wanted = pl.col("name").is_in(pl.Series([dataset.name for dataset in datasets]).implode())
    for side in ("inputs", "outputs"):
        runs = store.scan(RUNS).select("job_namespace", "job_name", "first_event_at", side)
        listed = runs.explode(side).drop_nulls(side).unnest(side).filter(wanted)
        groups = listed.group_by("namespace", "name", "job_namespace", "job_name")
        found = groups.agg(pl.len(), first=pl.min("first_event_at"), last=pl.max("first_event_at")).collect(
            engine="streaming"
        )
        for namespace, name, job_namespace, job_name, *seen in found.iter_rows():
            if (dataset := Dataset(namespace, name)) in datasets:
                yield DatasetUse(dataset, Job(job_namespace, stable_name(job_name)), side == "outputs", *seen)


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
    writes=(NAMESPACE_IDENTITIES, DATASET_IDENTITIES),
    run=_run,
    settings=lambda config: (_spellings(config), config.catalog.aliases),
)
