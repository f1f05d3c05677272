"""Turns production jobs and job events into `JobSpec`s, and ends those that a newer version replaced."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import islice

from msgspec import Raw

from callisto_dagster.catalog.build.draft import CatalogDraft, earliest
from callisto_dagster.catalog.build.from_events import is_dropped, owners_in
from callisto_dagster.catalog.build.job_spec import ColumnLink, JobDetails, JobSpec, JobSql
from callisto_dagster.catalog.build.registry import consumer_kind
from callisto_dagster.catalog.lineage.dates import undated
from callisto_dagster.identity.naming import platform_of
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.events import RunDataset
from callisto_dagster.model.tables.runtime import JobVariantRow
from callisto_dagster.openlineage import facets as facet

_REASONS = {
    "events": "an input and an output of the same run",
    "query_history": "read and written by the same query",
    "job_event": "an input and an output in a job event",
}
# dbt cuts off the statement that fills a seed. Its rows say nothing about lineage.
_CUT_OFF_ROWS = re.compile(r"(?is)(?=.*\.\.\.\s*$)\s*insert\s+into\s[^;]*?\bvalues\b")
# Two versions of a job may alternate. One ends only after it has missed this many of its usual runs.
_MISSED_TURNS = 3
# How many later variants are searched for the one that replaced a version.
_SUCCESSORS = 50

# From query ids to the column edges that the warehouse's access history records for them.
AccessHistoryLinks = Callable[[Iterable[str]], tuple[ColumnLink, ...]]


def add_jobs(draft: CatalogDraft, variants: Iterable[JobVariantRow], stated: AccessHistoryLinks) -> None:
    by_job: dict[Job, list[JobVariantRow]] = defaultdict(list)
    for variant in sorted(variants, key=lambda one: (one.last_seen_at, one.variant_id)):
        job = Job(variant.job_namespace, variant.job_name)
        named = (
            draft.identities.dataset(one.namespace, one.name) for one in variant.inputs + variant.outputs
        )
        draft.dependencies.named_by[job].update(named)
        if variant.materialization == "ephemeral":
            draft.inlined |= {draft.identities.dataset(one.namespace, one.name) for one in variant.outputs}
        elif variant.origin == "query_history" and not variant.completed:
            continue  # A warehouse's history holds everyone's mistyped statements, which made no table.
        elif variant.inputs or variant.outputs or variant.statements:
            by_job[job].append(variant)
    now = datetime.now(UTC)
    for job, own in sorted(by_job.items()):
        facets = {name: raw for one in own for name, raw in draft.facets[one.job_facets_id].items()}
        draft.jobs[job] = _facts(own, facets)
        specs = [_spec(draft, job, variant, stated) for variant in own]
        is_decided = not own[1:] or _end_older_versions(own, specs)
        _fill_missing_outputs(specs)
        draft.specs += _without_repeats(specs) if own[1:] else specs
        is_alone = not own[1:] or own[-2].last_seen_at < own[-1].last_seen_at
        if is_decided and is_alone and own[-1].completed and own[-1].last_seen_at <= now:
            draft.dependencies.latest_variants[job] = own[-1].variant_id, specs[-1]


def _facts(variants: Sequence[JobVariantRow], facets: dict[str, Raw]) -> JobDetails:
    def last(name: str) -> str | None:
        return next(filter(None, (getattr(one, name) for one in reversed(variants))), None)

    is_dbt = last("integration") == "dbt"
    return JobDetails(
        integration=last("integration"),
        unique_id=last("dbt_unique_id"),
        repository=last("repository"),
        code_path=last("code_path"),
        owners=owners_in(facets),
        description=facet.DESCRIPTION.of(facets),
        reported_names=tuple(sorted({name for one in variants for name in one.reported_names})),
        consumer_kind=None if is_dbt else consumer_kind(facet.JOB_TYPE.or_empty(facets).job_type),
    )


def _spec(draft: CatalogDraft, job: Job, variant: JobVariantRow, stated: AccessHistoryLinks) -> JobSpec:
    def identified(datasets: Iterable[RunDataset]) -> dict[Dataset, str | None]:
        # Stages are left out where there is SQL, which names the files behind them.
        real = (one for one in datasets if not (variant.statements and one.name.startswith("@")))
        return {draft.identities.dataset(one.namespace, one.name): one.facets_id for one in real}

    inputs = tuple(sorted(identified(variant.inputs)))
    written = {
        one: id_ for one, id_ in identified(variant.outputs).items() if not is_dropped(draft.facets[id_])
    }
    checked = (draft.facets[id_] for one in variant.inputs for id_ in (one.facets_id, one.io_facets_id))
    is_test = variant.kind == "test" or (not written and any(facet.ASSERTIONS.name in one for one in checked))
    outputs = {} if is_test else written
    if variant.materialization == "view":
        for dataset in outputs:
            draft.datasets[dataset].kind = draft.datasets[dataset].kind or "view"
    return JobSpec(
        job=job,
        kind="test" if is_test else "job",
        reason=_REASONS[variant.origin],
        inputs=inputs,
        outputs=tuple(outputs),
        facets_ids=tuple(outputs.values()),
        sql=_sql(draft, variant, [*written, *inputs]),
        stated=stated(statement.query_id for statement in variant.statements if statement.query_id),
        in_code=variant.origin == "job_event",
        succeeded=variant.completed > 0 or variant.last_state not in ("FAIL", "ABORT"),
        first_seen=variant.first_seen_at,
        last_seen=variant.last_seen_at,
    )


def _sql(draft: CatalogDraft, variant: JobVariantRow, datasets: Sequence[Dataset]) -> JobSql | None:
    if not variant.statements:
        return None
    first = variant.statements[0]
    namespaces = [
        *(dataset.namespace for dataset in datasets),
        draft.identities.namespace(variant.job_namespace),
    ]
    warehouses = [namespace for namespace in namespaces if draft.dialect(namespace)]
    matching = [namespace for namespace in warehouses if draft.dialect(namespace) == first.dialect]
    namespace = (matching or warehouses or namespaces)[0]
    entry = draft.namespaces.get(namespace)
    dialect = (entry and entry.dialect) or first.dialect or draft.dialect(namespace) or "ansi"
    parts, context = [], (first.default_database, first.default_schema)
    for statement in variant.statements:
        now = (statement.default_database, statement.default_schema)
        if now != context and all(now) and platform_of(namespace) == "snowflake":
            parts.append(f"USE SCHEMA {now[0]}.{now[1]}")
            context = now
        if not _CUT_OFF_ROWS.match(statement.text):
            parts.append(statement.text)
    # On a line of its own, the semicolon cannot end up in a trailing comment.
    return JobSql("\n;\n".join(parts), dialect, namespace, first.default_database, first.default_schema)


def _end_older_versions(variants: Sequence[JobVariantRow], specs: Sequence[JobSpec]) -> bool:
    """Ends each version that a later one replaced, unless the two alternate. The lists are by last run.

    Returns False if some version's next turn is still awaited, so that later runs of another may end it.
    """
    is_decided = True
    versions: dict[str, list[int]] = defaultdict(list)
    for place, variant in enumerate(variants):
        versions[_version(variant)].append(place)
    began = {key: min(variants[place].first_seen_at for place in own) for key, own in versions.items()}
    for key, own in versions.items():
        start, end = began[key], variants[own[-1]].last_seen_at
        runs = sum(variants[place].executions for place in own)
        awaited = end + (end - start) / max(runs - 1, 1) * _MISSED_TURNS >= variants[-1].last_seen_at
        if awaited and own[-1] < len(variants) - 1 and any(start < other < end for other in began.values()):
            is_decided = False
        # An unfinished run may have more to report, so it replaces only a version that never completed.
        ever_ended = any(variants[place].completed for place in own)
        later = (
            (variants[place], specs[place])
            for place in range(own[-1] + 1, len(variants))
            if variants[place].last_seen_at > end
            and (variants[place].completed or (specs[place].succeeded and not ever_ended))
            and not (awaited and start < began[_version(variants[place])] < end)
            # A run that is dated ahead of the clock does not show that an older version has come back.
            and not (
                began[_version(variants[place])] < start and variants[place].last_seen_at > datetime.now(UTC)
            )
        )
        successors = list(islice(later, _SUCCESSORS))
        for old in (specs[place] for place in own):
            old.ended_at = earliest(*(_takeover(one, end) for one, new in successors if _replaces(new, old)))
    return is_decided


def _version(variant: JobVariantRow) -> str:
    return variant.version_id or variant.variant_id


def _takeover(variant: JobVariantRow, end: datetime) -> datetime:
    """When it first ran after `end`. For a version that was rolled back to, only `end` itself is known."""
    return max(variant.first_seen_at, end)


def _replaces(new: JobSpec, old: JobSpec) -> bool:
    """A run with no SQL that omits its inputs or outputs says too little to replace one that lists them."""
    tells_as_much = bool(new.sql) or bool((new.inputs or not old.inputs) and (new.outputs or not old.outputs))
    return new.in_code == old.in_code and tells_as_much


def _fill_missing_outputs(specs: Sequence[JobSpec]) -> None:
    """A run that failed, or has only begun, may name no outputs: they are those of the job's other runs."""
    outputs = next((one.outputs for one in reversed(specs) if one.outputs), ())
    for spec in specs:
        spec.outputs = spec.outputs or outputs


def _without_repeats(specs: Sequence[JobSpec]) -> list[JobSpec]:
    """Merges specs that differ only in a partition or a date."""
    kept: dict[object, JobSpec] = {}
    for spec in specs:
        key = (spec.inputs, spec.outputs, undated(spec.sql), spec.in_code, spec.ended_at)
        if earlier := kept.get(key):
            spec.first_seen = earliest(spec.first_seen, earlier.first_seen)
            spec.succeeded |= earlier.succeeded
        kept[key] = spec
    return list(kept.values())
