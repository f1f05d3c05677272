"""Compares two versions of a job, and says whether their runs are comparable."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import (
    METRIC_LABELS,
    Case,
    Comparison,
    MetricChange,
    Mode,
    Spread,
    VersionFigures,
)
from callisto_dagster.model.tables.runtime import ExecutionRow, JobVersionRow
from callisto_dagster.model.units import plural
from callisto_dagster.runtime.analysis.spread import metric_changes
from callisto_dagster.runtime.executions.environments import without_environment
from callisto_dagster.runtime.executions.measures import DBT_CATALOG

# A preview whose figures are below these shares of production's has read a sample.
_SAMPLE_SHARE, _TINY_SHARE = 0.5, 0.1
_CATALOG_LEFT_OUT = (
    "Rows and bytes are left out where dbt seems to have sent the table's size from `catalog.json` in place "
    "of the run's. Delete `target/catalog.json` before `dbt-ol` runs."
)
_MODE_WORDS: dict[Mode | None, str] = {
    "full": "full builds",
    "incremental": "incremental runs",
    "view": "a view",
}


@dataclass(frozen=True)
class VersionRuns:
    """One version's executions in one environment, in time order and whatever their state."""

    version: JobVersionRow
    runs: Sequence[ExecutionRow]

    @property
    def name(self) -> str:
        previewed = self.runs[0].environment == "preview"
        return f"v{self.version.version}" + (" in CI" if previewed else "")

    @property
    def in_production(self) -> bool:
        return self.runs[0].environment == "production"

    @property
    def successes(self) -> list[ExecutionRow]:
        return [run for run in self.runs if run.state == "COMPLETE" and not run.cached]

    def in_mode(self, mode: Mode | None) -> list[ExecutionRow]:
        return [run for run in self.successes if run.mode == mode]

    @property
    def modes(self) -> list[Mode | None]:
        """The modes that it ran in: incremental first, then the most frequent."""
        counts = Counter(run.mode for run in self.successes)
        return sorted(counts, key=lambda mode: (mode != "incremental", -counts[mode], mode or "")) or [None]


def compare(job: Job, before: VersionRuns | None, after: VersionRuns | None) -> Comparison:
    """With only one side there is a baseline and nothing to compare it with."""
    old_mode, new_mode = _modes(before, after)
    old, new = before.in_mode(old_mode) if before else [], after.in_mode(new_mode) if after else []
    changes = metric_changes(old, new, comparable=False)
    case: Case = "baseline_only"
    reasons = []
    if before and after:
        if waiting := _waiting(after):
            case, reasons = "pending", [waiting]
        elif reasons := list(_why_not_comparable(before, after, old, new, changes)):
            case = "not_comparable"
        else:
            case, changes = "measured", metric_changes(old, new, comparable=True)
            reasons = list(_different_sources(changes))
    elif after and (waiting := _waiting(after)):
        case, reasons = "pending", [waiting]
    sides = [(side, runs) for side, runs in ((before, old), (after, new)) if side]
    if any(run.rows_source == DBT_CATALOG for run in (*old, *new)):
        reasons.append(_CATALOG_LEFT_OUT)
    return Comparison(
        job,
        comparable=case == "measured",
        notes=[*reasons, *(note for side, runs in sides if (note := _left_out(side, runs)))],
        before=_figures(before, old, [(change, change.before) for change in changes]) if before else None,
        after=_figures(after, new, [(change, change.after) for change in changes]) if after else None,
        case=case,
        changes=changes,
    )


def _modes(before: VersionRuns | None, after: VersionRuns | None) -> tuple[Mode | None, Mode | None]:
    old, new = (side.modes if side else [None] for side in (before, after))
    shared = [mode for mode in old if mode in new]
    return (shared[0], shared[0]) if shared and before and after else (old[0], new[0])


def _waiting(side: VersionRuns) -> str | None:
    successes = side.successes
    if successes and all(run.pending for run in successes):
        return f"Snowflake's query history lags by up to 45 minutes, and does not cover {side.name} yet."
    if all(run.state == "RUNNING" for run in side.runs):
        return f"{side.name} is still running."
    return None


def _why_not_comparable(
    before: VersionRuns,
    after: VersionRuns,
    old: Sequence[ExecutionRow],
    new: Sequence[ExecutionRow],
    changes: Sequence[MetricChange],
) -> Iterator[str]:
    if not (old and new):
        unmeasured = (side for side in (before, after) if not side.successes)
        yield from (f"{side.name} has no successful run of its own to measure." for side in unmeasured)
        return
    modes = old[0].mode, new[0].mode
    if modes == ("view", "view"):
        yield "It builds a view, and the time to build a view says nothing about what reading it costs."
    elif modes[0] != modes[1] and (all(modes) or "view" in modes):
        words = [_MODE_WORDS.get(mode, "a table") for mode in modes]
        yield f"These are not like for like: {words[0]} for {before.name}, {words[1]} for {after.name}."
    sizes = [_warehouse(runs) for runs in (old, new)]
    if sizes[0] and sizes[1] and sizes[0].lower() != sizes[1].lower():
        yield f"The warehouse size differs: {sizes[0]} for {before.name}, {sizes[1]} for {after.name}."
    if new[0].environment != "production" and (sampled := _sampled(changes, new)):
        yield f"{after.name} seems to have read a sample or a short window: {sampled} far below production's."


def _warehouse(runs: Sequence[ExecutionRow]) -> str | None:
    sizes = Counter(run.warehouse_size for run in runs if run.warehouse_size)
    return sizes.most_common(1)[0][0] if sizes else None


def _sampled(changes: Sequence[MetricChange], previews: Sequence[ExecutionRow]) -> str | None:
    """Why CI seems to have read a sample. Less input for the same output may instead be a real saving."""
    both = [
        (c.metric, c.after.median / c.before.low) for c in changes if c.before and c.after and c.before.low
    ]
    names = {read.dataset for run in previews for read in run.records_read}
    reads_copies = any(without_environment(name) != name.lower() for name in names)
    rows_known = any(metric == "rows_returned" for metric, _ in both)
    input_share = _TINY_SHARE if rows_known and not reads_copies else _SAMPLE_SHARE
    for metric, share in both:
        if metric == "rows_returned" and share < _SAMPLE_SHARE:
            return "its rows are"
        if metric in ("bytes_scanned", "records_read") and share < input_share:
            return "what it read is"
    return None


def _different_sources(changes: Sequence[MetricChange]) -> Iterator[str]:
    mixed = {
        (change.metric, change.before.source, change.after.source): None
        for change in changes
        if change.before and change.after and change.direction is None
    }
    for metric, old, new in mixed:
        yield f"{METRIC_LABELS[metric]} has no ratio: it comes from {old} before, and from {new} after."


def _failed_and_cached(side: VersionRuns) -> tuple[int, int]:
    return sum(run.state in ("FAIL", "ABORT") for run in side.runs), sum(run.cached for run in side.runs)


def _left_out(side: VersionRuns, counted: Sequence[ExecutionRow]) -> str | None:
    failed, cached = _failed_and_cached(side)
    other_modes = len(side.successes) - len(counted)
    parts = [plural(n, noun) for n, noun in ((failed, "failed run"), (cached, "cached result")) if n]
    if other_modes:
        parts.append(plural(other_modes, "run in another mode", "runs in another mode"))
    return f"Counted apart for {side.name}: {', '.join(parts)}." if parts else None


def _figures(
    side: VersionRuns, counted: Sequence[ExecutionRow], spreads: Sequence[tuple[MetricChange, Spread | None]]
) -> VersionFigures:
    medians = {(change.metric, change.dataset): spread.median for change, spread in spreads if spread}
    version, last = side.version, side.runs[-1]
    in_production = last.environment == "production"
    failed, cached = _failed_and_cached(side)
    return VersionFigures(
        version=version.version or 0,
        runs=len(counted),
        duration_ms=medians.get(("duration_ms", None)),
        rows_returned=medians.get(("rows_returned", None)),
        bytes_returned=medians.get(("bytes_returned", None)),
        bytes_scanned=medians.get(("bytes_scanned", None)),
        records_read={dataset: value for (_, dataset), value in medians.items() if dataset},
        credits=medians.get(("credits", None)),
        environment=last.environment,
        provisional=version.environment != "production",
        mode=counted[0].mode if counted else last.mode,
        failed_runs=failed,
        cached_runs=cached,
        pending_runs=sum(run.pending for run in counted),
        commit=version.commit if in_production else last.commit,
        pull_request=version.pull_request if in_production else last.pull_request,
        repository=version.repository,
        first_run_at=side.runs[0].started_at,
        last_run_at=last.started_at,
        version_id=version.version_id,
    )
