"""A job's versions and regressions as blocks. `detailed` is for a terminal, which has room for more."""

from collections.abc import Iterator, Sequence

from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import (
    METRIC_LABELS,
    Case,
    Comparison,
    History,
    Metric,
    MetricChange,
    Spread,
    VersionEntry,
    VersionFigures,
)
from callisto_dagster.model.tables.runtime import RegressionRow
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    Cell,
    Lines,
    Style,
    Styled,
    Words,
    code,
    grid,
    lead,
)
from callisto_dagster.render.blocks.figures import (
    cause_words,
    change_words,
    figure,
    headline,
    origin,
    ratio_words,
    side_heading,
)

_CASES: dict[Case, str] = {
    "measured": "no clear change",
    "not_comparable": "not comparable",
    "pending": "pending",
    "baseline_only": "baseline only",
}
_DIRECTION_STYLES: dict[str | None, Style] = {"higher": "bad", "lower": "good"}
_DIFF_STYLES: dict[str, Style] = {"+": "good", "-": "bad", "@": "faint"}
_MOST_DIFF_LINES = 60


def comparison_blocks(comparison: Comparison, *, detailed: bool) -> Iterator[Block]:
    """In detail, it adds each figure's range and source, and the metrics that nobody reported."""
    before, after, name = comparison.before, comparison.after, code(comparison.job.name)
    sides, changes = [side for side in (before, after) if side], comparison.changes
    notes = [*comparison.hints, *comparison.notes]
    if detailed:
        yield lead(f"{name}: {headline(comparison) or _CASES[comparison.case]}")
        missing = METRIC_LABELS.keys() - {"credits", *(change.metric for change in changes)}
        changes = [*changes, *(MetricChange(metric, None, None, None) for metric in missing)]
        changes.sort(key=lambda change: list(METRIC_LABELS).index(change.metric))
        notes = [*(f"v{side.version}: {origin(side)}" for side in sides if origin(side)), *notes]
    elif before and after:
        said = (
            (headline(comparison) or "shows no clear change")
            if comparison.comparable
            else "cannot be compared"
        )
        source = ", ".join(filter(None, [origin(after), "not in production" * after.provisional]))
        yield lead(f"From v{before.version} to v{after.version}{source and f' ({source})'}, {name} {said}.")
    else:
        yield lead(name)
    headers = [
        "Median",
        *map(_side_heading, sides),
        *["Change"] * comparison.comparable,
        *["From"] * detailed,
    ]
    rows = [[change.label, *metric_cells(comparison, change, detailed=detailed)] for change in changes]
    yield from grid(headers, rows, None if detailed else 1, whole=detailed)
    if notes:
        yield Bullets([[note] for note in notes])
    if detailed and comparison.difference:
        yield _diff(comparison.difference, before, after)


def _side_heading(side: VersionFigures) -> str:
    return side_heading(side, f"pull request {side.pull_request}" if side.pull_request else "preview")


def metric_cells(comparison: Comparison, change: MetricChange, *, detailed: bool = False) -> list[Cell]:
    """One metric's median on each side, then the change if the sides are comparable."""
    sides = ((comparison.before, change.before), (comparison.after, change.after))
    spreads = [spread for side, spread in sides if side]
    cells: list[Cell] = [_median(change.metric, spread, with_range=detailed) for spread in spreads]
    if comparison.comparable:
        cells.append(
            Styled(change_words(change), _DIRECTION_STYLES.get(change.direction) if detailed else None)
        )
    if detailed:
        cells.append(Styled(", ".join(dict.fromkeys(spread.source for spread in spreads if spread)), "faint"))
    return cells


def _median(metric: Metric, spread: Spread | None, *, with_range: bool) -> Words:
    if spread is None:
        return [figure(metric, None)]
    median, low, high = (figure(metric, value) for value in (spread.median, spread.low, spread.high))
    return [median, Styled(f" ({low} to {high})", "faint")] if with_range and low != high else [median]


def history_blocks(history: History, *, detailed: bool) -> Iterator[Block]:
    """Newest first, since a long table is cut. In detail: all of them, oldest first, and the SQL's diffs."""
    yield lead(f"{code(history.job.name)} has {plural(len(history.versions), 'version')}.")
    reported = {change.metric for entry in history.versions for change in entry.changes if change.after}
    metrics = [metric for metric in METRIC_LABELS if metric in reported]
    headers = ["Version", "Since", "Runs", *(METRIC_LABELS[m] for m in metrics), "Commit", "Pull request"]
    rows = [_version_row(entry, metrics) for entry in history.versions]
    yield from grid(headers, rows if detailed else rows[::-1], whole=detailed)
    if history.notes:
        yield Bullets([[note] for note in history.notes])
    if detailed:
        yield from (
            _diff(entry.difference, None, entry.figures) for entry in history.versions if entry.difference
        )


def _version_row(entry: VersionEntry, metrics: Sequence[Metric]) -> list[Cell]:
    side = entry.figures
    return [
        f"v{side.version}{' (preview)' if side.provisional else ' (current)' * entry.current}",
        f"{side.first_run_at:%Y-%m-%d}",
        f"{side.runs:,}" + (f" + {side.failed_runs:,} failed" if side.failed_runs else ""),
        *(_version_figure(entry, metric) for metric in metrics),
        (side.commit or "")[:7],
        f"#{side.pull_request}" if side.pull_request else "",
    ]


def _version_figure(entry: VersionEntry, metric: Metric) -> Words:
    value = getattr(entry.figures, metric)
    if metric == "records_read":
        return [figure(metric, sum(value.values()) if value else None)]
    clear = [one for one in entry.changes if one.metric == metric and one.direction in _DIRECTION_STYLES]
    marks = [Styled(f" ({change_words(one)})", _DIRECTION_STYLES[one.direction]) for one in clear]
    return [figure(metric, value), *marks]


def _whose(side: VersionFigures | None) -> str:
    """Open pull requests share one version number."""
    return f" of pull request {side.pull_request}" if side and side.provisional and side.pull_request else ""


def _diff(unified: str, before: VersionFigures | None, after: VersionFigures | None) -> Lines:
    old, new, *lines = unified.splitlines()
    shown = [Styled(f"{old[4:]}{_whose(before)} to {new[4:]}{_whose(after)}", "strong")] + [
        Styled("…" if line[:2] == "@@" else line.expandtabs(4), _DIFF_STYLES.get(line[:1]))
        for line in lines[1:_MOST_DIFF_LINES]
    ]
    if cut := len(lines[_MOST_DIFF_LINES:]):
        shown.append(Styled(f"… and {plural(cut, 'more line')}; `--format json` has them all.", "faint"))
    return Lines([[line] for line in shown])


def regression_blocks(
    regressions: Sequence[RegressionRow], job: Job | None = None, *, detailed: bool, left_out: int = 0
) -> Iterator[Block]:
    scope = f" for {code(job.name)}" if job else ""
    if not regressions:
        yield lead(f"Production shows no lasting step up in bytes scanned, credits or duration{scope}.")
        return
    yield lead(f"Production shows {plural(len(regressions) + left_out, 'regression')}{scope}.")
    rows = [
        [
            str(row.rank),
            code(row.job_name),
            METRIC_LABELS[row.metric],
            f"{figure(row.metric, row.before)} to {figure(row.metric, row.after)}",
            ratio_words(row.ratio),
            f"{row.started_at:%Y-%m-%d}" + ("" if row.ongoing else ", over"),
            cause_words(row),
        ]
        for row in regressions
    ]
    yield from grid(["#", "Job", "Metric", "Step", "Change", "Since", "Cause"], rows, whole=detailed)
    if left_out:
        yield Lines([[Styled(f"… and {left_out:,} more; `--limit 0` shows them all.", "faint")]])
