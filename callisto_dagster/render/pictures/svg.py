"""A column graph, a trace or a report as a self-contained SVG: no script, link or external font."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, tostring

from rich.cells import cell_len

from callisto_dagster.model.graph import Graph
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Report
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.answers import kind_in_words
from callisto_dagster.render.pictures.report_graph import report_drawing
from callisto_dagster.render.pictures.svg_cards import Card, CardLink, CardSelection, select
from callisto_dagster.render.pictures.svg_layout import Box, Line, Point, Port, arrange

Tone = Literal["focus", "bad", "warn"]

_MARGIN = 12
_PAD = 10
_HEADING = 40
_ROW = 22
_LEGEND = 26
# The widths of one character: every font that is asked for is a monospace one.
_CELL, _SMALL_CELL = 7.3, 6.1
_LONGEST_NAME = 40
# The width of the dialog in which the Dagster UI shows Markdown.
_DIALOG_WIDTH = 1100
_TONES: dict[str | None, Tone] = {"edited": "focus", "fails": "bad", "risk": "warn", None: "warn"}

# Cards are opaque and lines a middle grey, so it stays legible where a page's theme is not the system's.
_STYLE = """
svg{--card:#fff;--head:#eef1f6;--rim:#9aa4b5;--ink:#1b2230;--soft:#566175;--line:#7d889c;
--focus:#3b46c4;--bad:#b3261e;--warn:#8a5a00}
@media(prefers-color-scheme:dark){svg{--card:#1a1f2c;--head:#282f40;--rim:#5a657b;--ink:#e9edf5;
--soft:#aab4c6;--focus:#aab3ff;--bad:#ff9c94;--warn:#f2c261}}
text{font:12px ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace;fill:var(--ink);white-space:pre}
.name{font-weight:700}.small{font-size:10px;fill:var(--soft)}
.card{fill:var(--card)}.head{fill:var(--head)}.rim{fill:none;stroke:var(--rim)}
.focus{--tone:var(--focus)}.bad{--tone:var(--bad)}.warn{--tone:var(--warn)}
.tint{fill:var(--tone);opacity:.14}.mark{fill:var(--tone);font-weight:700}
.toned{stroke:var(--tone);stroke-width:1.6}
.edge{fill:none;stroke:var(--line);stroke-width:1.6;marker-end:url(#arrow)}
.inferred{stroke-dasharray:6 4}.indirect{stroke-width:.7}#arrow{fill:var(--line)}
"""

_MEANINGS = {
    "parsed": "parsed from SQL",
    "declared": "declared",
    "inferred": "inferred by name",
    "indirect": "filter, join or grouping",
}


@dataclass(frozen=True)
class Mark:
    """Colours a column's row, or a card's rim for a whole dataset. The label says it without the colour."""

    tone: Tone
    label: str = ""


def column_graph(
    links: Iterable[CardLink],
    focus: Sequence[Node] = (),
    marks: Mapping[Node, Mark] | None = None,
    captions: Mapping[Dataset, str] | None = None,
    *,
    datasets_left_out: int = 0,
    page_width: int | None = None,
) -> str:
    """What is nearest to `focus` is drawn first, and the legend says how much was left out.

    Without `marks` the focus is what stands out. A card's caption is its namespace, unless one is given.
    With `page_width` it scales to the width of its page, and has its natural size on a page that wide.
    """
    shown = select(links, focus)
    shown = replace(shown, datasets_left_out=shown.datasets_left_out + datasets_left_out)
    marks = dict.fromkeys(focus, Mark("focus")) if marks is None else marks
    texts = {d: _texts(card, marks, (captions or {}).get(d, d.namespace)) for d, card in shown.cards.items()}
    boxes = {dataset: _box(card_texts) for dataset, card_texts in texts.items()}

    def port(node: Node) -> Port:
        row = shown.cards[node.dataset].row_of(node.column)
        return Port(boxes[node.dataset], _HEADING / 2 if row is None else _HEADING + (row + 0.5) * _ROW)

    lines = [Line(port(link.source), port(link.target), _classes(link)) for link in shown.links]
    width, height = arrange(list(boxes.values()), lines) if boxes else (0, 0)
    root = _canvas(shown)
    for link, line in zip(shown.links, lines, strict=True):
        _draw_edge(root, line.points, _classes(link))
    for dataset, box in boxes.items():
        _draw_card(root, box, texts[dataset], dataset)
    width = max(width, _draw_legend(root, shown, height + _MARGIN))
    across, down = round(width + 2 * _MARGIN), round(height + _LEGEND + 3 * _MARGIN)
    root.set("viewBox", f"-{_MARGIN} -{_MARGIN} {max(across, page_width or 0)} {down}")
    if not page_width:
        root.attrib.update(width=str(across), height=str(down))
    return tostring(root, encoding="unicode")


@dataclass(frozen=True)
class _Text:
    words: str
    mark: Mark | None = None
    small: bool = False

    @property
    def width(self) -> float:
        label = (cell_len(self.mark.label) + 2) * _SMALL_CELL if self.mark and self.mark.label else 0
        return cell_len(self.words) * (_SMALL_CELL if self.small else _CELL) + label


def _texts(card: Card, marks: Mapping[Node, Mark], caption: str) -> list[_Text]:
    """The caption, the name, and then the rows."""
    namespace, name = card.dataset.namespace, card.dataset.name
    rows = [_Text(_fitted(column), marks.get(Node(namespace, name, column))) for column in card.columns]
    if card.more:
        rows.append(_Text(plural(card.more, "more column"), small=True))
    return [_Text(_fitted(caption), marks.get(Node(namespace, name)), True), _Text(_fitted(name)), *rows]


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in text)


def _fitted(name: str) -> str:
    """The end of a long name tells it from its neighbours, so more of the end is kept."""
    return _printable(name if len(name) <= _LONGEST_NAME else f"{name[:10]}…{name[11 - _LONGEST_NAME :]}")


def _box(texts: list[_Text]) -> Box:
    return Box(round(max(text.width for text in texts)) + 2 * _PAD, _HEADING + _ROW * len(texts[2:]))


def _classes(link: CardLink) -> str:
    return link.evidence + (" indirect" if link.type == "INDIRECT" else "")


def _add(parent: Element, tag: str, classes: str, words: str | None = None, **at: float | str) -> Element:
    values = {key.replace("_", "-"): v if isinstance(v, str) else f"{v:.0f}" for key, v in at.items()}
    element = SubElement(parent, tag, ({"class": classes} if classes else {}) | values)
    element.text = words
    return element


def _canvas(shown: CardSelection) -> Element:
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    _add(root, "title", "", f"Column lineage of {plural(len(shown.cards), 'dataset')}")
    _add(root, "style", "", _STYLE.replace("\n", ""))
    size = {"markerWidth": 8, "markerHeight": 8, "refX": 7, "refY": 4}
    arrow = _add(root, "marker", "", None, id="arrow", markerUnits="userSpaceOnUse", orient="auto", **size)
    _add(arrow, "path", "", d="M0 0L8 4L0 8z")
    return root


def _draw_edge(root: Element, points: list[Point], classes: str) -> None:
    # It ends with a short level run, so that the arrows on one row coincide.
    end_x, end_y = points[-1]
    run = 8 if end_x > points[0][0] else -8
    path = [f"M{points[0][0]:.0f} {points[0][1]:.0f}"]
    for number, ((x, y), (to_x, to_y)) in enumerate(pairwise([*points[:-1], (end_x - run, end_y)])):
        middle = (x + to_x) / 2
        curve = f"C{middle:.0f} {y:.0f} {middle:.0f} {to_y:.0f} {to_x:.0f} {to_y:.0f}"
        path.append(f"H{to_x:.0f}" if number % 2 else curve)
    _add(root, "path", f"edge {classes}", d="".join([*path, f"H{end_x:.0f}"]))
    if classes.startswith("declared"):
        _add(root, "circle", "card toned", cx=end_x - 1.6 * run, cy=end_y, r=3, style="--tone:var(--line)")


def _draw_card(root: Element, box: Box, texts: list[_Text], dataset: Dataset) -> None:
    caption, name, *rows = texts
    card = _add(root, "g", "", transform=f"translate({box.x:.0f} {box.y:.0f})")
    _add(card, "title", "", _printable(f"{dataset.namespace} {dataset.name}"[:1000]))
    _add(card, "rect", "card", width=box.width, height=box.height, rx=4)
    _add(card, "rect", "head", width=box.width, height=_HEADING, rx=4)
    _draw_text(card, caption, box.width, 15)
    _add(card, "text", "name", name.words, x=_PAD, y=31)
    for number, row in enumerate(rows):
        top = _HEADING + number * _ROW
        if row.mark:
            _add(card, "rect", f"tint {row.mark.tone}", y=top, width=box.width, height=_ROW)
        _draw_text(card, row, box.width, top + 15)
    rim = f"rim toned {caption.mark.tone}" if caption.mark else "rim"
    _add(card, "rect", rim, width=box.width, height=box.height, rx=4)


def _draw_text(card: Element, text: _Text, width: float, y: float) -> None:
    _add(card, "text", "small" * text.small, text.words, x=_PAD, y=y)
    if text.mark and text.mark.label:
        label = _printable(text.mark.label)
        _add(card, "text", f"small mark {text.mark.tone}", label, x=width - _PAD, y=y, text_anchor="end")


def _draw_legend(root: Element, shown: CardSelection, top: float) -> float:
    """Explains the kinds of line that are drawn, says what is not, and returns its own width."""
    plate = _add(root, "rect", "head", y=top, height=_LEGEND, rx=4)
    used = {word for link in shown.links for word in _classes(link).split()}
    x, y = float(_PAD), top + _LEGEND / 2
    for kind, meaning in _MEANINGS.items():
        if kind in used:
            _draw_edge(root, [(x, y), (x + 34, y)], f"{kind} key")
            _add(root, "text", "small", meaning, x=x + 40, y=y + 4)
            x += 56 + len(meaning) * _SMALL_CELL
    counts = {"more dataset": shown.datasets_left_out, "more edge": shown.links_left_out}
    left_out = " and ".join(plural(number, what) for what, number in counts.items() if number)
    note = f"not drawn: {left_out}" if left_out else "" if used else "no edges"
    _add(root, "text", "small", note, x=x, y=y + 4)
    x += len(note) * _SMALL_CELL + _PAD * bool(note)
    plate.set("width", f"{x:.0f}")
    return x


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
