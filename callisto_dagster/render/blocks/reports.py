"""Impact reports and pull requests, at the length of a chat message."""

from collections.abc import Iterator

from callisto_dagster.model.report import Report
from callisto_dagster.model.stored_reports import PullReport, Reviews
from callisto_dagster.model.units import moment, plural
from callisto_dagster.render.blocks.document import Block, Paragraph, Picture, code, grid, lead
from callisto_dagster.render.blocks.headline import headline
from callisto_dagster.render.blocks.jobs import comparison_blocks
from callisto_dagster.render.blocks.report_blocks import DisplayLimits, ReportBlocks

_LIMITS = DisplayLimits(lines=30, items=12, jobs=5, folded=30)


def report_blocks(report: Report, opening: str, *, footer: bool = True) -> Iterator[Block]:
    """What the pull request comment says, without its graph. `opening` comes before the headline."""
    blocks = ReportBlocks(report)
    yield lead(f"{opening}: {headline(report)}.")
    yield from (block for block in blocks.body(_LIMITS) if not isinstance(block, Picture))
    if footer and (parts := blocks.footer()):
        yield Paragraph([" · ".join(parts)])


def pull_blocks(answer: PullReport) -> Iterator[Block]:
    name = f"Pull request {answer.number}" + (f" of {answer.repository}" if answer.repository else "")
    if answer.report:
        yield from report_blocks(answer.report, name)
        return
    jobs = plural(len(answer.comparisons), "job")
    yield lead(f"{name} has no stored report. It brought a new version of {jobs}.")
    for comparison in answer.comparisons[: _LIMITS.jobs]:
        yield from comparison_blocks(comparison, detailed=False)


def pull_list_blocks(answer: Reviews) -> Iterator[Block]:
    yield lead(f"{plural(answer.total, 'pull request')} reviewed.")
    rows = [
        [code(f"{r.repository}#{r.number}"), r.title or "", r.state or "", r.headline, moment(r.reviewed_at)]
        for r in answer.reports
    ]
    yield from grid(["Pull request", "Title", "State", "Report", "Reviewed"], rows)
