"""A trace, for a terminal and as a picture."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from callisto_dagster.model.graph import Edge, Graph, GraphDataset, is_consumer
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.units import plural
from callisto_dagster.render.formats.terminal import plain

_STYLES = {"parsed": "", "declared": "cyan", "inferred": "yellow"}


def _kind(dataset: GraphDataset) -> str:
    return "ML model" if dataset.kind == "ml_model" else dataset.kind


def trace_text(graph: Graph, *, upstream: bool) -> Text:
    """One block for each pair of datasets, the nearest first, with a line for each edge between them."""
    (root,) = graph.roots
    labels = _labels(graph)
    start = f"{'.'.join(filter(None, (root.name, root.column)))} in {root.namespace}"
    if graph.edges:
        reached = plural(len(labels.keys() - {root.dataset}), "dataset")
        lines = [plain(f"{'Upstream' if upstream else 'Downstream'} of {start}: {reached}", "bold")]
    else:
        other = (
            "Leave --upstream out to see what it feeds." if upstream else "--upstream shows what feeds it."
        )
        lines = [plain(f"Nothing is known {'upstream' if upstream else 'downstream'} of {start}. {other}")]
    blocks: dict[object, list[Edge]] = defaultdict(list)
    for edge in graph.edges:
        blocks[edge.from_.dataset, edge.to.dataset, edge.job].append(edge)
    for edges in blocks.values():
        lines += [Text(), _heading(edges[0], labels), *_rows(edges)]
    lines += map(plain, _footer(graph, labels))
    return Text("\n").join(lines)


def _labels(graph: Graph) -> dict[Dataset, str]:
    repeats = Counter(one.name for one in graph.datasets)
    labels = {}
    for one in graph.datasets:
        name = f"{one.namespace}/{one.name.lstrip('/')}" if repeats[one.name] > 1 else one.name
        note = _kind(one) if is_consumer(one.kind) else one.platform if one.kind in ("files", "topic") else ""
        labels[one.dataset] = f"{name} ({note})" if note else name
    return labels


def _heading(edge: Edge, labels: Mapping[Dataset, str]) -> Text:
    source, target = (labels.get(end.dataset, end.name) for end in (edge.from_, edge.to))
    heading = Text.assemble(plain(f"{edge.depth:>2}  ", "dim"), plain(f"{source} → {target}", "bold"))
    if edge.job and (edge.job.namespace, edge.job.name) != (edge.to.namespace, edge.to.name):
        heading += plain(f"  by {edge.job.name}", "dim")
    if edge.stale and edge.last_seen:
        heading += plain(f"  stale: last seen {edge.last_seen:%Y-%m-%d}", "yellow")
    return heading


def _rows(edges: Sequence[Edge]) -> Iterator[Text]:
    ends = [_columns(edge) for edge in edges]
    ends = [text or "any column" for text in ends] if any(ends) else ends
    width = max(map(cell_len, ends))
    for edge, text in zip(edges, ends, strict=True):
        columns = plain(f"      {set_cell_size(text, width)}   " if width else "      ")
        yield Text.assemble(columns, plain(edge.evidence, _STYLES[edge.evidence]), plain(f": {_why(edge)}"))


def _columns(edge: Edge) -> str:
    if not (edge.from_.column or edge.to.column):
        return ""
    source = ":".join(filter(None, (edge.from_.column, edge.from_field))) or "any column"
    target = ":".join(filter(None, (edge.to.column, edge.to_field)))
    if target or (edge.subtype and edge.type == "INDIRECT"):
        return f"{source} → {target or 'every row'}"
    return source


def _why(edge: Edge) -> str:
    stated = edge.subtype if edge.evidence == "declared" else None
    remarks = [
        edge.reason,
        (stated or "").lower().replace("_", " "),
        "masked" if edge.masked else "",
        "only in code" if edge.seen_in == "code" else "",
    ]
    return ", ".join(filter(None, remarks))


def _footer(graph: Graph, labels: Mapping[Dataset, str]) -> Iterator[str]:
    roots = {root.dataset for root in graph.roots}
    consumers = [one for one in graph.datasets if is_consumer(one.kind) and one.dataset not in roots]
    if consumers:
        yield "\nConsumers"
        for one in consumers:
            yield f"  {labels[one.dataset]}" + (f", owned by {', '.join(one.owners)}" if one.owners else "")
    if graph.unfollowed:
        yield "\nThe trail may also go on here, where not every use of a column is known"
        for edge in graph.unfollowed:
            yield f"  {edge.from_.name} → {edge.to.name}"
    if graph.truncated:
        yield "\nThere is more beyond this depth."


def trace_svg(graph: Graph) -> str:
    from callisto_dagster.render.pictures.svg import column_graph
    from callisto_dagster.render.pictures.svg_cards import CardLink

    captions = {
        one.dataset: " · ".join(filter(None, (_kind(one), one.platform, "stale" if one.stale else "")))
        for one in graph.datasets
    }
    links = (CardLink(edge.from_, edge.to, edge.evidence, edge.type) for edge in graph.edges)
    return column_graph(links, graph.roots, captions=captions)
