"""Works out the lineage of some jobs alone, as `build` would in the whole graph.

The `trusted` jobs are there for the columns of their tables, and keep their cached lineage.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from copy import copy
from dataclasses import replace

from callisto_dagster.catalog.build.assemble import add_lineages, finish
from callisto_dagster.catalog.build.consumers import EXPOSURE, Consumers, mark_reported
from callisto_dagster.catalog.build.draft import CatalogDraft, DatasetDraft
from callisto_dagster.catalog.build.facet_schemas import FacetUse
from callisto_dagster.catalog.build.from_consumer_code import ConsumerJobs
from callisto_dagster.catalog.build.from_events import add_uses
from callisto_dagster.catalog.build.from_jobs import add_jobs
from callisto_dagster.catalog.build.gathering import Gathering, writing_jobs
from callisto_dagster.catalog.build.job_spec import JobDetails
from callisto_dagster.catalog.build.wildcards import is_wildcard
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.catalog.lineage.lineage_order import LineageBuilder
from callisto_dagster.catalog.lineage.lookups import LookupTrail
from callisto_dagster.catalog.lineage.resolver import Resolver
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.runtime import JobVariantRow


def is_local(draft: CatalogDraft) -> bool:
    """False if it has routines, exposures or wildcard tables, which are matched by name across the graph."""
    return not draft.dependencies.lookups.definers and not any(
        EXPOSURE in facts.found_in or is_wildcard(dataset) for dataset, facts in draft.datasets.items()
    )


def build_local_part(
    draft: CatalogDraft,
    variants: Sequence[JobVariantRow],
    uses: Sequence[FacetUse],
    known: Iterable[Dataset],
    trusted: Container[Job],
    index: LineageCache,
    contents: LineageCache,
) -> int:
    """For a graph that events alone make, and whose datasets are `known`. Counts the scripts bound."""
    facets = add_uses(draft, uses, variants)
    add_jobs(draft, variants, lambda _: ())
    mark_reported(draft)
    resolver = Resolver(draft.identities, {*known, *draft.datasets}, {})
    trail = draft.dependencies.lookups
    builder = LineageBuilder(resolver, draft.schemas, draft.facets, index, contents, trail, trusted)
    consumers = Consumers(draft, (), {})
    consumers.add_reading_jobs(writing_jobs(draft, builder))
    consumers.add_exposures(facets, ())
    builder.define(draft.specs)
    add_lineages(draft, builder)
    finish(draft, ())
    return builder.bound


def build_gathered_part(
    whole: Gathering,
    jobs: set[Job],
    trusted: set[Job],
    only_in_sql: set[Dataset],
    index: LineageCache,
    contents: LineageCache,
) -> tuple[CatalogDraft, int]:
    """For any graph, but without its registry and wildcard tables. `whole` is left as it is.

    `only_in_sql` are the datasets that the SQL of all jobs adds. Also counts the scripts that it bound.
    """
    wanted, resolver = jobs | trusted, whole.resolver.fresh()
    draft = _copy_with(whole.draft, wanted)
    trail = draft.dependencies.lookups
    builder = LineageBuilder(resolver, draft.schemas, draft.facets, index, contents, trail, trusted)
    builder.define(whole.draft.specs)
    add_lineages(draft, builder)
    if defined := whole.consumers.defined:
        resolver.add_to_index({*draft.datasets, *only_in_sql})
        consumers = ConsumerJobs(draft, defined, resolver.index, whole.consumers.names_in_code)
        consumers.offer_schemas()
        draft.lineages += builder.read(consumers.specs(wanted))
    finish(draft, whole.sources.warehouse.tables)
    return draft, builder.bound


def _copy_with(draft: CatalogDraft, jobs: set[Job]) -> CatalogDraft:
    """All the datasets and these jobs, in copies of whatever working out the lineage changes."""
    specs = {id(spec): copy(spec) for spec in draft.specs if spec.job in jobs}
    noticed = draft.dependencies
    latest = {job: noticed.latest_variants[job] for job in jobs & noticed.latest_variants.keys()}
    return replace(
        draft,
        datasets=defaultdict(DatasetDraft, {one: copy(facts) for one, facts in draft.datasets.items()}),
        jobs=defaultdict(JobDetails, {job: copy(draft.jobs[job]) for job in jobs & draft.jobs.keys()}),
        schemas=draft.schemas.copy(),
        tags=set(draft.tags),
        specs=list(specs.values()),
        lineages=[],
        inlined=set(draft.inlined),
        notes=[],
        dependencies=replace(
            noticed,
            named_by=defaultdict(
                set, {job: set(noticed.named_by[job]) for job in jobs & noticed.named_by.keys()}
            ),
            latest_variants={job: (variant, specs[id(spec)]) for job, (variant, spec) in latest.items()},
            lookups=LookupTrail(),
            volatile=set(noticed.volatile),
            merged=defaultdict(list),
        ),
    )
