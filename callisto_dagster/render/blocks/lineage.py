"""Traces and coverage as blocks. `detailed` is for a terminal, which has room for more than a message."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from callisto_dagster.model.coverage import Coverage
from callisto_dagster.model.graph import Edge, Graph, is_consumer
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, Evidence
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.tables.catalog import CoverageRow
from callisto_dagster.model.units import count, moment, plural, span
from callisto_dagster.render.blocks.answers import described, kind_in_words
from callisto_dagster.render.blocks.document import (
    Block,
    Cell,
    Fold,
    Lines,
    Paragraph,
    ShortNames,
    Style,
    Styled,
    Words,
    code,
    grid,
    lead,
    listed,
)

_MOST_NAMED = 8
_EVIDENCE_STYLES: dict[Evidence, Style | None] = {"parsed": None, "declared": "note", "inferred": "warning"}


def trace_blocks(graph: Graph, *, upstream: bool, detailed: bool) -> Iterator[Block]:
    """Nearest first: a row for each column or dataset that is reached or, in detail, a line for each edge."""
    yield from (_every_edge if detailed else _reached)(graph, upstream)
    if graph.truncated:
        yield Paragraph(["There is more beyond this depth."])


def _reached(graph: Graph, upstream: bool) -> Iterator[Block]:
    (root,), facts = graph.roots, {one.dataset: one for one in graph.datasets}
    names, side = ShortNames(facts), "upstream" if upstream else "downstream"
    subject = code(names.of_node(root))
    others = [one for one in graph.datasets if one.dataset != root.dataset]
    said = f"{subject} {'comes from' if upstream else 'feeds'} {plural(len(others), 'dataset')} {side}."
    yield lead(said if graph.edges else f"Nothing is known {side} of {subject}.")
    if consumers := [described(one) for one in others if is_consumer(one.kind)]:
        yield Paragraph([f"Among them: {listed(consumers, _MOST_NAMED)}."])
    reached = defaultdict(list)
    for edge in graph.edges:
        reached[edge.from_ if upstream else edge.to].append(edge)
    rows = []
    for far, edges in reached.items():
        near = dict.fromkeys(code(names.of_node(edge.to if upstream else edge.from_)) for edge in edges)
        known = facts.get(far.dataset)
        kind = f" ({kind_in_words(known.kind)})" if known and known.kind != "table" else ""
        role = "" if any(edge.type == "DIRECT" for edge in edges) else " (filters, joins or groups)"
        jobs = listed([code(job) for job in dict.fromkeys(map(_job_name, edges)) if job], 2)
        evidence: Evidence = min((edge.evidence for edge in edges), key=EVIDENCE_RANK.__getitem__)
        owners = ", ".join(known.owners) if known else ""
        rows.append([code(names.of_node(far)) + kind, listed(list(near), 3) + role, jobs, evidence, owners])
    yield from grid([side.title(), "Feeds" if upstream else "Reads", "Job", "Evidence", "Owner"], rows)
    if ends := dict.fromkeys(code((edge.from_ if upstream else edge.to).name) for edge in graph.unfollowed):
        yield Paragraph([f"Not every use of a column is known for {listed(list(ends), _MOST_NAMED)}."])


def _job_name(edge: Edge) -> str | None:
    """None for a view or a consumer, whose job only repeats the dataset's name."""
    own = edge.job and (edge.job.namespace, edge.job.name) == (edge.to.namespace, edge.to.name)
    return edge.job.name if edge.job and not own else None


def _every_edge(graph: Graph, upstream: bool) -> Iterator[Block]:
    (root,), labels, side = graph.roots, _labels(graph), "upstream" if upstream else "downstream"
    start = f"{'.'.join(filter(None, (root.name, root.column)))} in {root.namespace}"
    if graph.edges:
        reached = plural(len(labels.keys() - {root.dataset}), "dataset")
        yield Paragraph([Styled(f"{side.title()} of {start}: {reached}", "strong")])
    else:
        other = (
            "Leave --upstream out to see what it feeds." if upstream else "--upstream shows what feeds it."
        )
        yield Paragraph([Styled(f"Nothing is known {side} of {start}. {other}")])
    hops = defaultdict(list)
    for edge in graph.edges:
        hops[edge.from_.dataset, edge.to.dataset, edge.job].append(edge)
    for edges in hops.values():
        yield Lines([_hop_heading(edges[0], labels), *_edge_lines(edges)])
    sections = {
        "Consumers": [
            labels[one.dataset] + (f", owned by {', '.join(one.owners)}" if one.owners else "")
            for one in graph.datasets
            if is_consumer(one.kind) and one.dataset != root.dataset
        ],
        "The trail may also go on here, where not every use of a column is known": [
            f"{edge.from_.name} → {edge.to.name}" for edge in graph.unfollowed
        ],
    }
    for title, lines in sections.items():
        if lines:
            yield Lines([[title], *([Styled(f"  {line}")] for line in lines)])


def _labels(graph: Graph) -> dict[Dataset, str]:
    repeats = Counter(one.name for one in graph.datasets)
    labels = {}
    for one in graph.datasets:
        name = f"{one.namespace}/{one.name.lstrip('/')}" if repeats[one.name] > 1 else one.name
        platform = one.platform if one.kind in ("files", "topic") else ""
        is_named = (is_consumer(one.kind) or one.kind == "stream") and not object_kind(one.name)
        note = kind_in_words(one.kind) if is_named else platform
        labels[one.dataset] = f"{name} ({note})" if note else name
    return labels


def _hop_heading(edge: Edge, labels: Mapping[Dataset, str]) -> Words:
    source, target = (labels.get(end.dataset, end.name) for end in (edge.from_, edge.to))
    heading = [Styled(f"{edge.depth:>2}  ", "faint"), Styled(f"{source} → {target}", "strong")]
    if job := _job_name(edge):
        heading.append(Styled(f"  by {job}", "faint"))
    if edge.stale and edge.last_seen:
        heading.append(Styled(f"  stale: last seen {edge.last_seen:%Y-%m-%d}", "warning"))
    return heading


def _edge_lines(edges: Sequence[Edge]) -> Iterator[Words]:
    from rich.cells import cell_len, set_cell_size  # `callisto --help` imports this module.

    ends = [_columns(edge) for edge in edges]
    ends = [text or "any column" for text in ends] if any(ends) else ends
    width = max(map(cell_len, ends))
    for edge, text in zip(edges, ends, strict=True):
        remarks = [
            edge.reason,
            (edge.subtype or "").lower().replace("_", " ") if edge.evidence == "declared" else "",
            _treated(edge),
            "only in code" if edge.seen_in == "code" else "",
        ]
        yield [
            Styled(f"      {set_cell_size(text, width)}   " if width else "      "),
            Styled(edge.evidence, _EVIDENCE_STYLES[edge.evidence]),
            Styled(f": {', '.join(filter(None, remarks))}"),
        ]


def _treated(edge: Edge) -> str:
    """The edge's reason already says that a sum or a count is aggregated."""
    if edge.treatment is None:
        return "masked" if edge.masked else ""
    return "" if edge.treatment in ("plain", "summarised") else edge.treatment


def _columns(edge: Edge) -> str:
    if not (edge.from_.column or edge.to.column):
        return ""
    source = ":".join(filter(None, (edge.from_.column, edge.from_field))) or "any column"
    target = ":".join(filter(None, (edge.to.column, edge.to_field)))
    if target or (edge.subtype and edge.type == "INDIRECT"):
        return f"{source} → {target or 'every row'}"
    return source


def unmapped_blocks(namespaces: Sequence[str], most: int = _MOST_NAMED) -> Iterator[Block]:
    if namespaces:
        yield Paragraph([f"Not yet mapped: {listed([code(name) for name in namespaces], most)}"])


def coverage_blocks(coverage: Coverage, *, detailed: bool) -> Iterator[Block]:
    """In detail, it adds how each namespace's lineage is known, and the config that maps the rest."""
    if not coverage.namespaces:
        yield Paragraph(["The store knows no namespace yet. Run `callisto ingest` or `callisto refresh`."])
        return
    unmapped = listed(
        [code(row.namespace) for row in coverage.namespaces if row.status != "mapped"], _MOST_NAMED
    )
    unread = {one.namespace for one in coverage.never_read}
    findings = [
        *([f"Not yet mapped: {unmapped}."] if unmapped else []),
        *(
            [f"Configured, but never read: {listed(list(map(code, sorted(unread))), _MOST_NAMED)}."]
            if unread
            else []
        ),
    ]
    yield lead(" ".join(findings) or "Every known namespace is mapped.")
    worded = ["Namespace", "Status", *(["Last event", "Column lineage"] if detailed else [])]
    rows = [
        [*_namespace(row, row.namespace in unread)[: len(worded)], count(row.datasets), count(row.jobs)]
        for row in coverage.namespaces
    ]
    yield from grid([*worded, "Datasets", "Jobs"], rows, len(worded), whole=detailed)
    causes = [[code(one.namespace), one.reason] for one in coverage.never_read]
    yield from _section("Sources that were never read", ["Namespace", "Why"], causes)
    unparsed = [[code(one.job.name), one.file or "", one.reason] for one in coverage.unparsed]
    yield from _section("SQL that could not be read", ["Job", "File", "Why"], unparsed)
    stale = [
        [
            code(one.job.name),
            moment(one.last_seen),
            f"every {span(one.cadence_s)}" if one.cadence_s else "once",
        ]
        for one in coverage.stale
    ]
    yield from _section("Stale jobs, which stay in reports", ["Job", "Last run", "It ran"], stale)
    for title, edges in (
        ("In code, never seen at run time", coverage.code_only),
        ("Seen at run time, not in its code", coverage.runtime_only),
    ):
        pairs = [[code(e.from_.name), code(e.to.name), code(e.job.name) if e.job else ""] for e in edges]
        yield from _section(title, ["From", "To", "Job"], pairs)
    gaps = [[code(one.namespace), one.reason] for one in coverage.gaps]
    yield from _section("What a source could not see", ["Namespace", "Gap"], gaps)
    if detailed and (entries := [row.config for row in coverage.namespaces if row.config]):
        yield Fold("To map the rest, add to callisto.toml", [Paragraph([Styled(entry)]) for entry in entries])


def _namespace(row: CoverageRow, is_unread: bool) -> list[Cell]:
    status = Styled("mapped", "good") if row.status == "mapped" else Styled("not yet mapped", "warning")
    if is_unread:
        status = Styled("never read", "bad")
    edges = {
        "parsed": row.parsed_edges,
        "declared": row.declared_edges,
        "inferred": row.inferred_edges,
        "unknown": row.table_only_edges,
    }
    total = sum(edges.values())
    shares = ", ".join(f"{max(number / total, 0.01):.0%} {word}" for word, number in edges.items() if number)
    last = moment(row.last_event_at) if row.last_event_at else "none"
    return [code(row.namespace), status, last, shares or "no edges"]


def _section(title: str, headers: list[str], rows: list[list[str]]) -> Iterator[Block]:
    if rows:
        yield Fold(f"{title} ({len(rows):,})", list(grid(headers, rows)))
