"""How much of a tagged column's value is left at each place that it flows to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from callisto_dagster.model.answers import Exposure, Reached
from callisto_dagster.model.graph import VIEW_LIKE_KINDS, Edge
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, Node, weakest
from callisto_dagster.model.traversal import postorder

_ORDER: tuple[Exposure, ...] = get_args(Exposure)
_QUERIED_LIVE = (*VIEW_LIKE_KINDS, "reader")


def follow(origin: Node, edges: Sequence[Edge]) -> list[Reached]:
    """`edges` are those of a walk from the origin. Where two paths meet, the more exposing one counts."""
    leaving: dict[Dataset, list[Edge]] = defaultdict(list)
    for edge in edges:
        leaving[edge.from_.dataset].append(edge)
    start = Reached(node=origin, exposure="copied", evidence="parsed", origin=origin, hops=0)
    best, queue = {origin: start}, [start]
    for here in queue:
        for edge in leaving[here.node.dataset] if best[here.node] is here else ():
            if overlaps(here.node, edge.from_):
                there = step(here, edge)
                if edge.to not in best or order(there) < order(best[edge.to]):
                    best[edge.to] = there
                    queue.append(there)
    return list(best.values())


def step(here: Reached, edge: Edge) -> Reached:
    return Reached(
        node=edge.to,
        exposure=max(here.exposure, _effect(edge), key=_ORDER.index),
        evidence=weakest(here.evidence, edge.evidence),
        origin=here.origin,
        hops=here.hops + 1,
    )


def _effect(edge: Edge) -> Exposure:
    if edge.type == "INDIRECT":
        return "selects_rows"
    if edge.subtype == "AGGREGATION":
        return "aggregated"
    if edge.masked:
        return "hashed"
    # What is not known to change a value is taken to pass it on whole.
    return "transformed" if edge.subtype == "TRANSFORMATION" else "copied"


def overlaps(one: Node, other: Node) -> bool:
    """For two places in one dataset: whether one is, or holds, the other."""
    if one.column is None or other.column is None:
        return True
    return f"{one.column}.".startswith(f"{other.column}.") or other.column.startswith(f"{one.column}.")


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


def order(reached: Reached) -> tuple[int, int, int]:
    return _ORDER.index(reached.exposure), EVIDENCE_RANK[reached.evidence], reached.hops


def most_exposed(places: Iterable[Reached]) -> list[Reached]:
    """One for each place, the nearest first."""
    best: dict[Node, Reached] = {}
    for place in sorted(places, key=order):
        best.setdefault(place.node, place)
    return sorted(best.values(), key=lambda place: (place.hops, place.node.dataset, place.node.column or ""))
