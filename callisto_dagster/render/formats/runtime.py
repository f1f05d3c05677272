"""Comparisons, histories and regressions in a terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from callisto_dagster.model import units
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
from callisto_dagster.render.blocks.figures import (
    cause_words,
    change_words,
    figure,
    headline,
    ratio_words,
    side_heading,
)
from callisto_dagster.render.formats.terminal import plain, table

_CASES: dict[Case, str] = {
    "measured": "no clear change",
    "not_comparable": "not comparable",
    "pending": "pending",
    "baseline_only": "baseline only",
}
_STYLES = {"higher": "bold red", "lower": "green"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_PLAIN_METRICS: tuple[Metric, ...] = ("duration_ms", "rows_returned", "bytes_returned", "bytes_scanned")
_MOST_DIFF_LINES = 60


def comparison_text(comparison: Comparison) -> RenderableType:
    sides = [side for side in (comparison.before, comparison.after) if side]
    headings = [side_heading(side, _pull(side) or "preview") for side in sides]
    verdict = ["Change"] if comparison.comparable else []
    reported = {change.metric for change in comparison.changes}
    unreported = [
        MetricChange(m, None, None, None) for m in METRIC_LABELS if m not in reported and m != "credits"
    ]
    changes = sorted([*comparison.changes, *unreported], key=lambda c: list(METRIC_LABELS).index(c.metric))
    rows = [_comparison_row(comparison, change) for change in changes]
    origins = [f"v{side.version}: {origin}" for side in sides if (origin := _origin(side))]
    return Group(
        plain(f"{comparison.job.name}: {headline(comparison) or _CASES[comparison.case]}", "bold"),
        "",
        table(["", *headings, *verdict, "From"], rows),
        *([""] if origins or comparison.notes or comparison.hints else []),
        *map(plain, [*origins, *comparison.hints, *comparison.notes]),
    )


def _comparison_row(comparison: Comparison, change: MetricChange) -> list[str | Text]:
    spreads = [
        s for side, s in ((comparison.before, change.before), (comparison.after, change.after)) if side
    ]
    sources = dict.fromkeys(spread.source for spread in spreads if spread)
    verdict = (
        [plain(change_words(change), _STYLES.get(change.direction or "", ""))]
        if comparison.comparable
        else []
    )
    return [
        change.label,
        *(_spread(change.metric, s) for s in spreads),
        *verdict,
        plain(", ".join(sources), "dim"),
    ]


def _spread(metric: Metric, spread: Spread | None) -> Text:
    if spread is None:
        return plain(units.NOT_REPORTED, "dim")
    low, high = figure(metric, spread.low), figure(metric, spread.high)
    return plain(figure(metric, spread.median)) + plain(f" ({low} to {high})" if low != high else "", "dim")


def _pull(side: VersionFigures) -> str | None:
    return f"pull request {side.pull_request}" if side.pull_request else None


def _origin(side: VersionFigures) -> str:
    return ", ".join(filter(None, [side.commit and f"commit {side.commit[:7]}", _pull(side)]))


def history_text(history: History) -> RenderableType:
    metrics: list[Metric] = [*_PLAIN_METRICS, "records_read", "credits"]
    reported = {change.metric for entry in history.versions for change in entry.changes if change.after}
    metrics = [metric for metric in metrics if metric in reported]
    rows = [_history_row(entry, metrics) for entry in history.versions]
    labels = [METRIC_LABELS[metric] for metric in metrics]
    parts: list[RenderableType] = [
        plain(history.job.name, "bold"),
        "",
        table(["Version", "Since", "Runs", *labels, "Commit", "Pull request"], rows, right={"Runs"}),
        *map(plain, ["", *history.notes] if history.notes else []),
    ]
    for entry in history.versions:
        if entry.difference:
            parts += ["", *_difference(entry.difference)]
    return Group(*parts)


def _history_row(entry: VersionEntry, metrics: Sequence[Metric]) -> list[str | Text]:
    side = entry.figures
    mark = " (preview)" if side.provisional else " (current)" if entry.current else ""
    return [
        f"v{side.version}{mark}",
        f"{side.first_run_at:%Y-%m-%d}",
        f"{side.runs:,}" + (f" + {side.failed_runs:,} failed" if side.failed_runs else ""),
        *(_history_cell(entry, metric) for metric in metrics),
        (side.commit or "")[:7],
        f"#{side.pull_request}" if side.pull_request else "",
    ]


def _history_cell(entry: VersionEntry, metric: Metric) -> Text:
    if metric == "records_read":
        return plain(
            figure(metric, sum(entry.figures.records_read.values()) if entry.figures.records_read else None)
        )
    cell = plain(figure(metric, getattr(entry.figures, metric)))
    for change in entry.changes:
        if change.metric == metric and change.direction in _STYLES:
            cell += plain(f" ({change_words(change)})", _STYLES[change.direction])
    return cell


def _difference(difference: str) -> list[Text]:
    old, new, *lines = difference.splitlines()
    shown = [
        plain("…" if line[:2] == "@@" else line.expandtabs(4), _DIFF_STYLES.get(line[:1], ""))
        for line in lines[1:_MOST_DIFF_LINES]
    ]
    if cut := len(lines[_MOST_DIFF_LINES:]):
        shown.append(plain(f"… and {units.plural(cut, 'more line')}; `--format json` has them all.", "dim"))
    return [plain(f"{old[4:]} to {new[4:]}", "bold"), *shown]


def regressions_text(regressions: Sequence[RegressionRow], total: int) -> RenderableType:
    if not regressions:
        return plain("No production job shows a lasting step up in bytes scanned, credits or duration.")
    rows = [
        [
            str(row.rank),
            row.job_name,
            METRIC_LABELS[row.metric],
            f"{figure(row.metric, row.before)} to {figure(row.metric, row.after)}",
            ratio_words(row.ratio),
            f"{row.started_at:%Y-%m-%d}" + ("" if row.ongoing else ", over"),
            cause_words(row),
        ]
        for row in regressions
    ]
    drawn = table(["#", "Job", "Metric", "Step", "Change", "Since", "Cause"], rows, right={"#", "Change"})
    more = total - len(regressions)
    return (
        Group(drawn, plain(f"\n… and {more:,} more; `--limit 0` shows them all.", "dim")) if more else drawn
    )
