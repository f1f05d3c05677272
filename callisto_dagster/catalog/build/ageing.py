"""Dates each dataset's use, and decides which jobs are deleted."""

from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from callisto_dagster.catalog.build.draft import CatalogDraft, earliest, latest
from callisto_dagster.catalog.build.job_spec import LONG_AGO, JobDetails, JobLineage, JobSpec
from callisto_dagster.model.names import Dataset, Job

# When a job ends in a store that has no run or query to take a time from.
_UNDATED = datetime(1970, 1, 1, tzinfo=UTC)


def note_uses(draft: CatalogDraft) -> None:
    """Adds the datasets that only SQL names, and the reads, writes and drops that only SQL shows."""
    draft.reported_reads = {dataset for dataset, facts in draft.datasets.items() if facts.last_read_at}
    for spec, lineage in draft.lineages:
        ran, (reads, writes) = _ran_at(spec), dated_by_sql(draft, spec, lineage)
        for facts in map(draft.datasets.__getitem__, lineage.datasets):
            facts.in_code |= spec.in_code
            facts.exists |= not spec.in_code
            facts.first_seen = earliest(facts.first_seen, spec.first_seen)
        for facts in map(draft.datasets.__getitem__, reads):
            facts.last_read_at = latest(facts.last_read_at, ran)
        for facts in map(draft.datasets.__getitem__, writes):
            facts.last_written_at = latest(facts.last_written_at, ran)
        for built in lineage.built:
            facts = draft.datasets[built.dataset]
            facts.kind = facts.kind or ("view" if built.view else None)
    for spec, lineage in draft.lineages:
        for dataset in lineage.dropped:
            if dataset in draft.datasets and spec.first_seen and _ran_at(spec):
                facts = draft.datasets[dataset]
                facts.dropped_at = latest(facts.dropped_at, spec.last_seen)
                came_back = (facts.last_written_at or LONG_AGO) > spec.first_seen
                facts.drops = max(facts.drops, 2 if came_back and spec.job in draft.repeated else 1)


def dated_by_sql(
    draft: CatalogDraft, spec: JobSpec, lineage: JobLineage
) -> tuple[list[Dataset], list[Dataset]]:
    """The reads and the writes that take their time from the spec. Those that events list have their own."""
    listed = spec.inputs + spec.outputs if spec.kind in ("job", "test") else ()
    return (
        [one for one in lineage.reads if not (one in draft.reported_reads and one in listed)],
        [one for one in lineage.writes if one not in listed],
    )


def _ran_at(spec: JobSpec) -> datetime | None:
    return spec.last_seen if spec.succeeded and not spec.in_code else None


def end_jobs(draft: CatalogDraft) -> None:
    """A job is deleted when the config or its repository says so, or when all that it writes is dropped."""
    for job, own in draft.by_job().items():
        facts = draft.jobs[job]
        if draft.deleted_jobs and _is_listed(job, facts, draft.deleted_jobs):
            last_seen = latest(*(spec.last_seen for spec, _ in own))
            facts.deleted_at = last_seen or draft.now or _UNDATED
            draft.dependencies.ends_now |= not last_seen
        drops = [
            draft.datasets[one].ended_at
            for spec, lineage in own
            if not spec.ended_at
            for one in lineage.writes
        ]
        if drops and all(drops):
            facts.deleted_at = earliest(facts.deleted_at, latest(*drops))
        for spec, _ in own:
            spec.ended_at = earliest(spec.ended_at, facts.deleted_at)


def _is_listed(job: Job, facts: JobDetails, patterns: Sequence[str]) -> bool:
    names = [name for one in (job.name, *facts.reported_names) for name in (one, f"{job.namespace}/{one}")]
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns for name in names)
