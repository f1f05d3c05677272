"""Builds the catalog from what was gathered: works out each job's lineage, and tidies the result."""

from collections import deque
from collections.abc import Callable, Iterable

from callisto_dagster.catalog.build import from_platforms as platforms
from callisto_dagster.catalog.build.ageing import end_jobs, note_uses
from callisto_dagster.catalog.build.corrections import apply_registry
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.from_code import merge_code_by_output
from callisto_dagster.catalog.build.from_consumer_code import ConsumerJobs
from callisto_dagster.catalog.build.gathering import Gathering
from callisto_dagster.catalog.build.wildcards import wildcard_specs
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.catalog.lineage.job_lineage import is_inlined
from callisto_dagster.catalog.lineage.lineage_order import LineageBuilder
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.staging import EACH_RUN, has_generated_id
from callisto_dagster.model.tables.snowflake import TableRow


def build(whole: Gathering, contents: LineageCache, progress: Callable[[str], None]) -> int:
    """Fills the draft, and returns how many scripts had to be bound."""
    draft, resolver, builder, consumers = whole.draft, whole.resolver, whole.builder, whole.consumers
    builder.progress = progress
    builder.define(draft.specs)
    add_lineages(draft, builder)

    # Dashboards and the registry may name datasets that only SQL has shown.
    resolver.add_to_index(draft.named_datasets())
    defined = ConsumerJobs(draft, consumers.defined, resolver.index, consumers.names_in_code)
    defined.offer_schemas()
    draft.lineages += builder.read(defined.specs())
    registered = consumers.add_registered(resolver.index)
    draft.lineages += builder.read(registered)
    draft.lineages += builder.read(list(wildcard_specs(draft)))
    for spec in registered:
        resolver.index.add(spec.outputs[0], spec.outputs[0])
    apply_registry(draft, whole.sources.registry, resolver.index, contents)
    finish(draft, whole.sources.warehouse.tables)
    return builder.bound


def add_lineages(draft: CatalogDraft, builder: LineageBuilder) -> None:
    """Works out the lineage of the draft's specs, and notes the datasets that nothing but their SQL names."""
    draft.lineages += builder.read(draft.specs)
    only_in_sql = draft.named_datasets() - draft.datasets.keys()
    draft.dependencies.only_in_sql = only_in_sql
    for spec, lineage in draft.lineages if only_in_sql else ():
        if named := only_in_sql.intersection(lineage.datasets):
            draft.dependencies.named_by[spec.job] |= named


def finish(draft: CatalogDraft, tables: Iterable[TableRow]) -> None:
    draft.tags.update(tag for spec, lineage in draft.lineages if not spec.ended_at for tag in lineage.tags)
    merge_code_by_output(draft)
    _drop_idle(draft)
    note_uses(draft)
    platforms.date_writes(draft, tables)
    _prune_staging(draft)
    end_jobs(draft)


def bind_shard(whole: Gathering, shard: Shard, progress: Callable[[str], None]) -> int:
    """Binds one shard of the jobs into the caches for `build`, and returns how many scripts it bound."""
    draft, builder, consumers = whole.draft, whole.builder, whole.consumers
    # A consumer of a table that only SQL shows is matched differently here, and `build` binds it again.
    defined = ConsumerJobs(draft, consumers.defined, whole.resolver.index, consumers.names_in_code)
    builder.progress = progress
    builder.define(draft.specs)
    deque(builder.read([*draft.specs, *defined.specs()], shard), maxlen=0)
    return builder.bound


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
