"""A report in the terminal: what the comment says, with a tree for its graph."""

from rich.console import Group, RenderableType
from rich.tree import Tree

from callisto_dagster.model import units
from callisto_dagster.model.code_spans import unmarked
from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Node
from callisto_dagster.model.report import Report, Verdict
from callisto_dagster.render.blocks.document import Picture
from callisto_dagster.render.blocks.findings import names_in
from callisto_dagster.render.blocks.reports import DisplayLimits, ReportBlocks
from callisto_dagster.render.formats.terminal import document_text, plain
from callisto_dagster.render.pictures.mermaid import Tone
from callisto_dagster.render.pictures.report_graph import report_drawing

_VERDICT_STYLES: dict[Verdict, str] = {
    "breaks": "red",
    "unknown": "yellow",
    "changes": "yellow",
    "safe": "green",
}
_TONE_STYLES: dict[Tone | None, str] = {"edited": "blue", "fails": "red", "risk": "yellow", None: "dim"}
_LIMITS = DisplayLimits(folded=1000)


def report_text(
    report: Report, *, details: bool = False, fix_command: str = "callisto fix"
) -> RenderableType:
    """The comment's first screen and its graph. Of the folds only the titles show, unless `details`."""
    blocks = ReportBlocks(report, fix_command=fix_command)
    title = plain(f"Callisto: {unmarked(blocks.headline)}", f"bold {_VERDICT_STYLES[report.verdict]}")
    drawn: list[RenderableType] = [title]
    screen, folds = blocks.screen_and_folds(_LIMITS)
    if screen or (details and folds):
        drawn += ["", document_text([*screen, Picture(), *(folds if details else ())], _trees(report))]
    if folds and not details:
        titles = "; ".join(fold.title[0].lower() + fold.title[1:] for fold in folds)
        drawn += ["", plain(f"--details adds: {titles}.", "dim")]
    if footer := blocks.footer():
        drawn += ["", plain(" · ".join(footer), "dim")]
    return Group(*drawn)


def _trees(report: Report) -> RenderableType | None:
    if not (drawing := report_drawing(report)):
        return None
    names, onward = names_in(report), dict[Node, list[Edge]]()
    for edge in drawing.graph.edges:
        onward.setdefault(edge.from_, []).append(edge)

    def branch(node: Node, evidence: str) -> Tree:
        tone, word = drawing.marks.get(node, (None, ""))
        notes = ", ".join(filter(None, [word, evidence if evidence != "parsed" else ""]))
        tree = Tree(plain(names.of_node(node)) + plain(f"  {notes}".rstrip(), _TONE_STYLES[tone]))
        # Popped, so that a node which two paths reach is expanded only once.
        tree.children = [branch(edge.to, edge.evidence) for edge in onward.pop(node, [])]
        return tree

    reached = {edge.to for edge in drawing.graph.edges}
    trees: list[RenderableType] = [branch(node, "parsed") for node in list(onward) if node not in reached]
    if drawing.left_out:
        trees.append(plain(f"and {units.plural(drawing.left_out, 'more dataset')}", "dim"))
    return Group(*trees)
