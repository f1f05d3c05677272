"""Finds the cycles of refs that some nodes are in, or that lie upstream of them."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.node import DbtNode

_MAX_CYCLES = 20


def cycles(graph: RefGraph, starts: Iterable[DbtNode]) -> Iterator[list[DbtNode]]:
    """In each, a node is followed by one that it reads."""

    def enabled(keys: list[str]) -> list[DbtNode]:
        return [node for node in graph.parents(keys) if not node.enabled_by]

    upstream = reachable((node for node in starts if not node.enabled_by), lambda node: enabled(node.keys))
    parents = {node: enabled(node.keys) for node in sorted(upstream, key=lambda node: node.rank) if node.keys}
    parsed: set[DbtNode] = set()
    found = 0
    while found < _MAX_CYCLES and (cycle := _cycle(parents)):
        if unsure := set(cycle) - parsed:
            parents |= {node: enabled(graph.parsed_keys(node)) for node in unsure}
            parsed |= unsure
            continue
        found += 1
        yield cycle
        for node in cycle:
            del parents[node]


def _cycle(parents: dict[DbtNode, list[DbtNode]]) -> list[DbtNode]:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return list(error.args[1][:0:-1])
    return []
