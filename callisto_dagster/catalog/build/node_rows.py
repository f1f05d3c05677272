"""Turns the draft's jobs, datasets and consumers into rows. `dating` fills in their counts and staleness."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from callisto_dagster.catalog.build.draft import CatalogDraft, DatasetDraft, earliest, latest
from callisto_dagster.catalog.build.edge_rows import JobLineages, seen_in
from callisto_dagster.catalog.build.job_spec import LONG_AGO
from callisto_dagster.catalog.lineage.job_lineage import best_evidence
from callisto_dagster.identity.naming import holds_files, holds_topics, platform_of
from callisto_dagster.model.graph import DatasetKind, is_consumer
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.tables.catalog import ConsumerRow, DatasetRow, JobRow, NamedDataset, ScriptRow


def _current(lineages: JobLineages) -> JobLineages:
    """A job's active versions, else the last to end. Sorted: runs before code, successes, then the newest."""
    if len(lineages) == 1:
        return lineages
    lasting = [one for one in lineages if not one[0].ended_at]
    end = latest(*(spec.ended_at for spec, _ in lineages))
    chosen = lasting or [one for one in lineages if one[0].ended_at == end]
    return sorted(
        chosen,
        key=lambda one: (not one[0].in_code, one[0].succeeded, one[0].last_seen or LONG_AGO),
        reverse=True,
    )


def job_row(draft: CatalogDraft, job: Job, lineages: JobLineages) -> JobRow:
    facts, current = draft.jobs[job], _current(lineages)
    first = current[0][0]
    sql = next((spec.sql for spec, _ in current if spec.sql), None)
    specs = [spec for spec, _ in lineages]
    ran = [spec for spec in specs if not spec.in_code] or specs
    last_seen = latest(*(spec.last_seen for spec in ran))
    return JobRow(
        namespace=job.namespace,
        name=job.name,
        kind=first.kind,
        integration=facts.integration,
        evidence=best_evidence(pair.column_evidence for _, lineage in current for pair in lineage.pairs),
        inputs=sorted({dataset for _, lineage in current for dataset in lineage.reads}),
        outputs=list(dict.fromkeys(dataset for _, lineage in current for dataset in lineage.writes)),
        dialect=sql.dialect if sql else None,
        default_db=sql.default_db if sql else None,
        default_schema=sql.default_schema if sql else None,
        unique_id=facts.unique_id,
        repository=facts.repository,
        code_path=facts.code_path,
        owners=list(facts.owners),
        description=facts.description,
        problem=next((lineage.problem for _, lineage in current if lineage.problem), None),
        seen_in=seen_in(any(spec.in_code for spec, _ in current), not first.in_code),
        runs=0,
        first_seen=earliest(*(spec.first_seen for spec in specs)),
        last_seen=last_seen,
        cadence_s=None,
        stale=False,
        ended_at=first.ended_at,
    )


def script_rows(job: Job, lineages: JobLineages) -> Iterator[ScriptRow]:
    """The SQL that ran; for a job that reports none, that of its code."""
    scripts = [(one, one.sql, lineage) for one, lineage in _current(lineages) if one.sql and not one.ended_at]
    # The SQL that a Spark job reports is only a part of what its code does.
    in_code = any(sql.places for _, sql, _ in scripts) or any(spec.in_code for spec, _, _ in scripts[:1])
    scripts = [script for script in scripts if script[0].in_code == in_code]
    for position, (_, sql, lineage) in enumerate(scripts, 1):
        yield ScriptRow(
            job_namespace=job.namespace,
            job_name=job.name,
            position=position,
            sql=sql.text,
            dialect=sql.dialect,
            namespace=sql.namespace,
            default_db=sql.default_db,
            default_schema=sql.default_schema,
            target=lineage.target,
            names=sorted(NamedDataset(name, one.namespace, one.name) for name, one in lineage.names.items()),
            problem=lineage.problem,
            places=list(sql.places) or None,
        )


def writers_of(jobs: Iterable[JobRow]) -> dict[Dataset, list[JobRow]]:
    writers = defaultdict(list)
    for job in jobs:
        for dataset in () if job.ended_at else job.outputs:
            writers[dataset].append(job)
    return writers


def dataset_rows(
    draft: CatalogDraft,
    datasets: Iterable[Dataset],
    writers: Mapping[Dataset, Sequence[JobRow]],
    column_counts: Mapping[Dataset, int],
) -> Iterator[DatasetRow]:
    aliases = draft.identities.aliases()
    for dataset in datasets:
        facts, schema, own = draft.datasets[dataset], draft.schemas.at(dataset), writers.get(dataset, ())
        entry = draft.namespaces.get(dataset.namespace)
        fallback = (entry and entry.owner) or facts.platform_owner
        owners = list(facts.owners) or sorted({owner for job in own for owner in job.owners})
        yield DatasetRow(
            namespace=dataset.namespace,
            name=dataset.name,
            kind=_kind(draft, dataset, facts),
            platform=(facts.tool or "") if facts.invented else platform_of(dataset.namespace),
            aliases=aliases.get(dataset, []),
            description=facts.description,
            owners=owners or ([fallback] if fallback else []),
            schema_source=schema.source if schema else None,
            schema_closed=bool(schema and schema.closed and column_counts.get(dataset)),
            column_count=column_counts.get(dataset, 0),
            schema_file=facts.schema_file,
            seen_in=seen_in(facts.in_code, facts.exists),
            first_seen=facts.first_seen,
            last_written_at=facts.last_written_at,
            last_read_at=facts.last_read_at,
            stale=False,
            ended_at=facts.ended_at or (None if own else _deleted_with_job(draft, dataset, facts)),
        )


def _deleted_with_job(draft: CatalogDraft, dataset: Dataset, facts: DatasetDraft) -> datetime | None:
    return draft.jobs[Job(dataset.namespace, dataset.name)].deleted_at if facts.invented else None


def _kind(draft: CatalogDraft, dataset: Dataset, facts: DatasetDraft) -> DatasetKind:
    if facts.kind:
        return facts.kind
    if object_kind(dataset.name):
        return "object"
    if dataset.name.startswith("@"):
        return "stage"
    if draft.dialect(dataset.namespace):
        return "table"
    if holds_files(dataset.namespace):
        return "files"
    return "topic" if holds_topics(dataset.namespace) else "dataset"


def consumer_rows(draft: CatalogDraft, datasets: Iterable[DatasetRow]) -> Iterator[ConsumerRow]:
    for row in datasets:
        if is_consumer(row.kind) and not row.ended_at:
            facts = draft.datasets[row.dataset]
            yield ConsumerRow(
                namespace=row.namespace,
                name=row.name,
                kind=row.kind,
                tool=facts.tool,
                found_in=sorted(facts.found_in),
                owners=row.owners,
                url=facts.url,
                uses=None,
                last_used_at=None,
                stale=False,
                roles=sorted(facts.roles),
            )
