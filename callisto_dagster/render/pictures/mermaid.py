"""A graph in Mermaid: a dataset's columns share a box, and inferred edges are dashed."""

import re
from collections.abc import Mapping
from typing import Literal

from callisto_dagster.model import units
from callisto_dagster.model.graph import CONSUMER_KINDS, Edge, Graph
from callisto_dagster.model.names import Dataset, Evidence, Node
from callisto_dagster.render.blocks.document import ShortNames
from callisto_dagster.render.blocks.findings import unsaid_noun
from callisto_dagster.render.formats.markdown import one_line

Tone = Literal["edited", "fails", "risk"]

# Past 500 edges or 50,000 characters, Mermaid draws nothing at all.
MAX_EDGES = 499
_MAX_CHARACTERS = 49_000
_LONGEST_LABEL = 80
_ARROWS: dict[Evidence, str] = {"parsed": "-->", "declared": "-->|declared|", "inferred": "-.->|inferred|"}
# Fills are see-through, so that they suit the reader's light or dark theme.
_PLAIN = "fill:#88888814,stroke:#888888"
_STROKES: dict[Tone, str] = {"edited": "#0969da", "fails": "#cf222e", "risk": "#bf8700"}
_SPECIAL = re.compile(r"[^\w .,()/…-]|__")


def mermaid(graph: Graph, marks: Mapping[Node, tuple[Tone | None, str]] | None = None) -> str:
    """`marks` gives some nodes an outline and a word. Of a graph too large, the first edges are drawn."""
    count = min(len(graph.edges), MAX_EDGES)
    while len(drawn := _draw(graph, graph.edges[:count], marks or {})) > _MAX_CHARACTERS:
        count = count * 3 // 4
    return drawn


def _draw(graph: Graph, edges: tuple[Edge, ...], marks: Mapping[Node, tuple[Tone | None, str]]) -> str:
    ends = [end for edge in edges for end in (edge.from_, edge.to)] or graph.roots[:MAX_EDGES]
    # Names make poor ids: `end` is a keyword, and most punctuation is syntax.
    ids = {node: f"n{index}" for index, node in enumerate(dict.fromkeys(ends), 1)}
    boxes: dict[Dataset, list[Node]] = {}
    for node in ids:
        boxes.setdefault(node.dataset, []).append(node)
    names = ShortNames(boxes)
    kinds = {found.dataset: found.kind for found in graph.datasets if found.kind in CONSUMER_KINDS}

    def node_line(node: Node, *above: str) -> str:
        tone, word = marks.get(node, (None, ""))
        column = [f"<b>{_label(node.column)}</b>"] if node.column else []
        label = "<br>".join([*map(_label, above), *column, *([f"<i>{_label(word)}</i>"] if word else [])])
        return f'{ids[node]}["{label}"]' + (f":::{tone}" if tone else "")

    lines = []
    for index, (dataset, nodes) in enumerate(boxes.items(), 1):
        noun = unsaid_noun(kinds.get(dataset, "table"), names.of(dataset))
        title = names.of(dataset) + (f" ({noun})" if noun else "")
        if len(nodes) == 1:
            lines.append(node_line(nodes[0], title))
            continue
        inside = [f"  {node_line(node) if node.column else node_line(node, 'every row')}" for node in nodes]
        lines += [f'subgraph d{index}["{_label(title)}"]', *inside, "end", f"style d{index} {_PLAIN}"]
    lines += dict.fromkeys(f"{ids[edge.from_]} {_ARROWS[edge.evidence]} {ids[edge.to]}" for edge in edges)
    if left_out := len(graph.edges) - len(edges):
        lines.append(f'more["{units.plural(left_out, "more edge")} not drawn"]')
    lines.append(f"classDef default {_PLAIN}")
    tones = {marks[node][0] for node in ids if node in marks}
    lines += [
        f"classDef {t} fill:{stroke}1a,stroke:{stroke},stroke-width:2px"
        for t, stroke in _STROKES.items()
        if t in tones
    ]
    return "\n  ".join(["flowchart LR", *lines])


def _label(name: str) -> str:
    def entities(found: re.Match[str]) -> str:
        return "".join(f"#{ord(character)};" for character in found[0])

    return _SPECIAL.sub(entities, one_line(name, _LONGEST_LABEL).strip()) or "(no name)"
