"""Dates each dataset's use, and decides which jobs are stale and which are deleted."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

import polars as pl

from callisto_dagster.catalog.build.draft import CatalogDraft, earliest, latest
from callisto_dagster.catalog.build.job_spec import LONG_AGO, Cadence, JobSpec

RECENT = timedelta(days=30)
_SHORTEST_SILENCE = timedelta(days=1)
# A job with a single run has no cadence to be judged by.
_SILENCE_AFTER_ONE_RUN = timedelta(days=35)
# When a job ends in a store that has no run or query to take a time from.
_UNDATED = datetime(1970, 1, 1, tzinfo=UTC)
# Runs this close together count as one: a retry, or the queries of one dashboard.
SAME_OCCASION = timedelta(seconds=60)


def cadences_of(
    events: pl.LazyFrame, keys: Sequence[str], now: datetime | None
) -> dict[tuple[str, str], Cadence]:
    """From one row per run or query, with its start in `at` and its end in `until`."""
    gaps = pl.col("at").sort().diff().dt.total_seconds()
    gaps = gaps.filter(gaps >= SAME_OCCASION.total_seconds())
    recent = (pl.col("at") >= now - RECENT).sum() if now else pl.lit(0)
    groups = events.drop_nulls("at").group_by(keys)
    found = groups.agg(
        runs=pl.len(),
        recent=recent,
        last=pl.max("until"),
        median=gaps.median(),
        long=gaps.quantile(0.99, "higher"),
    )
    return {(first, second): Cadence(*rest) for first, second, *rest in found.collect().iter_rows()}


def is_stale(cadence: Cadence | None, last_seen: datetime | None, now: datetime | None) -> bool:
    """True after three median gaps with no run, if that also clearly exceeds long gaps such as weekends."""
    if not (cadence and now):
        return False
    silence = now - (latest(cadence.last_seen, last_seen) or now)
    if cadence.median_gap_s is None or cadence.long_gap_s is None:
        return silence > _SILENCE_AFTER_ONE_RUN
    return silence > max(
        _SHORTEST_SILENCE, timedelta(seconds=max(3 * cadence.median_gap_s, 1.5 * cadence.long_gap_s))
    )


def note_uses(draft: CatalogDraft) -> None:
    """Adds the datasets that only SQL names, and the reads, writes and drops that only SQL shows."""
    for spec, lineage in draft.lineages:
        ran = _ran_at(spec)
        # The datasets that a run's events list already have their times, from its successful runs.
        dated = {*spec.inputs, *spec.outputs} if spec.kind in ("job", "test") else set()
        for dataset in set(lineage.datasets):
            facts = draft.datasets[dataset]
            facts.in_code |= spec.in_code
            facts.exists |= not spec.in_code
            facts.first_seen = earliest(facts.first_seen, spec.first_seen)
            if dataset in lineage.reads and not (dataset in dated and facts.last_read_at):
                facts.last_read_at = latest(facts.last_read_at, ran)
            if dataset in lineage.writes and dataset not in dated:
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
                again = spec.job in draft.cadences and draft.cadences[spec.job].runs > 1
                facts.drops = max(facts.drops, 2 if came_back and again else 1)


def _ran_at(spec: JobSpec) -> datetime | None:
    return spec.last_seen if spec.succeeded and not spec.in_code else None


def end_jobs(draft: CatalogDraft, deleted: Sequence[str]) -> None:
    """A job is deleted when the config or its repository says so, or when all that it writes is dropped."""
    for job, own in draft.by_job().items():
        facts, last_seen = draft.jobs[job], latest(*(spec.last_seen for spec, _ in own))
        names = [
            name for one in (job.name, *facts.reported_names) for name in (one, f"{job.namespace}/{one}")
        ]
        if any(fnmatchcase(name.lower(), pattern.lower()) for pattern in deleted for name in names):
            facts.deleted_at = last_seen or draft.now or _UNDATED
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
