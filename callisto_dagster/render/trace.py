"""A trace, for a terminal and as a picture."""

from collections import Counter
from collections.abc import Iterable, Mapping

from rich.console import Group, RenderableType

from callisto_dagster.model.graph import Edge, Graph, GraphDataset, is_consumer
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.units import plural
from callisto_dagster.render.terminal import plain, table

_STYLES = {"parsed": "", "declared": "cyan", "inferred": "yellow"}


def _kind(dataset: GraphDataset) -> str:
    return "ML model" if dataset.kind == "ml_model" else dataset.kind


def trace_text(graph: Graph, *, upstream: bool) -> RenderableType:
    (root,) = graph.roots
    datasets = {one.dataset: one for one in graph.datasets}
    repeats = Counter(one.name for one in graph.datasets)

    def label(node: Node, field: str | None = None) -> str:
        name = f"{node.namespace}/{node.name.lstrip('/')}" if repeats[node.name] > 1 else node.name
        text = name + (f".{node.column}" if node.column else "") + (f":{field}" if field else "")
        known = datasets.get(node.dataset)
        if known and is_consumer(known.kind):
            return f"{text} ({_kind(known)})"
        return f"{text} ({known.platform})" if known and known.kind in ("files", "topic") else text

    start = f"{'.'.join(filter(None, (root.name, root.column)))} in {root.namespace}"
    if not graph.edges:
        other = (
            "Leave --upstream out to see what it feeds." if upstream else "--upstream shows what feeds it."
        )
        return plain(f"Nothing is known {'upstream' if upstream else 'downstream'} of {start}. {other}")
    rows = (
        (
            str(edge.depth),
            label(edge.from_, edge.from_field),
            label(edge.to, edge.to_field),
            _why(edge),
            plain(edge.evidence, _STYLES[edge.evidence]),
            _job(edge),
        )
        for edge in graph.edges
    )
    reached = plural(len(datasets.keys() - {root.dataset}), "dataset")
    heading = plain(f"{'Upstream' if upstream else 'Downstream'} of {start}: {reached}", "bold")
    drawn = table(("Hop", "From", "To", "Why", "Evidence", "Job"), rows, right=("Hop",))
    return Group(heading, "", drawn, *map(plain, _footer(graph, datasets, root.dataset)))


def _why(edge: Edge) -> str:
    rows_only = edge.type == "INDIRECT" and edge.evidence != "parsed" and edge.subtype
    remarks = [
        edge.reason,
        (edge.subtype or "").lower().replace("_", " ") if rows_only else "",
        "masked" if edge.masked else "",
        "only in code" if edge.seen_in == "code" else "",
    ]
    return ", ".join(filter(None, remarks))


def _job(edge: Edge) -> str:
    own = edge.job is None or (edge.job.namespace, edge.job.name) == (edge.to.namespace, edge.to.name)
    name = "" if own or edge.job is None else edge.job.name
    return (
        f"{name} (stale since {edge.last_seen:%Y-%m-%d})".strip() if edge.stale and edge.last_seen else name
    )


def _footer(graph: Graph, datasets: Mapping[Dataset, GraphDataset], root: Dataset) -> Iterable[str]:
    consumers = [one for one in datasets.values() if is_consumer(one.kind) and one.dataset != root]
    if consumers:
        described = (f"{one.name} ({', '.join([_kind(one), *one.owners])})" for one in consumers)
        yield f"\nConsumers: {'; '.join(described)}"
    if graph.truncated:
        yield "\nThere is more beyond this depth."


def trace_svg(graph: Graph) -> str:
    from callisto_dagster.render.svg import column_graph
    from callisto_dagster.render.svg_cards import Link

    captions = {
        one.dataset: " · ".join(filter(None, (_kind(one), one.platform, "stale" if one.stale else "")))
        for one in graph.datasets
    }
    links = (Link(edge.from_, edge.to, edge.evidence, edge.type) for edge in graph.edges)
    return column_graph(links, graph.roots, captions=captions)
