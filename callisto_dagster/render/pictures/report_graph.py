"""The part of a report that is worth drawing: how the change gets to what it affects."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

from msgspec.structs import replace

from callisto_dagster.model import units
from callisto_dagster.model.graph import DatasetKind, Edge, Graph, GraphDataset
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Hop, Report
from callisto_dagster.render.blocks.findings import FAILS, ImpactGroup, essential, findings, foremost
from callisto_dagster.render.pictures.mermaid import Tone

# More than this cannot be taken in at a glance.
_MOST_NODES = 14


@dataclass(frozen=True)
class Drawing:
    graph: Graph
    marks: dict[Node, tuple[Tone | None, str]]
    # How many affected datasets did not fit.
    left_out: int


def report_drawing(report: Report) -> Drawing | None:
    """By column while that is legible, else by dataset. None when the change goes nowhere."""
    found = [finding for finding in essential(findings(report)) if any(i.path[1:] for i in finding.impacts)]
    paths = [path for finding in found for path in column_paths(finding)]
    marks = _column_marks(report, found)
    if len({hop.node for path in paths for hop in path}) > _MOST_NODES:
        shown, rest = foremost(found, _MOST_NODES // 2)
        paths = _fitting(_dataset_path(finding.first.path) for finding in [*shown, *rest])
        marks = _dataset_marks(report, found)
    edges = {
        (before.node, hop.node): Edge(from_=before.node, to=hop.node, type=hop.type, evidence=hop.evidence)
        for path in paths
        for before, hop in pairwise(path)
        if before.node != hop.node
    }
    drawn = {end.dataset for ends in edges for end in ends}
    if len(drawn) < 2:
        return None
    kinds = {finding.first.dataset: finding.first.kind for finding in found}
    datasets = [
        GraphDataset(namespace=dataset.namespace, name=dataset.name, kind=cast(DatasetKind, kind))
        for dataset, kind in kinds.items()
    ]
    return Drawing(
        Graph(edges=tuple(edges.values()), datasets=tuple(datasets)), marks, len(kinds.keys() - drawn)
    )


def _whole(dataset: Dataset) -> Node:
    return Node(dataset.namespace, dataset.name)


def column_paths(finding: ImpactGroup) -> list[Sequence[Hop]]:
    """A path for each column. Those that change only because the rows change share one, to the dataset."""
    own: list[Sequence[Hop]] = [impact.path for impact in finding.impacts if not impact.through_rows]
    rows = next((impact.path for impact in finding.impacts if impact.through_rows), ())
    if not rows:
        return own
    entry = next(index for index, hop in enumerate(rows) if hop.node.dataset == finding.first.dataset)
    return [*own, [*rows[:entry], replace(rows[entry], node=_whole(finding.first.dataset))]]


def _dataset_path(path: Sequence[Hop]) -> list[Hop]:
    hops: dict[Dataset, Hop] = {}
    for hop in path:
        hops.setdefault(hop.node.dataset, replace(hop, node=_whole(hop.node.dataset)))
    return list(hops.values())


def _fitting(paths: Iterable[Sequence[Hop]]) -> list[Sequence[Hop]]:
    kept: list[Sequence[Hop]] = []
    nodes: set[Node] = set()
    for path in paths:
        if len(grown := nodes | {hop.node for hop in path}) <= _MOST_NODES:
            kept.append(path)
            nodes = grown
    return kept


def _tone(finding: ImpactGroup) -> Tone | None:
    return "fails" if finding.label == FAILS else None if finding.first.effect == "changed" else "risk"


def _column_marks(report: Report, found: Sequence[ImpactGroup]) -> dict[Node, tuple[Tone | None, str]]:
    marks: dict[Node, tuple[Tone | None, str]] = {}
    for edit in report.edits:
        word = "rows change" if edit.kind == "rows" else edit.kind
        marks.setdefault(Node(edit.dataset.namespace, edit.dataset.name, edit.column), ("edited", word))
    for finding in found:
        for node in [*(impact.node for impact in finding.impacts), _whole(finding.first.dataset)]:
            marks.setdefault(node, (_tone(finding), finding.label.lower()))
    return marks


def _dataset_marks(report: Report, found: Sequence[ImpactGroup]) -> dict[Node, tuple[Tone | None, str]]:
    columns = Counter(
        impact.dataset for impact in report.impacts if impact.column and impact.effect != "added"
    )
    marks: dict[Node, tuple[Tone | None, str]] = {}
    for finding in found:
        dataset = finding.first.dataset
        count = f", {units.plural(columns[dataset], 'column')}" if columns[dataset] else ""
        marks.setdefault(_whole(dataset), (_tone(finding), finding.label.lower() + count))
    for edit in report.edits:
        marks.setdefault(_whole(edit.dataset), ("edited", "edited"))
    return marks
