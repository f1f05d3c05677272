"""Gathers the datasets and the job specs that every source names, and matches them to each other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from callisto_dagster.catalog.build import from_platforms as platforms
from callisto_dagster.catalog.build.consumers import ConsumerQuery, Consumers, mark_reported
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.facet_schemas import FacetUse
from callisto_dagster.catalog.build.from_account import add_account_objects
from callisto_dagster.catalog.build.from_code import DesignTimeRows, add_code
from callisto_dagster.catalog.build.from_events import add_uses
from callisto_dagster.catalog.build.from_jobs import add_jobs
from callisto_dagster.catalog.build.registry import Registry
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.catalog.lineage.lineage_order import LineageBuilder
from callisto_dagster.catalog.lineage.resolver import Resolver
from callisto_dagster.catalog.lineage.routines import defining_specs
from callisto_dagster.model.account_scripts import AccountScript
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.avro import AvroDatasetRow
from callisto_dagster.model.tables.code import CodeConsumerRow
from callisto_dagster.model.tables.runtime import JobVariantRow
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow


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


@dataclass(frozen=True)
class Gathering:
    """A draft that has no lineage yet, with what working that out needs."""

    draft: CatalogDraft
    sources: Sources
    resolver: Resolver
    builder: LineageBuilder
    consumers: Consumers
    # A hash of all that was matched across jobs. While it stays, a job's new runs alter no other's spec.
    matches_id: str


def gather(draft: CatalogDraft, sources: Sources, index: LineageCache, contents: LineageCache) -> Gathering:
    warehouse = sources.warehouse
    facets = add_uses(draft, sources.uses, sources.variants)
    platforms.add_tables(draft, warehouse)
    platforms.add_earlier_schemas(draft, sources.warehouse_schemas, "snowflake")
    platforms.add_avro(draft, sources.avro)
    platforms.add_earlier_schemas(draft, sources.avro_schemas, "avro")
    add_jobs(draft, sources.variants, partial(platforms.stated_links, draft, warehouse))
    from_runs = len(draft.specs)
    mark_reported(draft)
    add_account_objects(draft, sources.account_scripts)

    resolver = Resolver(draft.identities, draft.datasets, platforms.stage_urls(draft, warehouse))
    builder = LineageBuilder(
        resolver, draft.schemas, draft.facets, index, contents, draft.dependencies.lookups
    )
    platforms.add_definitions(draft, warehouse, resolver)
    names_in_code = add_code(draft, sources.code, resolver)

    writes = writing_jobs(draft, builder)
    consumers = Consumers(draft, sources.registry.consumers, names_in_code)
    consumers.add_defined(sources.consumer_code)
    consumers.add_reading_jobs(writes)
    consumers.add_exposures(facets, sources.code.exposures)
    consumers.add_queries(sources.queries, sources.last_queries, sources.query_roles, warehouse)
    matches_id = packed_digest(
        draft.specs[from_runs:],
        [spec.sql for spec in defining_specs(draft.specs)],
        names_in_code,
        _dataset_matches(draft, resolver),
    )
    return Gathering(draft, sources, resolver, builder, consumers, matches_id)


def _dataset_matches(draft: CatalogDraft, resolver: Resolver) -> list[object]:
    """What decides which dataset a name stands for, and the facts of consumers, which sources share."""
    return [
        (
            *(dataset, dataset in resolver.known, facts.kind, facts.exists),
            facts.found_in and (facts.found_in, facts.tool, facts.url, facts.owners, facts.invented),
        )
        for dataset, facts in draft.datasets.items()
    ]


def writing_jobs(draft: CatalogDraft, builder: LineageBuilder) -> dict[Job, bool]:
    writes: dict[Job, bool] = defaultdict(bool)
    for spec in draft.specs:
        writes[spec.job] |= builder.writes_anything(spec)
    return writes
