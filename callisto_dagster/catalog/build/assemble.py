"""Builds the catalog: gathers datasets and jobs from every source, then works out each job's lineage."""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from callisto_dagster.catalog.build import from_platforms as platforms
from callisto_dagster.catalog.build.ageing import end_jobs, note_uses
from callisto_dagster.catalog.build.consumers import EXPOSURE, ConsumerQuery, Consumers, mark_reported
from callisto_dagster.catalog.build.corrections import apply_registry
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.facet_schemas import FacetUse
from callisto_dagster.catalog.build.from_account import add_account_objects
from callisto_dagster.catalog.build.from_code import DesignTimeRows, add_code, merge_code_by_output
from callisto_dagster.catalog.build.from_consumer_code import ConsumerJobs
from callisto_dagster.catalog.build.from_events import add_uses
from callisto_dagster.catalog.build.from_jobs import add_jobs
from callisto_dagster.catalog.build.registry import Registry
from callisto_dagster.catalog.build.wildcards import wildcard_specs
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.catalog.lineage.job_lineage import is_inlined
from callisto_dagster.catalog.lineage.lineage_order import LineageBuilder
from callisto_dagster.catalog.lineage.resolver import Resolver
from callisto_dagster.identity.naming import platform_of
from callisto_dagster.model.account_scripts import AccountScript
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.staging import EACH_RUN, has_generated_id
from callisto_dagster.model.tables.avro import AvroDatasetRow
from callisto_dagster.model.tables.code import CodeConsumerRow
from callisto_dagster.model.tables.runtime import JobVariantRow
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow
from callisto_dagster.model.tables.snowflake import TableRow


@dataclass(frozen=True)
class Sources:
    """Everything that the catalog is built from. Runs and queries are those of production only."""

    variants: Sequence[JobVariantRow]
    uses: Sequence[FacetUse]
    warehouse: platforms.WarehouseObjects
    warehouse_schemas: Sequence[SchemaHistoryRow]
    account_scripts: Sequence[AccountScript]
    queries: Sequence[ConsumerQuery]
    query_roles: Mapping[tuple[str, str], set[str]]
    # When each consumer last sent a query.
    last_queries: Mapping[tuple[str, str], datetime]
    avro: Sequence[AvroDatasetRow]
    avro_schemas: Sequence[SchemaHistoryRow]
    code: DesignTimeRows
    consumer_code: Sequence[CodeConsumerRow]
    registry: Registry

    @property
    def are_events_alone(self) -> bool:
        others = (self.warehouse_schemas, self.account_scripts, self.queries, self.avro, self.consumer_code)
        lists = (*others, *vars(self.warehouse).values(), *vars(self.code).values())
        return self.registry == Registry() and not any(map(len, lists))


def build(
    draft: CatalogDraft,
    sources: Sources,
    index: LineageCache,
    contents: LineageCache,
    progress: Callable[[str], None],
) -> int:
    """Fills the draft, and returns how many scripts had to be bound."""
    resolver, builder, consumers = _gather(draft, sources, index, contents)
    draft.lineages += builder.read(draft.specs, progress)

    # Dashboards and the registry may name datasets that only SQL has shown.
    for dataset in sorted(draft.named_datasets() - resolver.known):
        resolver.index.add(dataset, dataset)
    defined = ConsumerJobs(draft, consumers.defined, resolver.index, consumers.names_in_code)
    defined.offer_schemas()
    draft.lineages += builder.read(defined.specs(), progress)
    registered = consumers.add_registered(resolver.index)
    draft.lineages += builder.read(registered, progress)
    draft.lineages += builder.read(list(wildcard_specs(draft)), progress)
    for spec in registered:
        resolver.index.add(spec.outputs[0], spec.outputs[0])
    apply_registry(draft, sources.registry, resolver.index, contents)
    _finish(draft, sources.warehouse.tables)
    return builder.bound


def build_part(
    draft: CatalogDraft,
    variants: Sequence[JobVariantRow],
    uses: Sequence[FacetUse],
    known: Iterable[Dataset],
    trusted: Container[Job],
    index: LineageCache,
    contents: LineageCache,
) -> int:
    """As `build` does for some jobs of a graph that events alone make. `known` are all of its datasets."""
    facets = add_uses(draft, uses, variants)
    add_jobs(draft, variants, lambda _: ())
    mark_reported(draft)
    resolver = Resolver(draft.identities, {*known, *draft.datasets}, {})
    trail = draft.dependencies.lookups
    builder = LineageBuilder(resolver, draft.schemas, draft.facets, index, contents, trail, trusted)
    consumers = Consumers(draft, (), {})
    consumers.add_reading_jobs(_writing_jobs(draft, builder))
    consumers.add_exposures(facets, ())
    draft.lineages += builder.read(draft.specs, lambda _: None)
    _finish(draft, ())
    return builder.bound


def is_local(draft: CatalogDraft) -> bool:
    """False if it has routines, exposures or wildcard tables, which are matched by name across the graph."""
    return not draft.dependencies.lookups.definers and not any(
        EXPOSURE in facts.found_in
        or (dataset.name.endswith("*") and platform_of(dataset.namespace) == "bigquery")
        for dataset, facts in draft.datasets.items()
    )


def _finish(draft: CatalogDraft, tables: Iterable[TableRow]) -> None:
    draft.tags.update(tag for spec, lineage in draft.lineages if not spec.ended_at for tag in lineage.tags)
    merge_code_by_output(draft)
    _drop_idle(draft)
    note_uses(draft)
    platforms.date_writes(draft, tables)
    _prune_staging(draft)
    end_jobs(draft)


def bind_shard(
    draft: CatalogDraft,
    sources: Sources,
    index: LineageCache,
    contents: LineageCache,
    shard: Shard,
    progress: Callable[[str], None],
) -> int:
    """Binds one shard of the jobs into the caches for `build`, and returns how many scripts it bound."""
    resolver, builder, consumers = _gather(draft, sources, index, contents)
    # A consumer of a table that only SQL shows is matched differently here, and `build` binds it again.
    defined = ConsumerJobs(draft, consumers.defined, resolver.index, consumers.names_in_code)
    deque(builder.read([*draft.specs, *defined.specs()], progress, shard), maxlen=0)
    return builder.bound


def _gather(
    draft: CatalogDraft, sources: Sources, index: LineageCache, contents: LineageCache
) -> tuple[Resolver, LineageBuilder, Consumers]:
    """Adds the datasets and the job specs that the sources name."""
    warehouse = sources.warehouse
    facets = add_uses(draft, sources.uses, sources.variants)
    platforms.add_tables(draft, warehouse)
    platforms.add_earlier_schemas(draft, sources.warehouse_schemas, "snowflake")
    platforms.add_avro(draft, sources.avro)
    platforms.add_earlier_schemas(draft, sources.avro_schemas, "avro")
    add_jobs(draft, sources.variants, partial(platforms.stated_links, draft, warehouse))
    mark_reported(draft)
    add_account_objects(draft, sources.account_scripts)

    resolver = Resolver(draft.identities, draft.datasets, platforms.stage_urls(draft, warehouse))
    builder = LineageBuilder(
        resolver, draft.schemas, draft.facets, index, contents, draft.dependencies.lookups
    )
    platforms.add_definitions(draft, warehouse, resolver)
    names_in_code = add_code(draft, sources.code, resolver)

    writes = _writing_jobs(draft, builder)
    consumers = Consumers(draft, sources.registry.consumers, names_in_code)
    consumers.add_defined(sources.consumer_code)
    consumers.add_reading_jobs(writes)
    consumers.add_exposures(facets, sources.code.exposures)
    consumers.add_queries(sources.queries, sources.last_queries, sources.query_roles, warehouse)
    return resolver, builder, consumers


def _writing_jobs(draft: CatalogDraft, builder: LineageBuilder) -> dict[Job, bool]:
    writes: dict[Job, bool] = defaultdict(bool)
    for spec in draft.specs:
        writes[spec.job] |= builder.writes_anything(spec)
    return writes


def _prune_staging(draft: CatalogDraft) -> None:
    """Removes staging tables that nothing reads. The others stay, though each sync drops its own copy."""
    staging = {one for one in draft.datasets if EACH_RUN in one.name or has_generated_id(one.name)}
    if not staging:
        return
    draft.dependencies.volatile |= staging
    unread = staging.difference(*(lineage.reads for _, lineage in draft.lineages))
    # Where a script's lineage bypasses its staging table, Snowflake's copy history still shows the load.
    draft.lineages = [
        (spec, lineage)
        for spec, lineage in draft.lineages
        if not (spec.kind == "load" and lineage.writes and unread.issuperset(lineage.writes))
    ]
    for dataset in unread.difference(*(lineage.writes for _, lineage in draft.lineages)):
        if not draft.datasets[dataset].listed:
            del draft.datasets[dataset]
    for dataset in staging & draft.datasets.keys():
        if EACH_RUN in dataset.name:
            draft.datasets[dataset].dropped_at = None


def _drop_idle(draft: CatalogDraft) -> None:
    """Removes jobs and consumers that touch no data, such as a user who only selected the current time."""
    working = {one.job for one, _ in draft.lineages if one.succeeded and not (one.ended_at or one.in_code)}
    draft.lineages = [
        (spec, lineage)
        for spec, lineage in draft.lineages
        if lineage.reads or lineage.dropped or lineage.problem or (lineage.writes and spec.kind != "consumer")
        # SQL that neither we nor the engine could read has built nothing.
        if spec.succeeded or not (lineage.problem and spec.job in working)
    ]
    written = {dataset for _, lineage in draft.lineages for dataset in lineage.writes}
    read = {dataset for _, lineage in draft.lineages for dataset in lineage.reads}
    draft.inlined |= {
        one
        for spec, _ in draft.lineages
        if spec.kind == "job"
        for one in spec.inputs
        if is_inlined(one, spec)
    }
    for dataset in (draft.inlined - read - written) & draft.datasets.keys():
        del draft.datasets[dataset]
    for dataset, facts in list(draft.datasets.items()):
        if (
            facts.invented
            and dataset not in written
            and facts.found_in.isdisjoint(("registry", "exposure", "code"))
        ):
            del draft.datasets[dataset]
