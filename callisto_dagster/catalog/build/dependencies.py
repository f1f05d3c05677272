"""Records what each job's rows depend on, so that a refresh can tell which to work out again.

A job is steady if one more run of its latest variant, with the same SQL and datasets, would move only times.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from callisto_dagster.catalog.build.ageing import dated_by_sql
from callisto_dagster.catalog.build.draft import CatalogDraft, earliest
from callisto_dagster.catalog.build.edge_rows import JobLineages
from callisto_dagster.catalog.build.job_spec import JobLineage, JobSpec
from callisto_dagster.catalog.lineage.dates import without_dates
from callisto_dagster.catalog.lineage.lookups import LookupLog
from callisto_dagster.identity.naming import holds_files
from callisto_dagster.identity.search import parts_of
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.summaries import DatasetLink, GraphDatasetRow, GraphJobRow

# Among the names that a job looks up, this stands for any path.
ANY_PATH = "/"


def name_keys(namespace: str, name: str) -> list[str]:
    """What a job must have looked up for its lineage to change when this dataset comes or goes."""
    return [*parts_of(name)[-1:], *([ANY_PATH] if holds_files(namespace) else [])]


def graph_jobs(draft: CatalogDraft, by_job: Mapping[Job, JobLineages]) -> Iterator[GraphJobRow]:
    volatile = _volatile(draft)
    for job in sorted({*draft.dependencies.named_by, *draft.dependencies.merged, *by_job}):
        lineages, logs = by_job.get(job, ()), draft.dependencies.lookups.logs.get(job, ())
        links = _links(draft, job, [*lineages, *draft.dependencies.merged.get(job, ())], logs)
        variant_id, latest = draft.dependencies.latest_variants.get(job, (None, None))
        own = next((lineage for spec, lineage in lineages if spec is latest), None)
        if latest and own and volatile.isdisjoint(links) and _is_steady(draft, latest, own, lineages):
            reads, writes = dated_by_sql(draft, latest, own)
            for dataset in reads:
                links[dataset].follows_read = True
            for dataset in writes:
                links[dataset].follows_write = True
        else:
            variant_id = None
        tool, consumer = draft.queried_as.get(job, (None, None))
        yield GraphJobRow(
            namespace=job.namespace,
            name=job.name,
            steady_variant=variant_id,
            application=draft.application(job).name,
            is_order_bound=job in draft.dependencies.lookups.order_bound,
            links=[links[dataset] for dataset in sorted(links)],
            looked_up=_looked_up(logs),
            tool=tool,
            consumer=consumer,
        )


def graph_datasets(draft: CatalogDraft) -> Iterator[GraphDatasetRow]:
    volatile = _volatile(draft)
    invented = {dataset for dataset, facts in draft.datasets.items() if facts.invented}
    noticed = draft.dependencies
    for one in sorted(
        volatile.union(invented, noticed.contested_until, noticed.only_in_sql, noticed.registered)
    ):
        yield GraphDatasetRow(
            namespace=one.namespace,
            name=one.name,
            is_invented=one in invented,
            is_volatile=one in volatile,
            contested_until=noticed.contested_until.get(one),
            is_only_in_sql=one in noticed.only_in_sql,
            is_registered=one in noticed.registered,
        )


def _volatile(draft: CatalogDraft) -> set[Dataset]:
    return draft.dependencies.volatile.union(
        dataset for dataset, facts in draft.datasets.items() if facts.dropped_at
    )


def _is_steady(draft: CatalogDraft, spec: JobSpec, lineage: JobLineage, lineages: JobLineages) -> bool:
    if (
        spec.ended_at
        or lineage.dropped
        or not spec.last_seen
        or spec.job in draft.dependencies.lookups.definers
    ):
        return False
    # The words of a problem may quote a date.
    if lineage.problem and spec.sql and without_dates(spec.sql.text) != spec.sql.text:
        return False
    return all(
        other is spec or not other.last_seen or other.last_seen < spec.last_seen for other, _ in lineages
    ) and not any(
        draft.schemas.is_superseded(one.dataset, one.columns_id, one.closed, spec.last_seen)
        for one in lineage.built
    )


def _links(
    draft: CatalogDraft, job: Job, lineages: JobLineages, logs: Sequence[LookupLog]
) -> dict[Dataset, DatasetLink]:
    named = {
        *draft.dependencies.named_by.get(job, ()),
        *(dataset for log in logs for dataset, _ in log.schemas),
    }
    named.update(*(lineage.datasets + lineage.dropped for _, lineage in lineages))
    links = {dataset: DatasetLink(dataset.namespace, dataset.name) for dataset in named}
    for spec, lineage in lineages:
        for dataset in lineage.reads:
            links[dataset].is_read = True
        for dataset in lineage.writes + lineage.dropped:
            links[dataset].is_written = True
        for dataset in () if spec.in_code else dated_by_sql(draft, spec, lineage)[0]:
            links[dataset].is_dated = True
        for link in map(links.__getitem__, lineage.datasets):
            link.first_seen = earliest(link.first_seen, spec.first_seen)
            link.in_code, link.at_runtime = link.in_code or spec.in_code, link.at_runtime or not spec.in_code
    return links


def _looked_up(logs: Iterable[LookupLog]) -> list[str]:
    names, keys = set[str](), set[str]()
    for log in logs:
        names.update(name for name, _, _ in log.tables)
        keys.update(key for namespace, name, _ in log.reported for key in name_keys(namespace, name))
        keys.update([ANY_PATH] if log.locations else [])
    return sorted(keys.union(*(parts_of(name)[-1:] for name in names)))
