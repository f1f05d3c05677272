"""The datasets, columns and jobs that an answer lists, for filters and for follow-ups to refer to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import get_args

from callisto_dagster.chat import wording
from callisto_dagster.chat.plain.names.lexicon import Subject
from callisto_dagster.chat.tools import Call, Tool
from callisto_dagster.model.answers import Exposure, Matches, Reached, RootCause, Tagged, Unused
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.graph import Edge, Graph
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.report import Report
from callisto_dagster.model.runtime import METRIC_LABELS
from callisto_dagster.model.stored_reports import PullReport
from callisto_dagster.model.units import count, moment, plural
from callisto_dagster.render.blocks.answers import exposure_in_words
from callisto_dagster.render.blocks.document import code
from callisto_dagster.render.blocks.figures import cause_words, ratio_words
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.registry import changes, datasets, jobs, owners
from callisto_dagster.services.questions.registry.route import FindRoute, Route
from callisto_dagster.services.questions.trace import trace_from


@dataclass(frozen=True)
class ListItem:
    subject: Subject
    # Cells for a table, by their heading.
    facts: Mapping[str, str] = field(default_factory=dict)
    # False for one that is listed only if asked for by kind, like the job behind a table.
    shown: bool = True
    # False for one that may or may not belong. It is left out both of the list and of its opposite.
    certain: bool = True
    # It is listed, though the tagged data may not get there at all.
    possible: bool = False
    at: datetime | None = None
    exposure: Exposure | None = None


def described(tool: Tool) -> str | None:
    """What the tool's results have in common, to follow "that are". None if it gives no list."""
    match tool:
        case datasets.Trace():
            return f"{'upstream' if tool.upstream else 'downstream'} of {wording.traced(tool)}"
        case datasets.FollowTag():
            return f"reached by data tagged {code(tool.tag)}"
        case datasets.FindUnused(name=None):
            return f"unread for {plural(tool.days, 'day')}"
        case datasets.Search():
            return f"found by a search for {code(tool.text)}"
        case datasets.Why():
            return f"suspected of making {code(tool.name)} late or wrong"
        case changes.WhatIf():
            return f"affected if {wording.supposed(tool)}"
        case changes.DescribePull():
            return f"affected by {wording.pull(tool)}"
        case changes.WorkingTree():
            return "affected by the uncommitted changes"
        case jobs.ExplainCosts(job=None):
            return "slower or costlier than before"
        case owners.OwnedBy():
            return f"owned by {code(tool.owner)}"
        case FindRoute():
            return f"on the way from {code(tool.source)} to {code(tool.target)}"
    return None


def results_of(call: Call, context: QueryContext) -> Iterable[ListItem]:
    """In the order of the answer. One may come up several times, and then its first counts."""
    match answer := call.result:
        case Graph():
            upstream = isinstance(call.tool, datasets.Trace) and call.tool.upstream
            return _traced(answer, context, upstream=upstream)
        case Route():
            return _ends(answer.edges, upstream=False)
        case Tagged():
            return _tagged(answer, context)
        case Unused():
            return _unused(answer)
        case Matches():
            return _matches(answer)
        case RootCause():
            return _suspects(answer)
        case Report():
            return _impacts(answer, edited=not isinstance(call.tool, changes.WhatIf))
        case PullReport():
            if answer.report:
                return _impacts(answer.report, edited=True)
            return [ListItem(Subject(comparison.job)) for comparison in answer.comparisons]
        case jobs.CostChanges():
            return _regressions(answer)
        case owners.Owned():
            owned: list[Dataset | Job] = [*answer.datasets, *answer.jobs]
            return [ListItem(Subject(named)) for named in owned]
    raise InputError("that answer has no list to refer to")


def _ends(edges: Sequence[Edge], *, upstream: bool) -> Iterator[ListItem]:
    for edge in edges:
        facts = {"Hops": str(edge.depth), "Evidence": edge.evidence}
        yield ListItem(Subject((edge.from_ if upstream else edge.to).dataset), facts)
        if edge.job:
            yield ListItem(Subject(edge.job), facts, shown=False)


def _traced(graph: Graph, context: QueryContext, *, upstream: bool) -> Iterator[ListItem]:
    root = Subject(graph.roots[0].dataset)
    yield from (one for one in _ends(graph.edges, upstream=upstream) if one.subject != root)
    # A job that loads it from outside reads no dataset, and so is on no edge.
    for row in context.catalog.writers(graph.roots[0].dataset) if upstream else ():
        yield ListItem(Subject(row.job), shown=False)
    for edge in graph.unfollowed:
        yield ListItem(Subject((edge.from_ if upstream else edge.to).dataset), certain=False)


def _tagged(answer: Tagged, context: QueryContext) -> Iterator[ListItem]:
    for source in answer.sources:
        for subject in (Subject(source.dataset), Subject(source.dataset, source.column)):
            yield ListItem(subject, {"How": "tagged"}, shown=not subject.column, exposure="copied")
    places: dict[Dataset, list[Reached]] = defaultdict(list)
    for place in answer.reached:
        places[place.node.dataset].append(place)
    order = get_args(Exposure)
    for dataset, own in places.items():
        most = min(own, key=lambda place: (order.index(place.exposure), place.possible))
        yield _reached(Subject(dataset), most)
        for place in own:
            others = [Subject(dataset, place.node.column), *([Subject(place.job)] if place.job else [])]
            yield from (replace(_reached(one, place), shown=False) for one in others)
    # What feeds a tagged column is not tagged itself, and likely holds the same values.
    for source in answer.sources:
        graph = trace_from(context.catalog, source, upstream=True, direct=True)
        for end in (edge.from_ for edge in (*graph.edges, *graph.unfollowed)):
            yield ListItem(Subject(end.dataset), certain=False)
            yield ListItem(Subject(end.dataset, end.column), shown=False, certain=False)


def _reached(subject: Subject, place: Reached) -> ListItem:
    return ListItem(
        subject, {"How": exposure_in_words(place)}, possible=place.possible, exposure=place.exposure
    )


def _unused(answer: Unused) -> Iterator[ListItem]:
    for table in answer.tables:
        credits = table.cost.credits if table.cost else None
        facts = {
            "Last read": moment(table.last_read_at) if table.last_read_at else "never seen",
            "Certainty": table.certainty,
            "Credits": count(None) if credits is None else f"{credits:,.2f}",
        }
        yield ListItem(Subject(table.dataset), facts)
        yield from (ListItem(Subject(job), facts, shown=False) for job in table.jobs)
    for some in answer.columns:
        for column in some.columns:
            yield ListItem(Subject(some.dataset, column), {"Certainty": some.certainty}, shown=False)


def _matches(answer: Matches) -> Iterator[ListItem]:
    for match in answer.matches:
        key = match.namespace, match.name
        named: Dataset | Job = Job(*key) if match.what == "job" else Dataset(*key)
        found_by = f"column {code(match.column)}" if match.column else match.matched
        if match.matched != "similar":
            yield ListItem(Subject(named, match.column), {"Found by": match.matched})
            yield ListItem(Subject(named), {"Found by": found_by}, shown=False)


def _suspects(answer: RootCause) -> Iterator[ListItem]:
    for suspect in answer.suspects:
        yield ListItem(Subject(suspect.dataset), {"What": suspect.summary})
        if suspect.run:
            yield ListItem(Subject(suspect.run.job), {"What": suspect.summary}, shown=False)


def _impacts(report: Report, *, edited: bool) -> Iterator[ListItem]:
    for impact in report.impacts:
        if impact.effect != "added" and (edited or not impact.edited):
            may_break = impact.effect == "fails" and impact.evidence == "inferred"
            effect = "May break" if may_break else impact.effect.capitalize()
            yield ListItem(Subject(impact.dataset), {"Effect": effect, "Why": impact.reason})
    for item in report.unanalysed:
        yield from (ListItem(Subject(dataset), certain=False) for dataset in item.downstream)


def _regressions(answer: jobs.CostChanges) -> Iterator[ListItem]:
    for row in answer.regressions:
        facts = {
            "Change": f"{METRIC_LABELS[row.metric]}: {ratio_words(row.ratio)}",
            "Since": f"{row.started_at:%Y-%m-%d}",
            "Cause": cause_words(row),
        }
        yield ListItem(Subject(Job(row.job_namespace, row.job_name)), facts, at=row.started_at)
