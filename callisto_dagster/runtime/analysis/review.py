"""Finds the runs of a change, in CI or in production after its merge, and compares them with the baseline."""

from collections.abc import Collection, Sequence

from msgspec import structs

from callisto_dagster.model.names import Evidence
from callisto_dagster.model.runtime import Comparison, PullRequestRef, TouchedJob
from callisto_dagster.model.tables.runtime import ExecutionRow, JobVariantRow
from callisto_dagster.runtime.analysis.compare import compare
from callisto_dagster.runtime.analysis.hints import hints
from callisto_dagster.runtime.analysis.record import JobRecord
from callisto_dagster.runtime.versions.logic import DbtResource, read_logic
from callisto_dagster.runtime.versions.volatile_literals import split_volatile

_SHORTEST_COMMIT = 7
_BY_NUMBER = "These runs carry this pull request's number, but nothing shows that they ran its latest commit."
_BY_TIME = "This is the first new version after the merge; no commit ties it to this pull request."


def review(
    record: JobRecord, touched: TouchedJob, change: PullRequestRef, earlier_heads: Collection[str]
) -> Comparison | None:
    """None for a job that has run neither in production nor for this change."""
    head = _versions_like(record, touched.head_sql, touched.dialect)
    base = _versions_like(record, touched.base_sql, touched.dialect)
    previews, evidence = _previews(record, change, head - base, earlier_heads)
    deployed = _deployed(record, change, previews, head - base, base)
    comparison = _in_production(record, *deployed) if deployed else None
    if comparison is None or (comparison.case == "pending" and previews):
        comparison = _before_production(record, change, previews, evidence, deployed[0] if deployed else None)
    if comparison and comparison.case != "measured" and touched.base_sql and touched.head_sql:
        return structs.replace(comparison, hints=hints(touched.base_sql, touched.head_sql, touched.dialect))
    return comparison


def is_notable(comparison: Comparison) -> tuple[bool, bool, bool, bool]:
    directions = {change.direction for change in comparison.changes}
    return "higher" in directions, "lower" in directions, comparison.after is not None, bool(comparison.hints)


def same_commit(reported: str | None, commits: Collection[str | None]) -> bool:
    """Producers may shorten a commit's id."""
    if not reported or len(reported) < _SHORTEST_COMMIT:
        return False
    return any(commit.startswith(reported.lower()) for commit in commits if commit)


def is_for(change: PullRequestRef, number: int | None, repository: str | None) -> bool:
    same_place = not (repository and change.repository) or repository.lower() == change.repository.lower()
    return number is not None and number == change.number and same_place


def _versions_like(record: JobRecord, sql: str | None, dialect: str | None) -> set[str]:
    """The versions that ran this SQL, but for dates and schemas."""
    if not sql:
        return set()
    return {
        variant.version_id
        for variant in record.variants
        if variant.version_id
        and variant.statements
        and _core([s.text for s in variant.statements], variant, dialect)
        == _core([sql], variant, dialect)
        != ()
    }


def _core(texts: Sequence[str], variant: JobVariantRow, dialect: str | None) -> tuple[str, ...]:
    node = DbtResource.of(variant.dbt_unique_id, variant.materialization)
    templates = tuple(template for template, _ in split_volatile(texts))
    return read_logic(templates, dialect, variant.target or "", node).cores[:1]


def _previews(
    record: JobRecord, change: PullRequestRef, head: Collection[str], earlier_heads: Collection[str]
) -> tuple[list[ExecutionRow], Evidence]:
    commits = (change.head_commit, *change.test_merge_commits)
    by_commit = [run for run in record.previews if same_commit(run.commit, commits)]
    if change.number is not None and change.merged_at is None:
        # The store may not know this pull request yet, and so have taken its runs for production.
        by_commit = by_commit or [run for run in record.production if same_commit(run.commit, commits)]
    numbered = [run for run in record.previews if is_for(change, run.pull_request, run.repository)]
    if by_commit:
        # Runs of earlier pushes count too, if they ran the same version of this job.
        ids = {run.execution_id for run in by_commit + numbered}
        own = (run for run in record.executions if run.execution_id in ids)
        return [run for run in own if run.version_id == by_commit[-1].version_id], "declared"
    open_to = numbered if change.number is not None else record.previews
    if by_sql := [
        r for r in record.previews if r.version_id in head and (r.pull_request is None or r in open_to)
    ]:
        return by_sql, "parsed"
    return [run for run in numbered if not same_commit(run.commit, earlier_heads)], "inferred"


def _deployed(
    record: JobRecord,
    change: PullRequestRef,
    previews: Sequence[ExecutionRow],
    head: Collection[str],
    base: Collection[str],
) -> tuple[int, Evidence] | None:
    """The index in `record.streaks` at which production began to run the change, and the evidence for it."""
    merged = change.merge_commit is not None or change.merged_at is not None
    if not merged and change.number is not None:
        return None
    firsts = list(enumerate(streak[0] for streak in record.streaks))
    for position, first in firsts:
        if same_commit(first.commit, (change.merge_commit, change.head_commit)):
            return position, "declared"
    since = [(p, first) for p, first in firsts if change.merged_at and first.started_at >= change.merged_at]
    previewed = {run.version_id: run.started_at for run in previews}
    for position, first in since + firsts[1:]:
        version = record.versions[first.version_id]
        follows_base = position > 0 and firsts[position - 1][1].version_id in base
        if first.version_id in head and (follows_base or (position, first) in since):
            return position, "parsed"
        after_preview = first.version_id in previewed and first.started_at > previewed[first.version_id]
        if merged and (after_preview or is_for(change, version.pull_request, version.repository)):
            return position, "parsed"
    ran_unchanged = any(same_commit(run.commit, (change.merge_commit,)) for run in record.production)
    if since and not ran_unchanged and record.versions[since[0][1].version_id].pull_request is None:
        return since[0][0], "inferred"
    return None


def _in_production(record: JobRecord, position: int, evidence: Evidence) -> Comparison:
    before = record.latest_side([run for streak in record.streaks[:position] for run in streak])
    since = [run for streak in record.streaks[position:] for run in streak]
    comparison = compare(record.job, before, record.side(since[0].version_id, since))
    notes = [_BY_TIME] if evidence == "inferred" else []
    return structs.replace(comparison, notes=notes + comparison.notes, evidence=evidence)


def _before_production(
    record: JobRecord,
    change: PullRequestRef,
    previews: Sequence[ExecutionRow],
    evidence: Evidence,
    until: int | None,
) -> Comparison | None:
    own = {run.execution_id for run in previews}
    earlier = [run for streak in record.streaks[:until] for run in streak if run.execution_id not in own]
    baseline = record.latest_side(
        [r for r in earlier if not change.merged_at or r.started_at < change.merged_at] or earlier
    )
    new = record.latest_side([structs.replace(run, environment="preview") for run in previews])
    if not (baseline or new):
        return None
    comparison = compare(record.job, baseline, new)
    if new is None:
        return structs.replace(comparison, notes=[_no_run_yet(record, change), *comparison.notes])
    notes = [_BY_NUMBER] if evidence == "inferred" else []
    notes += [] if baseline else ["Production has not run this job, so there is no baseline."]
    return structs.replace(comparison, notes=comparison.notes + notes, evidence=evidence)


def _no_run_yet(record: JobRecord, change: PullRequestRef) -> str:
    if any(same_commit(run.commit, (change.merge_commit,)) for run in record.production):
        return "Production has run the merged commit, and this job's logic is as it was."
    if change.merged_at:
        return "Production has not run the merged change yet, so this is the baseline only."
    return "The new version has not run yet, so this is the baseline only."
