"""What an impact report says and in which order, for the comment, the terminal and chat."""

from collections.abc import Iterator

from callisto_dagster.model import units
from callisto_dagster.model.report import Report
from callisto_dagster.model.stored_reports import PullReport, Reviews
from callisto_dagster.model.units import moment, plural
from callisto_dagster.render.blocks.document import Block, Fold, Paragraph, Picture, code, grid, lead
from callisto_dagster.render.blocks.headline import headline
from callisto_dagster.render.blocks.jobs import comparison_blocks
from callisto_dagster.render.blocks.lineage import unmapped_blocks
from callisto_dagster.render.blocks.report import notes
from callisto_dagster.render.blocks.report.edits import edits_section
from callisto_dagster.render.blocks.report.impacts import ImpactTable
from callisto_dagster.render.blocks.report.layout import SCREEN, ReportSection, share
from callisto_dagster.render.blocks.report.layout import DisplayLimits as DisplayLimits
from callisto_dagster.render.blocks.report.patch import patch_section
from callisto_dagster.render.blocks.report.places import Places
from callisto_dagster.render.blocks.report.rows import hazards_section
from callisto_dagster.render.blocks.report.runtime import runtime_section

PATHS_TITLE = "How the change gets there"

_MOST_NAMESPACES = 3
# The marks around the headline and the footer, the graph's fold, and the escapes in names.
_RESERVED = 220
_UNSTATED = {"sql": "which its syntax shows", "guess": "a guess", "default": "the default"}
_CHAT_LIMITS = DisplayLimits(lines=12, jobs=5, folded=30, patch=False)


class ReportBlocks:
    """`files_url` is the address under which the head's files can be seen. It ends in that commit."""

    def __init__(
        self, report: Report, files_url: str | None = None, fix_command: str = "callisto fix"
    ) -> None:
        self._report, self._fix_command = report, fix_command
        self._places = Places(report, files_url)
        self._table = ImpactTable(report, self._places)
        self.headline = headline(report)

    def body(self, limits: DisplayLimits) -> list[Block]:
        """The first screen, the graph, and the folds."""
        screen, folds = self.screen_and_folds(limits)
        paths = self.paths(limits)
        return [*screen, Picture(), *([Fold(PATHS_TITLE, paths)] if paths else []), *folds]

    def screen_and_folds(self, limits: DisplayLimits) -> tuple[list[Block], list[Fold]]:
        """With the headline, the footer and the folds' titles, the screen is at most `SCREEN` characters."""
        report, places = self._report, self._places
        since, edits = notes.since_push_section(report), edits_section(report, places, limits)
        hazards, tagged = (
            hazards_section(report, places, limits),
            notes.tagged_section(report, places, limits),
        )
        table, patch = (
            self._table.section(limits),
            patch_section(report.fix, places, limits, self._fix_command),
        )
        unread = notes.unanalysed_section(report, places, limits)
        steps, remarks = notes.warning_sections(report, limits)
        fixed, runtime = notes.fixed_section(report, places, limits), runtime_section(report.runtime, limits)
        unmapped = self._unmapped()

        by_need = [
            table,
            edits,
            hazards,
            unread,
            since,
            unmapped,
            tagged,
            patch,
            runtime,
            steps,
            remarks,
            fixed,
        ]
        room = SCREEN - _RESERVED - len(self.headline) - len(" · ".join(self.footer()))
        counts = {id(section): count for section, count in zip(by_need, share(by_need, room), strict=True)}
        in_order = [
            since,
            edits,
            hazards,
            table,
            patch,
            tagged,
            unread,
            steps,
            remarks,
            fixed,
            runtime,
            unmapped,
        ]
        return (
            [block for section in in_order for block in section.shown(counts[id(section)])],
            [fold for section in in_order for fold in section.folded(counts[id(section)])],
        )

    def paths(self, limits: DisplayLimits) -> list[Block]:
        return self._table.paths(limits)

    def footer(self) -> list[str]:
        report = self._report
        commit = f"Commit {report.head_commit[:7]}" if report.head_commit else "Not committed"
        files = f"{report.files_analysed:,} of {len(report.files):,} changed files analysed"
        if report.lineage_age_seconds is None:
            age = "no stored lineage, so only this repository was checked"
        else:
            age = f"lineage {units.span(report.lineage_age_seconds)} old"
        if report.files:
            return [commit, files, *self._dialects()[:3], *self._jobs_read_by_name(), age]
        return [commit] if report.head_commit else []

    def _jobs_read_by_name(self) -> list[str]:
        count = self._report.jobs_read_by_name
        jobs = units.plural(count, "unchanged DataFrame job")
        return [f"{jobs} read only where the text may name a table involved"] if count else []

    def _dialects(self) -> list[str]:
        """Names only the dialects that were guessed, so that the reader can correct a wrong one."""
        found = self._report.dialects
        return [
            f"read as {one.dialect} SQL, {_UNSTATED[one.source]}" for one in found if one.source in _UNSTATED
        ]

    def _unmapped(self) -> ReportSection:
        namespaces = self._report.not_yet_mapped

        def folded(count: int) -> list[Fold]:
            title = f"Not yet mapped ({len(namespaces):,})"
            return [Fold(title, list(unmapped_blocks(namespaces)))] if namespaces and not count else []

        return ReportSection(
            min(len(namespaces), _MOST_NAMESPACES),
            lambda count: list(unmapped_blocks(namespaces, count)) if count else [],
            folded,
        )


def report_blocks(report: Report, opening: str, *, footer: bool = True) -> Iterator[Block]:
    """What the pull request comment says, without its graph. `opening` comes before the headline."""
    blocks = ReportBlocks(report)
    yield lead(f"{opening}: {blocks.headline}.")
    yield from (block for block in blocks.body(_CHAT_LIMITS) if not isinstance(block, Picture))
    if footer and (parts := blocks.footer()):
        yield Paragraph([" · ".join(parts)])


def pull_blocks(answer: PullReport) -> Iterator[Block]:
    name = f"Pull request {answer.number}" + (f" of {answer.repository}" if answer.repository else "")
    if answer.report:
        yield from report_blocks(answer.report, name)
        return
    jobs = plural(len(answer.comparisons), "job")
    yield lead(f"{name} has no stored report. It brought a new version of {jobs}.")
    for comparison in answer.comparisons[: _CHAT_LIMITS.jobs]:
        yield from comparison_blocks(comparison, detailed=False)


def pull_list_blocks(answer: Reviews) -> Iterator[Block]:
    yield lead(f"{plural(answer.total, 'pull request')} reviewed.")
    rows = [
        [code(f"{r.repository}#{r.number}"), r.title or "", r.state or "", r.headline, moment(r.reviewed_at)]
        for r in answer.reports
    ]
    yield from grid(["Pull request", "Title", "State", "Report", "Reviewed"], rows)
