"""One job's versions and executions, and the `compare` and `history` answers made from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from msgspec import structs

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import Comparison, History, VersionChoice, VersionEntry
from callisto_dagster.model.tables.runtime import ExecutionRow, JobVariantRow, JobVersionRow
from callisto_dagster.runtime.analysis.compare import VersionRuns, compare
from callisto_dagster.runtime.versions.difference import VersionCode, difference

_SEE_HISTORY = "`callisto history` lists its versions; `[[environments.rules]]` can reclassify runs."


@dataclass(frozen=True)
class JobRecord:
    job: Job
    versions: dict[str, JobVersionRow]
    # In time order.
    executions: Sequence[ExecutionRow]
    variants: Sequence[JobVariantRow]

    @cached_property
    def production(self) -> list[ExecutionRow]:
        return [run for run in self.executions if run.environment == "production"]

    @cached_property
    def previews(self) -> list[ExecutionRow]:
        return [run for run in self.executions if run.environment == "preview"]

    @cached_property
    def streaks(self) -> list[list[ExecutionRow]]:
        """Production's executions, cut wherever the version changes."""
        return [list(streak) for _, streak in groupby(self.production, key=lambda run: run.version_id)]

    def latest_side(self, runs: Sequence[ExecutionRow]) -> VersionRuns | None:
        """The version of the last of these executions, with all of them that are of that version."""
        return self.side(runs[-1].version_id, runs) if runs else None

    def side(self, version_id: str, runs: Iterable[ExecutionRow]) -> VersionRuns:
        return VersionRuns(self.versions[version_id], [run for run in runs if run.version_id == version_id])

    def variant(self, version_id: str) -> JobVariantRow:
        """The version's most typical variant: if possible one that ran in production, incrementally."""
        return self.ranked_variants(version_id)[-1]

    def ranked_variants(self, version_id: str) -> list[JobVariantRow]:
        return sorted(
            (variant for variant in self.variants if variant.version_id == version_id),
            key=lambda v: (
                v.environment == "production",
                bool(v.statements),
                v.mode == "incremental",
                v.completed,
                v.variant_id,
            ),
        )


def compare_versions(
    record: JobRecord, before: VersionChoice, after: VersionChoice, *, with_difference: bool
) -> Comparison:
    """By default, what production runs now against what it ran before that."""
    new = _chosen(record, after) if after else record.latest_side(record.production or record.previews)
    if new is None:
        raise InputError(f"`{record.job.name}` has run only in development", next_step=_SEE_HISTORY)
    old = _chosen(record, before) if before else _side_before(record, new)
    comparison = compare(record.job, old, new)
    notes = list(comparison.notes)
    if old is None:
        notes.insert(0, _nothing_before(record, new))
    elif (old.version.version or 0) > (new.version.version or 0) and new.in_production and not before:
        notes.insert(0, f"Production went back from {old.name} to {new.name}.")
    if not (before or after):
        notes += _unmerged(record)
    diff = _difference(record, old.version, new.version) if old and with_difference else None
    return structs.replace(comparison, notes=notes, difference=diff)


def _nothing_before(record: JobRecord, side: VersionRuns) -> str:
    if not record.production:
        return "Production has not run this job."
    if len(record.streaks) > 1:
        return f"{side.name} is the first version, so there is no earlier one to compare it with."
    return "Production has run only one version."


def _chosen(record: JobRecord, choice: VersionChoice) -> VersionRuns:
    """A version's runs in production if it has any; else those in CI, for one pull request."""

    def fits(run: ExecutionRow, pull_request: int | None) -> bool:
        return (
            choice.number in (None, run.version)
            and choice.version_id in (None, run.version_id)
            and choice.pull_request in (None, pull_request)
        )

    released = [run for run in record.production if fits(run, record.versions[run.version_id].pull_request)]
    if released:
        return record.side(max(released, key=lambda run: run.version or 0).version_id, record.production)
    previews = [run for run in record.previews if fits(run, run.pull_request)]
    if len({run.version_id for run in previews}) > 1:
        _refuse_several(record, previews)
    if side := record.latest_side(previews):
        return side
    if choice.pull_request:
        problem = f"`{record.job.name}` has no run for pull request {choice.pull_request}"
        raise InputError(problem, next_step=_SEE_HISTORY)
    last = max((version.version or 0 for version in record.versions.values()), default=0)
    problem = f"`{record.job.name}` has no version {choice.number or choice.version_id}"
    raise InputError(problem, next_step=f"Its latest is {last}.")


def _refuse_several(record: JobRecord, previews: Sequence[ExecutionRow]) -> None:
    """Every version that only CI has run carries the next number, so the number alone may not say which."""
    numbers = sorted({run.pull_request for run in previews if run.pull_request})
    if numbers[1:]:
        raise InputError(
            f"`{record.job.name}` has a v{previews[-1].version} in each of the pull requests "
            + ", ".join(map(str, numbers)),
            next_step=f"Name one of them, as in `--pr {numbers[-1]}` or `--before-pr {numbers[0]}`.",
        )


def _side_before(record: JobRecord, side: VersionRuns) -> VersionRuns | None:
    last = side.runs[-1]
    if last.environment != "production":
        return record.latest_side(record.production)
    earlier = [
        r for r in record.production if r.started_at <= last.started_at and r.version_id != last.version_id
    ]
    return record.side(earlier[-1].version_id, record.production) if earlier else None


def _unmerged(record: JobRecord) -> list[str]:
    """A note for each pull request that has run a new version since production last changed."""
    since = record.streaks[-1][0].started_at if record.streaks else None
    waiting = {
        (run.pull_request, run.version)
        for run in record.previews
        if run.pull_request and since and run.started_at >= since
        if record.versions[run.version_id].environment == "preview"
    }
    return [
        f"Pull request {number} has run a v{version}: see `--pr {number}`."
        for number, version in sorted(waiting)[-3:]
    ]


def history(record: JobRecord) -> History:
    numbered = [version for version in record.versions.values() if version.version]
    ordered = sorted(numbered, key=lambda version: (version.version, version.first_seen_at))
    entries = [_entry(record, side) for version in ordered for side in _sides(record, version)]
    return History(record.job, entries, _rollbacks(record))


def _sides(record: JobRecord, version: JobVersionRow) -> list[VersionRuns]:
    """One for production, or else one for each pull request that has run the version."""
    if version.environment == "production":
        return [record.side(version.version_id, record.production)]
    runs = record.side(version.version_id, record.previews).runs
    numbers = dict.fromkeys(run.pull_request for run in runs)
    return [VersionRuns(version, [run for run in runs if run.pull_request == number]) for number in numbers]


def _entry(record: JobRecord, side: VersionRuns) -> VersionEntry:
    earlier = [run for run in record.production if run.started_at < side.runs[0].started_at]
    old = record.side(earlier[-1].version_id, record.production) if earlier else None
    figures = compare(record.job, None, side).after
    assert figures is not None
    return VersionEntry(
        figures,
        changes=compare(record.job, old, side).changes,
        difference=_difference(record, old.version, side.version) if old else None,
        current=side.version.current,
    )


def _rollbacks(record: JobRecord) -> list[str]:
    notes, seen = [], set()
    for first, *_ in record.streaks:
        if first.version_id in seen:
            notes.append(f"Production went back to v{first.version} on {first.started_at:%Y-%m-%d}.")
        seen.add(first.version_id)
    return notes[-5:]


def _difference(record: JobRecord, old: JobVersionRow, new: JobVersionRow) -> str | None:
    """A diff of two versions. A mapped task's instances are paired by the table that they write."""
    before, after = ({one.target: one for one in record.ranked_variants(v.version_id)} for v in (old, new))
    pairs = [(before[target], after[target]) for target in reversed(after) if target and target in before]
    pairs = pairs or [(record.variant(old.version_id), record.variant(new.version_id))]
    diffs = (difference(VersionCode(old, one), VersionCode(new, other)) for one, other in pairs)
    return next(filter(None, diffs), None)
