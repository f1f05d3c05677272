"""Turns OpenLineage job events, which describe a job without a run, into variants of that job."""

from collections.abc import Callable, Mapping, Sequence

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.tables.events import JobEventRow, SqlTextRow
from callisto_dagster.model.tables.runtime import JobVariantRow, StatementText
from callisto_dagster.openlineage.facts import job_facts
from callisto_dagster.runtime.executions.environments import without_environment


def declared_variants(
    events: Sequence[JobEventRow],
    facets: Mapping[str | None, str],
    texts: Mapping[str | None, SqlTextRow],
    dialect_of: Callable[[str], str | None],
) -> list[JobVariantRow]:
    """One variant for each distinct description. The latest that names any SQL or dataset is current."""
    variants: dict[str, JobVariantRow] = {}
    latest: dict[tuple[str, str], str] = {}
    for event in sorted(events, key=lambda event: (event.event_time, event.event_id)):
        job = (event.job_namespace, event.job_name)
        variant = _variant(event, facets.get(event.job_facets_id), texts.get(event.sql_id), dialect_of)
        variant.first_seen_at = variants.get(variant.variant_id, variant).first_seen_at
        variants[variant.variant_id] = variant
        describes = event.sql_id or event.inputs or event.outputs
        if variant.environment == "production" and (describes or job not in latest):
            latest[job] = variant.variant_id
    for variant_id in latest.values():
        variants[variant_id].current = True
    return list(variants.values())


def _variant(
    event: JobEventRow, facets: str | None, sql: SqlTextRow | None, dialect_of: Callable[[str], str | None]
) -> JobVariantRow:
    facts, datasets = job_facts(facets), event.outputs + event.inputs
    dialect = next(filter(None, (dialect_of(dataset.namespace) for dataset in datasets)), None)
    names = [f"{dataset.namespace}/{dataset.name}" for dataset in datasets]
    parts = [event.job_namespace, event.job_name, event.sql_id, len(event.outputs), facts.pull_request]
    sent = [StatementText(sql.sql_id, None, sql.dialect or dialect, None, None, sql.query)] if sql else []
    return JobVariantRow(
        variant_id=digest(*map(str, parts), *names),
        job_namespace=event.job_namespace,
        job_name=facts.dbt_unique_id or event.job_name,
        reported_names=[event.job_name],
        origin="job_event",
        kind="job",
        integration=facts.integration,
        environment="preview" if facts.pull_request else "production",
        version_id=None,
        version=None,
        current=False,
        mode=None,
        first_seen_at=event.event_time,
        last_seen_at=event.event_time,
        executions=0,
        completed=0,
        last_state=None,
        dbt_unique_id=facts.dbt_unique_id,
        materialization=None,
        target=without_environment(event.outputs[0].name) if event.outputs else None,
        repository=facts.repository,
        code_path=facts.path,
        job_facets_id=event.job_facets_id,
        statements=sent,
        inputs=event.inputs,
        outputs=event.outputs,
    )
