"""One job's versions and executions, and the `compare` and `history` answers made from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from msgspec import structs

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import Comparison, History, VersionEntry
from callisto_dagster.model.tables.runtime import ExecutionRow, JobVariantRow, JobVersionRow
from callisto_dagster.runtime.analysis.compare import VersionRuns, compare
from callisto_dagster.runtime.versions.difference import VersionCode, difference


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
    record: JobRecord, before: int | None, after: int | None, pull_request: int | None
) -> Comparison:
    """By default, what production runs now against what it ran before that."""
    if pull_request is None:
        new = _numbered(record, after) if after else record.latest_side(record.production or record.previews)
    else:
        new = record.latest_side([run for run in record.previews if run.pull_request == pull_request])
        own = (version for version in record.versions.values() if version.pull_request == pull_request)
        merged = [version for version in own if version.environment == "production"]
        new = _numbered(record, max(v.version or 0 for v in merged)) if merged else new
    if new is None:
        problem = f"no run for pull request {pull_request}" if pull_request else "run only in development"
        raise InputError(
            f"`{record.job.name}` has {problem}",
            next_step="`callisto history` lists its versions; `[[environments.rules]]` can reclassify runs.",
        )
    old = _numbered(record, before) if before else _side_before(record, new)
    comparison = compare(record.job, old, new)
    notes = list(comparison.notes)
    if old is None and record.production:
        notes.insert(0, "Production has run only one version.")
    elif old is None:
        notes.insert(0, "Production has not run this job.")
    elif (old.version.version or 0) > (new.version.version or 0) and not before:
        notes.insert(0, f"Production went back from {old.name} to {new.name}.")
    if not (before or after or pull_request):
        notes += _unmerged(record)
    return structs.replace(comparison, notes=notes)


def _numbered(record: JobRecord, number: int) -> VersionRuns:
    for runs in (record.production, record.previews):
        if side := record.latest_side([run for run in runs if run.version == number]):
            return side
    last = max((version.version or 0 for version in record.versions.values()), default=0)
    raise InputError(f"`{record.job.name}` has no version {number}", next_step=f"Its latest is {last}.")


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
        (v.pull_request, v.version)
        for v in record.versions.values()
        if v.environment == "preview" and v.pull_request and since and v.last_seen_at >= since
    }
    return [
        f"Pull request {number} has run a v{version}: see `--pr {number}`."
        for number, version in sorted(waiting)[-3:]
    ]


def history(record: JobRecord) -> History:
    entries = []
    numbered = [version for version in record.versions.values() if version.version]
    for version in sorted(numbered, key=lambda version: (version.version, version.first_seen_at)):
        in_production = version.environment == "production"
        side = record.side(version.version_id, record.production if in_production else record.previews)
        earlier = [run for run in record.production if run.started_at < version.first_seen_at]
        old = record.side(earlier[-1].version_id, record.production) if earlier else None
        figures = compare(record.job, None, side).after
        assert figures is not None
        entries.append(
            VersionEntry(
                figures,
                changes=compare(record.job, old, side).changes,
                difference=_difference(record, old.version, version) if old else None,
                current=version.current,
            )
        )
    return History(record.job, entries, _rollbacks(record))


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
