"""Follows a change from the tables that it edits, and stops wherever the two sides agree."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.relation_diff import RelationDiff
from callisto_dagster.impact.propagate.replaced import refused_policies, replacement, stale_holders
from callisto_dagster.impact.propagate.same_sql import SameSql
from callisto_dagster.impact.propagate.side import Side
from callisto_dagster.impact.propagate.stub_doubts import StubDoubts
from callisto_dagster.impact.propagate.stubs import Stubs
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.propagate.upstream import UpstreamModels
from callisto_dagster.impact.propagate.writer_index import HEAD
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.objects import RENAMED_TO, ROUTINE_KINDS, object_kind

# In a smaller repository there is too little upstream for stubs to save any time.
FEWEST_FILES_FOR_STUBS = 300


def walk(index: DependencyIndex, may_stub: bool = True) -> Propagation:
    """Repeats until no more production jobs are activated and no difference still grows round a cycle."""
    start = list(dict.fromkeys(table for _, unit in index.edited for table in unit.writes))
    for table in start:
        index.jobs.activate_writers(table)
    loops: dict[str, RelationDiff] = {}
    codebase = index.repository.sides[HEAD].codebase
    upstream = UpstreamModels(codebase.reads_everything)
    upstream.reached.update(start)
    is_large = len(codebase.files) >= FEWEST_FILES_FOR_STUBS
    may_stub &= is_large and codebase.has_models and not codebase.reads_everything
    same_sql = SameSql(index.edited if is_large else ())
    while True:
        base = Side(index, None, {}, upstream)
        propagation = Propagation(base, Side(index, base, loops, upstream))
        if not _Spread(propagation, index, upstream).run(start, same_sql, may_stub):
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

    def run(self, start: list[str], same_sql: SameSql, may_stub: bool) -> bool:
        """False if stubs turn out not to suffice. New SQL is evaluated first, and never gets any."""
        propagation, base, head = self._propagation, self._propagation.base, self._propagation.head
        for table in start:
            if table not in same_sql.tables:
                self._visit(table)
        # A moved model comes before its readers, so that all that lies between them is known to be reached.
        moved = {*same_sql.moved, *same_sql.moved.values()}
        later = sorted((one for one in start if one in same_sql.tables), key=lambda one: one not in moved)
        self._waiting.extendleft(reversed(later))
        stubs = Stubs(self._index, {*base.tables, *head.tables}, lambda table: base.state(table).relation)
        doubts = StubDoubts(propagation, stubs, same_sql.moved)
        may_stub = may_stub and not any(map(doubts.passes_on_a_type, propagation.pairs.values()))
        if may_stub:
            base.stubs = head.stubs = stubs
            stubs.downstream.update(later)
        while self._waiting:
            table = self._waiting.popleft()
            if may_stub:
                stubs.prepare_for(table, propagation.children)
            pair = self._visit(table)
            if may_stub and doubts.about(pair):
                return False
        # A table may have been compared before one of its inputs.
        return not (may_stub and any(map(doubts.about, propagation.pairs.values())))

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
            self._reopen_labels(readers)
            children[table] = list(dict.fromkeys(t for unit in readers for t in unit.writes if t != table))
            self._waiting += children[table]
            self._upstream.reached.update(children[table])
        return pair

    def _reopen_labels(self, readers: Iterable[Unit]) -> None:
        """Tests can share a label, and one of them may be found after the label was compared."""
        propagation = self._propagation
        for test in (unit for unit in readers if unit.kind == "test"):
            pair = propagation.pairs.get(label := test.writes[0])
            if pair and all(output.unit is not test for output in pair.head.outputs):
                del propagation.pairs[label]
                propagation.base.forget_writers(label)
                propagation.head.forget_writers(label)


def _joined(earlier: RelationDiff, pair: TablePair) -> RelationDiff:
    later = pair.diff
    return replace(
        earlier,
        removed=tuple(sorted({*earlier.removed, *later.removed})),
        changed=tuple(sorted({*earlier.changed, *later.changed})),
        rows=earlier.rows or later.rows or object_kind(pair.table) == "call",
    )
