"""How much of a column's value is left at each place that it flows to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from callisto_dagster.catalog.graph.trace import UNKNOWN_USE
from callisto_dagster.model.answers import Exposure, Reached, ReachedDataset
from callisto_dagster.model.graph import VIEW_LIKE_KINDS, Edge, GraphDataset, is_consumer
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, Node, weakest
from callisto_dagster.model.traversal import postorder
from callisto_dagster.model.treatment import Treatment

_ORDER: tuple[Exposure, ...] = get_args(Exposure)
_QUERIED_LIVE = (*VIEW_LIKE_KINDS, "reader")
_LEFT_BY: dict[Treatment | None, Exposure] = {
    "encoded": "reversible",
    "encrypted": "reversible",
    "masked": "masked",
    "hashed": "hashed",
    "summarised": "aggregated",
    "counted": "aggregated",
}


class EdgesFrom:
    """Edges by the place that they leave: a column with the fields inside it, or a dataset as a whole."""

    def __init__(self, edges: Iterable[Edge]) -> None:
        self._edges: dict[Node, list[Edge]] = defaultdict(list)
        for edge in edges:
            self._edges[_outermost(edge.from_)].append(edge)

    def leaving(self, node: Node) -> list[Edge]:
        return [edge for edge in self._edges.get(_outermost(node), ()) if _overlaps(node, edge.from_)]


def _outermost(node: Node) -> Node:
    return Node(node.namespace, node.name, node.column and node.column.partition(".")[0])


def _overlaps(one: Node, other: Node) -> bool:
    """For two places in one column: whether one is, or holds, the other."""
    return f"{one.column}.".startswith(f"{other.column}.") or f"{other.column}.".startswith(f"{one.column}.")


def follow(origins: Iterable[Node], edges: Iterable[Edge]) -> list[Reached]:
    """`edges` are those of a walk from the origins. Where two paths meet, the more exposing one counts."""
    index = EdgesFrom(edges)
    best = {
        one: Reached(node=one, exposure="copied", evidence="parsed", origin=one, hops=0) for one in origins
    }
    queue = list(best.values())
    for here in queue:
        for edge in index.leaving(here.node) if best[here.node] is here else ():
            there = step(here, edge)
            if edge.to not in best or order(there) < order(best[edge.to]):
                best[edge.to] = there
                queue.append(there)
    return list(best.values())


def step(here: Reached, edge: Edge) -> Reached:
    is_undone = here.exposure == "reversible" and edge.treatment in ("decoded", "decrypted")
    before: Exposure = "transformed" if is_undone else here.exposure
    return Reached(
        node=edge.to,
        exposure=max(before, _effect(edge), key=_ORDER.index),
        evidence=weakest(here.evidence, edge.evidence),
        origin=here.origin,
        hops=here.hops + 1,
        possible=here.possible or edge.reason == UNKNOWN_USE,
        job=edge.job,
    )


def _effect(edge: Edge) -> Exposure:
    if edge.type == "INDIRECT":
        return "selects_rows"
    if edge.treatment in _LEFT_BY:
        return _LEFT_BY[edge.treatment]
    # A producer says only that a value is masked. By the specification, that means hashed or counted.
    if edge.masked:
        return "aggregated" if edge.subtype == "AGGREGATION" else "hashed"
    # What is not known to hide a value is taken to pass it on.
    return "transformed" if edge.subtype in ("TRANSFORMATION", "AGGREGATION") else "copied"


def masking_policies(
    masked: Mapping[Node, str], edges: Iterable[Edge], kinds: Mapping[Dataset, str]
) -> dict[Node, str]:
    """The policy that masks each place. Snowflake applies it at query time, so it holds through views.

    A table keeps whatever its job's role saw, so it counts as masked only by a policy of its own.
    """
    sources: dict[Node, list[Node]] = defaultdict(list)
    for edge in edges:
        if edge.type == "DIRECT" and kinds.get(edge.to.dataset) in _QUERIED_LIVE:
            sources[edge.to].append(edge.from_)
    policies = dict(masked)
    for node in postorder(list(sources), lambda one: sources.get(one, ())):
        if node in sources and all(source in policies for source in sources[node]):
            policies.setdefault(node, policies[sources[node][0]])
    return policies


def order(reached: Reached) -> tuple[int, bool, int, int]:
    return _ORDER.index(reached.exposure), reached.possible, EVIDENCE_RANK[reached.evidence], reached.hops


def most_exposed(places: Iterable[Reached]) -> list[Reached]:
    """One for each place, the nearest first."""
    best: dict[Node, Reached] = {}
    for place in sorted(places, key=order):
        best.setdefault(place.node, place)
    return sorted(best.values(), key=lambda place: (place.hops, place.node.dataset, place.node.column or ""))


def by_dataset(places: Iterable[Reached], datasets: Sequence[GraphDataset]) -> list[ReachedDataset]:
    """Each dataset with its most exposed place. Consumers come first, then the nearest."""
    grouped: dict[Dataset, list[Reached]] = defaultdict(list)
    for place in sorted(places, key=lambda place: (place.masked_by is not None, order(place))):
        grouped[place.node.dataset].append(place)
    found = [
        ReachedDataset(one, own[0], [place.node.column for place in own if place.node.column])
        for one in datasets
        if (own := grouped.get(one.dataset))
    ]
    return sorted(found, key=lambda one: (not is_consumer(one.dataset.kind), one.place.hops))
