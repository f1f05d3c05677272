"""A report in the terminal: what the comment says, with a tree for its graph."""

from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from callisto_dagster.model import units
from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Node
from callisto_dagster.model.report import Report, Verdict
from callisto_dagster.render.document import (
    Block,
    Bullets,
    Fold,
    Grid,
    Owner,
    Paragraph,
    Piece,
    Strong,
    Words,
)
from callisto_dagster.render.findings import FAILS, names_in
from callisto_dagster.render.headline import headline
from callisto_dagster.render.mermaid import Tone
from callisto_dagster.render.report_blocks import ReportBlocks, Room
from callisto_dagster.render.report_graph import report_drawing
from callisto_dagster.render.terminal import plain, table

_VERDICT_STYLES: dict[Verdict, str] = {
    "breaks": "red",
    "unknown": "yellow",
    "changes": "yellow",
    "safe": "green",
}
_TONE_STYLES: dict[Tone | None, str] = {"edited": "blue", "fails": "red", "risk": "yellow", None: "dim"}
_ROOM = Room(lines=60, items=30, jobs=10, folded=0)


def report_text(report: Report) -> RenderableType:
    blocks = ReportBlocks(report)
    title = plain(f"Callisto: {headline(report).replace('`', '')}", f"bold {_VERDICT_STYLES[report.verdict]}")
    footer = [plain(" · ".join(parts), "dim")] if (parts := blocks.footer()) else []
    drawn = [title, *_blocks(blocks.body(_ROOM), report), *footer]
    return Group(*[part for block in drawn for part in ("", block)][1:])


def _blocks(blocks: Iterable[Block], report: Report) -> Iterator[RenderableType]:
    for block in blocks:
        if isinstance(block, Paragraph):
            yield _words(block.words)
        elif isinstance(block, Bullets):
            bullets = Table.grid(padding=(0, 1))
            bullets.add_column()
            bullets.add_column(overflow="fold")
            for item in block.items:
                bullets.add_row("-", _words(item))
            yield bullets
        elif isinstance(block, Grid):
            headers = [header.replace("`", "") for header in block.headers]
            right = headers[block.worded :] if block.worded else ()
            yield table(headers, ([_words(cell) for cell in row] for row in block.rows), right)
        elif not isinstance(block, Fold):
            yield from _trees(report)


def _words(words: Words) -> Text:
    return Text.assemble(*map(_piece, words))


def _piece(piece: Piece) -> Text:
    if isinstance(piece, Strong):
        return plain(piece.text.replace("`", ""), "bold red" if piece.text == FAILS else "bold")
    if isinstance(piece, Owner):
        return plain(piece.name)
    parts = (piece if isinstance(piece, str) else piece.text).split("`")
    return Text.assemble(*(plain(part, "cyan" if index % 2 else "") for index, part in enumerate(parts)))


def _trees(report: Report) -> Iterator[RenderableType]:
    if not (drawing := report_drawing(report)):
        return
    names, onward = names_in(report), dict[Node, list[Edge]]()
    for edge in drawing.graph.edges:
        onward.setdefault(edge.from_, []).append(edge)

    def branch(node: Node, evidence: str) -> Tree:
        tone, word = drawing.marks.get(node, (None, ""))
        notes = ", ".join(filter(None, [word, evidence if evidence != "parsed" else ""]))
        tree = Tree(plain(names.of_node(node)) + plain(f"  {notes}".rstrip(), _TONE_STYLES[tone]))
        # Taken as it is used, so that what two routes reach is spelled out once.
        tree.children = [branch(edge.to, edge.evidence) for edge in onward.pop(node, [])]
        return tree

    reached = {edge.to for edge in drawing.graph.edges}
    trees: list[RenderableType] = [branch(node, "parsed") for node in list(onward) if node not in reached]
    if drawing.left_out:
        trees.append(plain(f"and {units.plural(drawing.left_out, 'more dataset')}", "dim"))
    yield Group(*trees)
