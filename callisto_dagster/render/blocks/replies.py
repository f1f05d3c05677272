"""Lineage, owners and coverage, as blocks that every channel can draw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from callisto_dagster.model.answers import Unused
from callisto_dagster.model.coverage import Coverage
from callisto_dagster.model.graph import Edge, Graph, is_consumer
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, Evidence, Job
from callisto_dagster.model.replies import Owned, Ownership, Route
from callisto_dagster.model.units import count, moment, plural
from callisto_dagster.render.blocks.answers import MOST_ROWS, described, grid, kind_in_words, unused_blocks
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    Fold,
    Paragraph,
    ShortNames,
    Strong,
    code,
    listed,
)

_NAMED = 8


def trace_blocks(graph: Graph, *, upstream: bool, unmapped: Sequence[str]) -> Iterator[Block]:
    """A line for each column or dataset that is reached, the nearest first."""
    (root,), facts = graph.roots, {one.dataset: one for one in graph.datasets}
    names, side = ShortNames(facts), "upstream" if upstream else "downstream"
    subject, others = (
        code(names.of_node(root)),
        [one for one in graph.datasets if one.dataset != root.dataset],
    )
    if graph.edges:
        verb = "comes from" if upstream else "feeds"
        yield Paragraph([Strong(f"{subject} {verb} {plural(len(others), 'dataset')} {side}.")])
    else:
        yield Paragraph([Strong(f"Nothing is known {side} of {subject}.")])
    if consumers := [described(one) for one in others if is_consumer(one.kind)]:
        yield Paragraph([f"Among them: {listed(consumers, _NAMED)}."])
    reached: dict[object, list[Edge]] = defaultdict(list)
    for edge in graph.edges:
        reached[edge.from_ if upstream else edge.to].append(edge)
    rows = []
    for edges in reached.values():
        far = edges[0].from_ if upstream else edges[0].to
        near = dict.fromkeys(code(names.of_node(edge.to if upstream else edge.from_)) for edge in edges)
        known = facts.get(far.dataset)
        kind = f" ({kind_in_words(known.kind)})" if known and known.kind != "table" else ""
        role = "" if any(edge.type == "DIRECT" for edge in edges) else " (filters, joins or groups)"
        evidence: Evidence = min((edge.evidence for edge in edges), key=EVIDENCE_RANK.__getitem__)
        owners = ", ".join(known.owners) if known else ""
        name = code(names.of_node(far)) + kind
        rows.append([name, listed(list(near), 3) + role, _jobs(edges), evidence, owners])
    if rows:
        yield from grid([side.title(), "Feeds" if upstream else "Reads", "Job", "Evidence", "Owner"], rows)
    if graph.unfollowed:
        ends = dict.fromkeys(code((edge.from_ if upstream else edge.to).name) for edge in graph.unfollowed)
        yield Paragraph([f"Not every use of a column is known for {listed(list(ends), _NAMED)}."])
    if graph.truncated:
        yield Paragraph(["There is more beyond this depth."])
    yield from _unmapped(unmapped)


def _jobs(edges: Sequence[Edge]) -> str:
    """A view or a consumer is its own job, which says nothing new."""
    jobs = (edge.job.name for edge in edges if edge.job and edge.job.name != edge.to.name)
    return listed([code(name) for name in dict.fromkeys(jobs)], 2)


def _unmapped(namespaces: Sequence[str]) -> Iterator[Block]:
    if namespaces:
        yield Paragraph([f"Not yet mapped: {listed([code(name) for name in namespaces], _NAMED)}"])


def route_blocks(route: Route) -> Iterator[Block]:
    names = ShortNames([route.source.dataset, route.target.dataset, *(e.to.dataset for e in route.edges)])
    source, target = code(names.of_node(route.source)), code(names.of_node(route.target))
    if not route.edges:
        yield Paragraph([Strong(f"No way is known from {source} to {target}.")])
        yield from _unmapped(route.not_yet_mapped)
        return
    yield Paragraph([Strong(f"{source} feeds {target}, in {plural(len(route.edges), 'hop')}.")])
    rows = [
        [
            code(names.of_node(e.from_)),
            code(names.of_node(e.to)),
            code(e.job.name) if e.job else "",
            e.evidence,
        ]
        for e in route.edges
    ]
    yield from grid(["From", "To", "Job", "Evidence"], rows)


def ownership_blocks(answer: Ownership) -> Iterator[Block]:
    subject = ("the job " if isinstance(answer.subject, Job) else "") + code(answer.subject.name)
    if answer.owners:
        label = "owners" if answer.owners[1:] else "owner"
        yield Paragraph([Strong(f"The {label} of {subject}: {listed(answer.owners, _NAMED)}.")])
    else:
        yield Paragraph([Strong(f"No owner is known for {subject}.")])
    if answer.written_by:
        yield Paragraph(
            [f"It is written by {listed([code(job.name) for job in answer.written_by], _NAMED)}."]
        )


def owned_blocks(answer: Owned) -> Iterator[Block]:
    totals = f"{plural(len(answer.datasets), 'dataset')} and {plural(len(answer.jobs), 'job')}"
    yield Paragraph([Strong(f"{answer.owner} owns {totals}.")])
    rows = [[code(one.name), "dataset", one.namespace] for one in answer.datasets]
    rows += [[code(one.name), "job", one.namespace] for one in answer.jobs]
    yield from grid(["Name", "What", "Namespace"], rows)


def usage_blocks(answer: Unused, dataset: Dataset) -> Iterator[Block]:
    """For an answer that was narrowed to one dataset."""
    name, period = code(dataset.name), plural(answer.days, "day")
    if answer.since is None:
        yield from unused_blocks(answer)
    elif answer.tables:
        yield Paragraph([Strong(f"{name} is unused: no read of it was seen in {period}.")])
        yield from list(unused_blocks(answer))[1:]
    else:
        yield Paragraph([Strong(f"{name} is not among the unused tables of the last {period}.")])
        yield from list(unused_blocks(answer))[1:]


def coverage_blocks(coverage: Coverage) -> Iterator[Block]:
    unmapped = [code(row.namespace) for row in coverage.namespaces if row.status != "mapped"]
    if not coverage.namespaces:
        yield Paragraph(["The store knows no namespace yet. Run `callisto ingest` or `callisto refresh`."])
        return
    said = f"Not yet mapped: {listed(unmapped, _NAMED)}." if unmapped else "Every known namespace is mapped."
    yield Paragraph([Strong(said)])
    rows = [
        [code(row.namespace), row.status.replace("_", " "), count(row.datasets), count(row.jobs)]
        for row in coverage.namespaces
    ]
    yield from grid(["Namespace", "Status", "Datasets", "Jobs"], rows, worded=2)
    sections = {
        "SQL that could not be read": [f"{code(one.job.name)}: {one.reason}" for one in coverage.unparsed],
        "Stale jobs": [f"{code(one.job.name)}, last run {moment(one.last_seen)}" for one in coverage.stale],
        "In code, never seen at run time": _pairs(coverage.code_only),
        "Seen at run time, not in its code": _pairs(coverage.runtime_only),
        "What a source could not see": [f"{code(one.namespace)}: {one.reason}" for one in coverage.gaps],
    }
    for title, lines in sections.items():
        if lines:
            yield Fold(f"{title} ({len(lines):,})", [Bullets([[line] for line in lines[:MOST_ROWS]])])


def _pairs(edges: Sequence[Edge]) -> list[str]:
    return [f"{code(edge.from_.name)} → {code(edge.to.name)}" for edge in edges]
