"""Adds to the edited nodes those whose definitions depend on them, such as a deleted one's readers."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from callisto_dagster.readers.dbt.changes.edits import edited_handles
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.project.cycles import cycles
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.templates.usage import jinja_of

# The settings of a node that go into the definitions of other nodes.
_SEEN_BY_OTHERS = ("event_time", "database", "schema", "alias")


@dataclass(eq=False)
class _Pair:
    """One project on both sides. A side lacks one that the change adds or deletes."""

    base: RefGraph | None
    head: RefGraph | None
    is_whole: bool = False
    handles: set[str] = field(default_factory=set)
    rewired: set[str] = field(default_factory=set)

    @property
    def sides(self) -> list[RefGraph]:
        return [graph for graph in (self.base, self.head) if graph]

    @property
    def stays(self) -> bool:
        """Whether both sides have it, under one name and in one folder."""
        places = [(graph.project.name, graph.project.root.root) for graph in self.sides]
        return len(places) == 2 and places[0] == places[1]


def select(bases: Sequence[RefGraph], heads: Sequence[RefGraph]) -> dict[RefGraph, NodeSelection]:
    """Outside a graph's selection, the two sides have the same definitions and break the same rules."""
    pairs = [_Pair(head.base, head) for head in heads]
    pairs += [_Pair(base, None) for base in bases if all(head.base is not base for head in heads)]
    _Spread(pairs).run()
    return {
        graph: NodeSelection(graph, None if pair.is_whole else pair.handles, pair.rewired)
        for pair in pairs
        for graph in pair.sides
    }


class _Spread:
    def __init__(self, pairs: list[_Pair]) -> None:
        self._pairs = pairs
        self._waiting: deque[tuple[_Pair, str]] = deque()

    def run(self) -> None:
        for pair in self._pairs:
            edited = edited_handles(pair.base, pair.head) if pair.base and pair.head else None
            if edited is None or self._changes_ids(pair):
                pair.is_whole = True
                edited = {node.handle for graph in pair.sides for node in graph.resources.all()}
            self._add(pair, edited)
        self._follow()
        for pair in self._pairs:
            if pair.head and not pair.is_whole:
                starts = (node for handle in pair.rewired for node in pair.head.named(handle))
                self._add(pair, [node.handle for cycle in cycles(pair.head, starts) for node in cycle])
        self._follow()

    def _changes_ids(self, pair: _Pair) -> bool:
        """Whether the project or a namesake comes, goes or moves, which can change its definitions' ids."""
        name = pair.sides[0].project.name
        namesakes = (one for one in self._pairs if any(graph.project.name == name for graph in one.sides))
        return not all(one.stays for one in namesakes)

    def _add(self, pair: _Pair, handles: Iterable[str]) -> None:
        new = set(handles) - pair.handles
        pair.handles |= new
        self._waiting += ((pair, handle) for handle in sorted(new))

    def _follow(self) -> None:
        while self._waiting and not all(pair.is_whole for pair in self._pairs):
            self._compare(*self._waiting.popleft())

    def _compare(self, pair: _Pair, handle: str) -> None:
        if not pair.is_whole:
            self._add(pair, _in_same_files(pair, handle))
        before, after = (graph.named(handle) if graph else [] for graph in (pair.base, pair.head))
        has_new_face = list(map(_face, before)) != list(map(_face, after))
        has_new_keys = [node.keys for node in before] != [node.keys for node in after]
        if has_new_face or has_new_keys or _code(pair.base, before) != _code(pair.head, after):
            pair.rewired.add(handle)
        if has_new_face or has_new_keys or _in_graph(before) != _in_graph(after):
            self._add_graph_readers(pair)
        for owner, nodes in ((pair.base, before), (pair.head, after)):
            for node in nodes:
                if owner and (has_new_face or has_new_keys):
                    self._add_dependents(pair, owner, node, has_new_face)

    def _add_graph_readers(self, pair: _Pair) -> None:
        if pair.head and not pair.is_whole:
            self._add(pair, pair.head.graph_readers)

    def _add_dependents(self, pair: _Pair, owner: RefGraph, node: DbtNode, has_new_face: bool) -> None:
        for other in self._pairs:
            if other.is_whole or other.head is None:
                continue
            if node.kind != "source":
                self._add(other, (source.handle for source in other.head.sources_built_by(node, owner)))
            if has_new_face:
                self._add(other, (reader.handle for reader in other.head.readers_of(node, owner)))
                self._add(other, other.head.search.described_with(node.handle))
            if has_new_face and other is pair:
                self._add(other, (rival.handle for rival in other.head.rivals(node)))


def _in_same_files(pair: _Pair, handle: str) -> Iterator[str]:
    """A file is a model of another name once it becomes a version, or stops being one."""
    models = [node for graph in pair.sides for node in graph.resources.named(handle) if node.kind == "model"]
    for graph, model in product(pair.sides, models):
        yield from (
            node.handle for node in graph.resources.listings[model.package.name].in_files([model.path])
        )


def _face(node: DbtNode) -> object:
    """All of a node that the definitions and the checks of other nodes depend on."""
    return (
        (node.unique_id, node.file, node.is_latest, node.own_name, node.relation, node.enabled_by),
        (node.access, node.group, node.materialization == "ephemeral", node.failure is None),
        [node.config.get(key) for key in _SEEN_BY_OTHERS],
    )


def _code(graph: RefGraph | None, nodes: list[DbtNode]) -> list[object]:
    """All that decides which of a node's refs dbt's parser sees."""
    texts = (text for node in nodes for text in (node.text, *node.hooks))
    return [(jinja_of(text), graph.project.symbols.usage(text).digest) for text in texts if graph]


def _in_graph(nodes: list[DbtNode]) -> str:
    return repr([node.as_model() for node in nodes])
