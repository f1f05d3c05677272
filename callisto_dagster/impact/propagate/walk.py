"""Follows a change from the tables that it edits, and stops wherever the two sides agree."""

from collections import deque
from dataclasses import dataclass, field, replace

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.relation_diff import RelationDiff
from callisto_dagster.impact.propagate.replaced import refused_policies, replacement, stale_holders
from callisto_dagster.impact.propagate.side import Side
from callisto_dagster.impact.propagate.stub_doubts import gains_a_type, is_in_doubt
from callisto_dagster.impact.propagate.stubs import Stubs
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.propagate.upstream import UpstreamModels
from callisto_dagster.impact.propagate.writer_index import HEAD
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.objects import RENAMED_TO, ROUTINE_KINDS, object_kind
from callisto_dagster.model.traversal import reachable

# In a smaller repository there is too little upstream for stubs to save any time.
FEWEST_FILES_FOR_STUBS = 300


@dataclass
class Propagation:
    base: Side
    head: Side
    # Every table that was compared.
    pairs: dict[str, TablePair] = field(default_factory=dict)
    # The units that may read a table that differs.
    reached: set[Unit] = field(default_factory=set)
    # The tables that cannot be built; then, for each that differs or fails, the tables built from it.
    failed: set[str] = field(default_factory=set)
    children: dict[str, list[str]] = field(default_factory=dict)


def walk(index: DependencyIndex) -> Propagation:
    """Repeats until no more production jobs are activated and no difference still grows round a cycle."""
    start = list(dict.fromkeys(table for _, unit in index.edited for table in unit.writes))
    for table in start:
        index.jobs.activate_writers(table)
    loops: dict[str, RelationDiff] = {}
    codebase = index.repository.sides[HEAD].codebase
    upstream = UpstreamModels(codebase.reads_everything)
    upstream.reached.update(start)
    may_stub = not codebase.reads_everything and len(codebase.files) >= FEWEST_FILES_FOR_STUBS
    while True:
        base = Side(index, None, {}, upstream)
        propagation = Propagation(base, Side(index, base, loops, upstream))
        if not _Spread(propagation, index, upstream).run(start, may_stub):
            may_stub = False
            continue
        if upstream.complete([*base.order, *propagation.head.order], propagation.pairs):
            continue
        activated = index.jobs.activate_downstream(propagation.children)
        wider = {
            table: _joined(loops.get(table, RelationDiff()), propagation.pairs[table])
            for table in propagation.head.looped & propagation.children.keys()
        }
        if not activated and all(loops.get(table, RelationDiff()) == diff for table, diff in wider.items()):
            return propagation
        loops = loops | wider


class _Spread:
    """Compares tables breadth first, going on to the readers of each that differs or fails."""

    def __init__(self, propagation: Propagation, index: DependencyIndex, upstream: UpstreamModels) -> None:
        self._propagation, self._index, self._upstream = propagation, index, upstream
        self._waiting: deque[str] = deque()

    def run(self, start: list[str], may_stub: bool) -> bool:
        """False if stubs turn out not to suffice. The edited tables never get any."""
        propagation = self._propagation
        for table in start:
            self._visit(table)
        stubs = self._stubs() if may_stub else None
        propagation.base.stubs = propagation.head.stubs = stubs
        while self._waiting:
            table = self._waiting.popleft()
            if stubs:
                stubs.downstream.add(table)
            pair = self._visit(table)
            if stubs and self._doubts(pair, stubs):
                return False
        # A table may have been compared before one of its inputs.
        return not (stubs and any(self._doubts(pair, stubs) for pair in propagation.pairs.values()))

    def _visit(self, table: str) -> TablePair:
        propagation, index = self._propagation, self._index
        pairs, failed, children = propagation.pairs, propagation.failed, propagation.children
        if table not in pairs:
            base, head = propagation.base.state(table), propagation.head.state(table)
            stale = list(stale_holders(table, propagation.base, propagation.head))
            stale += refused_policies(table, propagation.base, propagation.head)
            pairs[table] = TablePair(table, base, head, index.is_new(table), stale)
            if object_kind(table) in ROUTINE_KINDS:  # It goes on reading its tables under its new name.
                self._waiting += filter(None, [head.relation.option(RENAMED_TO)])
        pair = pairs[table]
        fails = table not in failed and bool(pair.faults or not failed.isdisjoint(pair.reads))
        if fails:
            failed.add(table)
        is_other = pair.differs or (not pair.is_new and replacement(pair.base, pair.head))
        if fails or (is_other and table not in children):
            readers = index.readers(table)
            propagation.reached.update(readers if pair.differs else ())
            children[table] = list(dict.fromkeys(t for unit in readers for t in unit.writes if t != table))
            self._waiting += children[table]
            self._upstream.reached.update(children[table])
        return pair

    def _stubs(self) -> Stubs | None:
        """None if no reader is left to evaluate, or if types are known to matter."""
        propagation, base = self._propagation, self._propagation.base
        evaluated = {*base.tables, *propagation.head.tables}
        if evaluated.issuperset(self._waiting) or any(
            map(self._passes_on_a_type, propagation.pairs.values())
        ):
            return None

        downstream = set(reachable(list(propagation.children), self._index.built_from))
        return Stubs(self._index, downstream, evaluated, lambda table: base.state(table).relation)

    def _passes_on_a_type(self, pair: TablePair) -> bool:
        pairs = self._propagation.pairs
        readers = self._propagation.children.get(pair.table, ())
        return not all(one in pairs and pairs[one].edited for one in readers) and gains_a_type(pair)

    def _doubts(self, pair: TablePair, stubs: Stubs) -> bool:
        if stubs.has_told_a_template or (stubs.stubbed and self._passes_on_a_type(pair)):
            return True
        return is_in_doubt(pair, self._propagation.pairs, stubs)


def _joined(earlier: RelationDiff, pair: TablePair) -> RelationDiff:
    later = pair.diff
    return replace(
        earlier,
        removed=tuple(sorted({*earlier.removed, *later.removed})),
        changed=tuple(sorted({*earlier.changed, *later.changed})),
        rows=earlier.rows or later.rows or object_kind(pair.table) == "call",
    )
