"""Turns answers into what the explorer's pages draw."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from callisto_dagster.catalog.questions.exposure import by_dataset, order
from callisto_dagster.model.answers import Reached, ReachedDataset, Tagged
from callisto_dagster.model.graph import Graph, is_consumer
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.stored_reports import PullReport, StoredReport
from callisto_dagster.model.traversal import reachable
from callisto_dagster.render.blocks.answers import exposure_in_words, tagged_summary
from callisto_dagster.render.blocks.document import Picture
from callisto_dagster.render.blocks.findings import effect_label
from callisto_dagster.render.blocks.reports import DisplayLimits, ReportBlocks, pull_blocks
from callisto_dagster.render.formats.document_json import Json, blocks_json
from callisto_dagster.render.formats.name_links import NameLinks
from callisto_dagster.render.pictures.report_graph import report_drawing
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.question import Question
from callisto_dagster.services.questions.reports import pull_url, stored_report

# A web page can show far more than a comment.
_LIMITS = DisplayLimits(lines=100, items=100, jobs=20, folded=5000)
_DRAWN_DATASETS, _DRAWN_NEAREST, _DRAWN_COLUMNS = 24, 4, 8


def present_blocks(question: Question[Any], answer: Any, context: QueryContext) -> list[Json]:
    return blocks_json(question.blocks(answer, context), NameLinks(answer))


def reached_rows(found: Iterable[ReachedDataset]) -> list[Json]:
    return [
        {
            "dataset": one.dataset,
            "is_consumer": is_consumer(one.dataset.kind),
            "columns": one.columns,
            **_place(one.place),
        }
        for one in found
    ]


def _place(place: Reached) -> Json:
    return {"place": place, "how": exposure_in_words(place)}


def present_tagged(_: Question[Any], answer: Tagged, __: QueryContext) -> Json:
    reached = by_dataset(answer.reached, answer.graph.datasets)
    graph = _drawn_part(answer, reached)
    return {
        "summary": blocks_json(tagged_summary(answer), NameLinks(answer.sources)),
        "sources": answer.sources,
        "masked": answer.masked,
        "datasets": reached_rows(reached),
        "places": [_place(place) for place in answer.reached],
        "graph": graph,
        "not_drawn": len(answer.graph.datasets) - len(graph.datasets),
    }


def _drawn_part(answer: Tagged, reached: Sequence[ReachedDataset]) -> Graph:
    """As much as fits a picture: consumers and one of each exposure, with the way there; then the nearest."""
    nodes: dict[Dataset, list[Node]] = defaultdict(list)
    for node in (*answer.sources, *(place.node for place in sorted(answer.reached, key=order))):
        nodes[node.dataset].append(node)
    came_from: dict[Dataset, Dataset | None] = dict.fromkeys(node.dataset for node in answer.sources)
    for edge in answer.graph.edges:
        came_from.setdefault(edge.to.dataset, edge.from_.dataset)
    examples = {exposure_in_words(place): place.node.dataset for place in reversed(answer.reached)}
    consumers = [one.dataset.dataset for one in reached if is_consumer(one.dataset.kind)]
    datasets: set[Dataset] = set()
    # A hub's many readers would make the picture too tall to read.
    others = came_from if len(came_from) <= _DRAWN_DATASETS else list(came_from)[:_DRAWN_NEAREST]
    for dataset in (*examples.values(), *consumers, *others):
        path = set(reachable([dataset], lambda one: filter(None, [came_from[one]])))
        if len(datasets | path) <= _DRAWN_DATASETS:
            datasets |= path
    drawn = {node for dataset in datasets for node in nodes[dataset][:_DRAWN_COLUMNS]}
    drawn |= {Node(dataset.namespace, dataset.name) for dataset in datasets}
    return replace(
        answer.graph,
        roots=tuple(node for node in answer.sources if node in drawn),
        edges=tuple(edge for edge in answer.graph.edges if {edge.from_, edge.to} <= drawn),
        datasets=tuple(one for one in answer.graph.datasets if one.dataset in datasets),
    )


def present_pull(_: Question[Any], answer: PullReport, context: QueryContext) -> Json:
    """Its stored report, else the job versions that it brought."""
    if answer.report and answer.repository:
        stored = stored_report(context.workspace, answer.repository, answer.number)
        return _report(context.for_reader(stored), context)
    sides = (one.after for one in answer.comparisons if one.after)
    repository = answer.repository or next((side.repository for side in sides if side.repository), None)
    return {
        "repository": repository,
        "url": pull_url(context.workspace, repository, answer.number),
        "blocks": blocks_json(pull_blocks(answer), NameLinks(answer)),
        "runtime": answer.comparisons,
    }


def _report(stored: StoredReport, context: QueryContext) -> Json:
    review, report, drawing = stored.review, stored.report, report_drawing(stored.report)
    files_url = review.url and f"{review.url.rpartition('/pull/')[0]}/blob/{review.head_commit}"
    blocks = ReportBlocks(report, files_url)
    body = blocks.body(_LIMITS)
    picture = body.index(Picture())
    marks = drawing.marks.items() if drawing else ()
    # A report may name tables that exist only in code that the catalog has not read.
    named = {hop.node.dataset for impact in report.impacts for hop in impact.path}
    named |= {one.dataset for one in report.impacts} | {one.dataset for one in report.edits}
    known = {one.dataset for one in context.catalog.described(named)}
    links = NameLinks(report, known.__contains__)
    return {
        "review": review,
        "above": blocks_json(body[:picture], links),
        "graph": drawing and drawing.graph,
        "marks": [{"node": node, "tone": tone, "word": word} for node, (tone, word) in marks],
        "not_drawn": drawing.left_out if drawing else 0,
        "below": blocks_json(body[picture + 1 :], links),
        "impacts": [asdict(one) | {"label": effect_label(one), "path": ()} for one in report.impacts],
        "known": sorted(known),
        "runtime": report.runtime,
        "footer": blocks.footer(),
    }
