"""The pull request comment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from callisto_dagster.model import units
from callisto_dagster.model.report import Report
from callisto_dagster.render.blocks.document import Block, Fold, Link, Picture, Words, joined
from callisto_dagster.render.blocks.reports import PATHS_TITLE, DisplayLimits, ReportBlocks
from callisto_dagster.render.formats.markdown import Markdown, text
from callisto_dagster.render.pictures.mermaid import mermaid
from callisto_dagster.render.pictures.report_graph import report_drawing

# The first line of our comment, by which it is found again.
MARKER = "<!-- callisto:impact -->"
# GitHub refuses more than 65,536 characters, and does not say how it counts them.
# The rest is room for the note of what fails, which the next review reads.
MAX_BYTES = 56_000

# Tried in turn until the comment fits. The last fits however long the names are.
_LIMITS = (
    DisplayLimits(),
    DisplayLimits(folded=30),
    DisplayLimits(folded=30, patch=False),
    DisplayLimits(folded=5, patch=False),
    DisplayLimits(folded=0, patch=False),
)
_COMPACT = (
    "---\nconfig:\n  flowchart: {nodeSpacing: 32, rankSpacing: 60, padding: 8, wrappingWidth: 400}\n---"
)
_AGE = re.compile(r" · lineage [^·<]+ old")


@dataclass(frozen=True)
class CommentOptions:
    """The links in a comment, and whether it notifies owners."""

    # The head commit's files, and this report in `callisto serve`.
    files_url: str | None = None
    report_url: str | None = None
    mention_owners: bool = False
    # What prints the patch for this change.
    fix_command: str = "callisto fix"


def comment(report: Report, options: CommentOptions | None = None) -> str:
    options = options or CommentOptions()
    blocks, picture = ReportBlocks(report, options.files_url, options.fix_command), _diagram(report)
    for limits in _LIMITS:
        screen, folds = blocks.screen_and_folds(limits)
        graph = [*([Picture()] if picture and limits.folded else []), *blocks.paths(limits)]
        body = [*screen, *([Fold(PATHS_TITLE, graph)] if graph else []), *folds]
        markdown = Markdown(picture, options.mention_owners)
        written = f"{MARKER}\n{_page(blocks, body, markdown, options, '<sub>{}</sub>')}\n"
        if len(written.encode()) <= MAX_BYTES:
            break
    return written


def plain_markdown(report: Report, options: CommentOptions, picture: str | None) -> str:
    """The comment for a reader with neither HTML nor Mermaid, such as the Dagster UI. Its folds are open."""
    blocks = ReportBlocks(report, options.files_url, options.fix_command)
    return _page(blocks, blocks.body(DisplayLimits()), Markdown(picture, folds=False), options, "{}")


def says_the_same(one: str, other: str) -> bool:
    """Whether two comments differ only in the age of the lineage, which is no reason to edit."""
    return _AGE.sub("", one).split() == _AGE.sub("", other).split()


def knows_more(written: str, report: Report) -> bool:
    """Whether an existing comment on the same commit had stored lineage, which this report lacks."""
    footer = written.rpartition("<sub>")[2]
    same_commit = footer.startswith(f"Commit {report.head_commit or '':.7} ")
    return same_commit and report.lineage_age_seconds is None and bool(_AGE.search(footer))


def _page(
    blocks: ReportBlocks, body: Sequence[Block], markdown: Markdown, options: CommentOptions, small: str
) -> str:
    footer: list[Words] = [[part] for part in blocks.footer()]
    if options.report_url:
        footer.append([Link("Full report", options.report_url)])
    parts = [
        f"### Callisto: {text(blocks.headline)}",
        markdown.blocks(body),
        footer and small.format(markdown.words(joined(footer, " · "))),
    ]
    return "\n\n".join(part for part in parts if part)


def _diagram(report: Report) -> str | None:
    if not (drawing := report_drawing(report)):
        return None
    fenced = f"```mermaid\n{_COMPACT}\n{mermaid(drawing.graph, drawing.marks)}\n```"
    more = units.plural(drawing.left_out, "more affected dataset")
    return f"{fenced}\n\nNot drawn: {more}." if drawing.left_out else fenced
