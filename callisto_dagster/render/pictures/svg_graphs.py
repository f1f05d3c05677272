"""An impact report or a trace as an SVG column graph."""

from callisto_dagster.model.graph import Graph
from callisto_dagster.model.report import Report
from callisto_dagster.render.blocks.answers import kind_in_words
from callisto_dagster.render.pictures.report_graph import report_drawing
from callisto_dagster.render.pictures.svg import Mark, Tone, column_graph
from callisto_dagster.render.pictures.svg_cards import CardLink

# The width of the dialog in which the Dagster UI shows Markdown.
_DIALOG_WIDTH = 1100
_TONES: dict[str | None, Tone] = {"edited": "focus", "fails": "bad", "risk": "warn", None: "warn"}


def report_svg(report: Report) -> str | None:
    """The same part of the report as the comment's diagram. None when the change goes nowhere."""
    drawing = report_drawing(report)
    if not drawing:
        return None
    links = _links(drawing.graph)
    reached = {link.target for link in links}
    ends = reached | {link.source for link in links}
    marks = {node: Mark(_TONES[tone], word) for node, (tone, word) in drawing.marks.items() if node in ends}
    captions = {
        found.dataset: f"{found.kind.replace('_', ' ')} · {found.namespace}"
        for found in drawing.graph.datasets
        if found.kind != "table"
    }
    starts = [link.source for link in links if link.source not in reached]
    return column_graph(
        links, starts, marks, captions, datasets_left_out=drawing.left_out, page_width=_DIALOG_WIDTH
    )


def trace_svg(graph: Graph) -> str:
    captions = {
        one.dataset: " · ".join(filter(None, (kind_in_words(one.kind), one.platform, "stale" * one.stale)))
        for one in graph.datasets
    }
    return column_graph(_links(graph), graph.roots, captions=captions)


def _links(graph: Graph) -> list[CardLink]:
    return [CardLink(edge.from_, edge.to, edge.evidence, edge.type) for edge in graph.edges]
