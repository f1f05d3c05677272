"""Reports, job versions and regressions, as blocks that every channel can draw."""

from collections.abc import Iterator

from callisto_dagster.model.replies import CostChanges, PullReport
from callisto_dagster.model.report import Report
from callisto_dagster.model.runtime import METRIC_LABELS, Comparison, History, Metric, VersionFigures
from callisto_dagster.model.stored_reports import Reviews
from callisto_dagster.model.units import count, moment, plural
from callisto_dagster.render.blocks import figures
from callisto_dagster.render.blocks.answers import grid
from callisto_dagster.render.blocks.document import Block, Bullets, Paragraph, Picture, Strong, code
from callisto_dagster.render.blocks.headline import headline
from callisto_dagster.render.blocks.report_blocks import DisplayLimits, ReportBlocks

_ROOM = DisplayLimits(lines=30, items=12, jobs=5, folded=30)
_HISTORY_METRICS: tuple[Metric, ...] = ("duration_ms", "rows_returned", "bytes_returned", "bytes_scanned")


def report_blocks(report: Report, about: str, *, footer: bool = True) -> Iterator[Block]:
    """What the comment says. `about` opens the headline."""
    blocks = ReportBlocks(report)
    yield Paragraph([Strong(f"{about}: {headline(report)}.")])
    yield from (block for block in blocks.body(_ROOM) if not isinstance(block, Picture))
    if footer and (parts := blocks.footer()):
        yield Paragraph([" · ".join(parts)])


def pull_blocks(answer: PullReport) -> Iterator[Block]:
    name = f"Pull request {answer.number}" + (f" of {answer.repository}" if answer.repository else "")
    if answer.report:
        yield from report_blocks(answer.report, name)
        return
    jobs = plural(len(answer.comparisons), "job")
    yield Paragraph([Strong(f"{name} has no stored report. It brought a new version of {jobs}.")])
    for comparison in answer.comparisons[: _ROOM.jobs]:
        yield from comparison_blocks(comparison)


def pull_list_blocks(answer: Reviews) -> Iterator[Block]:
    yield Paragraph([Strong(f"{plural(answer.total, 'pull request')} reviewed.")])
    rows = [
        [
            code(f"{one.repository}#{one.number}"),
            one.title or "",
            one.state or "",
            one.headline,
            moment(one.reviewed_at),
        ]
        for one in answer.reports
    ]
    if rows:
        yield from grid(["Pull request", "Title", "State", "Report", "Reviewed"], rows)


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    before, after = comparison.before, comparison.after
    sides = [side for side in (before, after) if side]
    said = figures.headline(comparison) or "shows no clear change"
    title = code(comparison.job.name)
    if before and after:
        said = said if comparison.comparable else "cannot be compared"
        title = f"From v{before.version} to v{after.version}{_origin(after)}, {title} {said}."
    yield Paragraph([Strong(title)])
    rows = [
        [
            change.label,
            *(
                figures.figure(change.metric, spread.median if spread else None)
                for side, spread in ((before, change.before), (after, change.after))
                if side
            ),
            *[figures.change_words(change)] * comparison.comparable,
        ]
        for change in comparison.changes
    ]
    if rows:
        headings = [figures.side_heading(side, "preview") for side in sides]
        yield from grid(["Median", *headings, *["Change"] * comparison.comparable], rows, worded=1)
    if notes := [*comparison.hints, *comparison.notes]:
        yield Bullets([[note] for note in notes])


def _origin(side: VersionFigures) -> str:
    parts = [
        f"commit {side.commit[:7]}" if side.commit else "",
        f"pull request {side.pull_request}" if side.pull_request else "",
        "not in production" if side.provisional else "",
    ]
    return f" ({', '.join(filter(None, parts))})" if any(parts) else ""


def history_blocks(history: History) -> Iterator[Block]:
    yield Paragraph([Strong(f"{code(history.job.name)} has {plural(len(history.versions), 'version')}.")])
    rows = [
        [
            f"v{entry.figures.version}{', current' * entry.current}{_origin(entry.figures)}",
            moment(entry.figures.first_run_at),
            count(entry.figures.runs),
            *(figures.figure(metric, getattr(entry.figures, metric)) for metric in _HISTORY_METRICS),
        ]
        for entry in reversed(history.versions)
    ]
    if rows:
        yield from grid(["Version", "Since", "Runs", *(METRIC_LABELS[m] for m in _HISTORY_METRICS)], rows, 2)
    if history.notes:
        yield Bullets([[note] for note in history.notes])


def cost_blocks(answer: CostChanges) -> Iterator[Block]:
    scope = f" for {code(answer.job.name)}" if answer.job else ""
    rows = [
        [
            code(row.job_name),
            f"{METRIC_LABELS[row.metric]}: {figures.figure(row.metric, row.before)} to "
            f"{figures.figure(row.metric, row.after)} ({figures.ratio_words(row.ratio)})",
            f"{row.started_at:%Y-%m-%d}" + ("" if row.ongoing else ", over"),
            figures.cause_words(row),
        ]
        for row in answer.regressions
    ]
    if rows:
        yield Paragraph([Strong(f"Production shows {plural(len(rows), 'regression')}{scope}.")])
        yield from grid(["Job", "Step", "Since", "Cause"], rows)
    else:
        said = f"Production shows no lasting step up in bytes scanned, credits or duration{scope}."
        yield Paragraph([Strong(said)])
    # A version that costs more answers the question, so it comes first.
    for comparison in sorted(answer.comparisons, key=lambda found: figures.headline(found) is None):
        yield from comparison_blocks(comparison)
