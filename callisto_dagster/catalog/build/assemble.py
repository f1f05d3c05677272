"""From what every source says to one estate."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from callisto_dagster.catalog.build import from_platforms as platforms
from callisto_dagster.catalog.build.ageing import end_jobs, note_uses
from callisto_dagster.catalog.build.consumers import Consumers, Queries, mark_reported
from callisto_dagster.catalog.build.corrections import apply_registry
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.facet_schemas import Use
from callisto_dagster.catalog.build.from_code import DesignTimeRows, add_code, merge_code_by_output
from callisto_dagster.catalog.build.from_events import add_uses
from callisto_dagster.catalog.build.from_jobs import add_jobs
from callisto_dagster.catalog.build.job_spec import Cadence
from callisto_dagster.catalog.build.registry import Registry
from callisto_dagster.catalog.build.wildcards import wildcard_activities
from callisto_dagster.catalog.lineage.cache import Cache
from callisto_dagster.catalog.lineage.job_lineage import is_inlined
from callisto_dagster.catalog.lineage.lineage_order import Readings
from callisto_dagster.catalog.lineage.resolver import Resolver
from callisto_dagster.model.names import Job
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.staging import EACH_RUN, has_generated_id
from callisto_dagster.model.tables.avro import AvroDatasetRow
from callisto_dagster.model.tables.runtime import JobVariantRow
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow


@dataclass(frozen=True)
class Sources:
    """Runs and queries are those of production."""

    variants: Sequence[JobVariantRow]
    uses: Sequence[Use]
    warehouse: platforms.WarehouseObjects
    warehouse_schemas: Sequence[SchemaHistoryRow]
    queries: Sequence[Queries]
    query_rhythms: Mapping[tuple[str, str], Cadence]
    avro: Sequence[AvroDatasetRow]
    avro_schemas: Sequence[SchemaHistoryRow]
    code: DesignTimeRows
    registry: Registry
    deleted_jobs: Sequence[str]


def build(
    estate: CatalogDraft, sources: Sources, index: Cache, contents: Cache, progress: Callable[[str], None]
) -> int:
    """Fills the estate, and returns how many scripts had to be bound."""
    resolver, readings, consumers = _gather(estate, sources, index, contents)
    estate.readings += readings.read(estate.activities, progress)

    # The registry may name datasets that only SQL has shown.
    for dataset in sorted(estate.named_datasets() - resolver.known):
        resolver.index.add(dataset, dataset)
    registered = consumers.add_registered(resolver.index)
    estate.readings += readings.read(registered, progress)
    estate.readings += readings.read(list(wildcard_activities(estate)), progress)
    for activity in registered:
        resolver.index.add(activity.outputs[0], activity.outputs[0])
    apply_registry(estate, sources.registry, resolver.index, contents)

    merge_code_by_output(estate)
    _drop_idle(estate)
    note_uses(estate)
    _settle_staging(estate)
    end_jobs(estate, sources.deleted_jobs)
    return readings.bound


def bind_share(
    estate: CatalogDraft,
    sources: Sources,
    index: Cache,
    contents: Cache,
    share: Shard,
    progress: Callable[[str], None],
) -> int:
    """Puts one share of what `build` would bind into the caches, and returns how many scripts that was."""
    _, readings, _ = _gather(estate, sources, index, contents)
    deque(readings.read(estate.activities, progress, share), maxlen=0)
    return readings.bound


def _gather(
    estate: CatalogDraft, sources: Sources, index: Cache, contents: Cache
) -> tuple[Resolver, Readings, Consumers]:
    """Adds the datasets and the activities that the sources name."""
    warehouse = sources.warehouse
    facets = add_uses(estate, sources.uses, sources.variants)
    platforms.add_tables(estate, warehouse)
    platforms.add_earlier_schemas(estate, sources.warehouse_schemas, "snowflake")
    platforms.add_avro(estate, sources.avro)
    platforms.add_earlier_schemas(estate, sources.avro_schemas, "avro")
    add_jobs(estate, sources.variants, partial(platforms.stated_links, estate, warehouse))
    mark_reported(estate)

    resolver = Resolver(estate.identities, estate.datasets, platforms.stage_urls(estate, warehouse))
    readings = Readings(resolver, estate.schemas, estate.facets, index, contents)
    platforms.add_definitions(estate, warehouse, resolver)
    names_in_code = add_code(estate, sources.code, resolver)

    writes: dict[Job, bool] = defaultdict(bool)
    for activity in estate.activities:
        writes[activity.job] |= readings.writes_anything(activity)
    consumers = Consumers(estate, sources.registry.consumers)
    consumers.add_reading_jobs(writes)
    consumers.add_exposures(facets, sources.code.exposures, names_in_code)
    consumers.add_queries(sources.queries, sources.query_rhythms, warehouse)
    return resolver, readings, consumers


def _settle_staging(estate: CatalogDraft) -> None:
    """A staging table stays while data is seen to pass through it, though each sync drops its own copy."""
    staging = {one for one in estate.datasets if EACH_RUN in one.name or has_generated_id(one.name)}
    if not staging:
        return
    unread = staging.difference(*(reading.reads for _, reading in estate.readings))
    # Snowflake's copy history also shows the loads of the staging tables that SQL has been traced through.
    estate.readings = [
        (activity, reading)
        for activity, reading in estate.readings
        if not (activity.kind == "load" and reading.writes and unread.issuperset(reading.writes))
    ]
    for dataset in unread.difference(*(reading.writes for _, reading in estate.readings)):
        if not estate.datasets[dataset].listed:
            del estate.datasets[dataset]
    for dataset in staging & estate.datasets.keys():
        if EACH_RUN in dataset.name:
            estate.datasets[dataset].dropped_at = None


def _drop_idle(estate: CatalogDraft) -> None:
    """Leaves out what touches no data, such as a user who only asked for the time."""
    working = {one.job for one, _ in estate.readings if one.succeeded and not (one.ended_at or one.in_code)}
    estate.readings = [
        (activity, reading)
        for activity, reading in estate.readings
        if reading.reads
        or reading.dropped
        or reading.problem
        or (reading.writes and activity.kind != "consumer")
        # SQL that neither we nor the engine could read has built nothing.
        if activity.succeeded or not (reading.problem and activity.job in working)
    ]
    written = {dataset for _, reading in estate.readings for dataset in reading.writes}
    read = {dataset for _, reading in estate.readings for dataset in reading.reads}
    estate.inlined |= {
        one
        for activity, _ in estate.readings
        if activity.kind == "job"
        for one in activity.inputs
        if is_inlined(one, activity)
    }
    for dataset in (estate.inlined - read - written) & estate.datasets.keys():
        del estate.datasets[dataset]
    for dataset, facts in list(estate.datasets.items()):
        if facts.invented and dataset not in written and facts.found_in.isdisjoint(("registry", "exposure")):
            del estate.datasets[dataset]
