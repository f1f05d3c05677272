"""An impact report's affected columns as a picture."""

from itertools import pairwise

from callisto_dagster.model.names import Node
from callisto_dagster.model.report import Effect, Impact, Report
from callisto_dagster.render.svg import Mark, Tone, column_graph
from callisto_dagster.render.svg_cards import Link

_TONES: dict[Effect, Tone] = {
    "fails": "bad",
    "blocked": "warn",
    "removed": "bad",
    "changed": "focus",
    "added": "good",
}


def report_svg(report: Report) -> str | None:
    """None when the change reaches nothing beyond what it edits."""
    with_columns = {impact.dataset for impact in report.impacts if impact.column and not impact.through_rows}
    # A dataset's own path is drawn only where no column of it has one that says more.
    drawn = [
        impact
        for impact in report.impacts
        if not impact.through_rows and (impact.column or impact.dataset not in with_columns)
    ]
    drawn += [i for i in report.impacts if i.through_rows and i.dataset not in with_columns]
    links = [
        Link(before.node, hop.node, hop.evidence, hop.type)
        for impact in drawn
        for before, hop in pairwise(impact.path)
    ]
    if all(link.source.dataset == link.target.dataset for link in links):
        return None
    # The worst effect comes first in a report, and so is the one that stays.
    marks = {impact.node: _mark(impact) for impact in reversed(report.impacts)}
    for edit in report.edits:
        if edit.column:
            marks[Node(edit.dataset.namespace, edit.dataset.name, edit.column)] = Mark("focus", edit.kind)
    captions = {i.dataset: f"{i.kind} · {i.dataset.namespace}" for i in report.impacts if i.kind != "table"}
    return column_graph(links, [impact.path[0].node for impact in drawn if impact.path], marks, captions)


def _mark(impact: Impact) -> Mark:
    return Mark("warn", "may break") if impact.may_break else Mark(_TONES[impact.effect], impact.effect)
