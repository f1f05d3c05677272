"""The report's claims about rows, for each table whose SQL the change edits."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, starmap

from msgspec.structs import replace

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.rows.keys import DeclaredKeys
from callisto_dagster.impact.rows.repeats import Repeat, RepeatFinder
from callisto_dagster.impact.rows.subsets import has_only_rows_of
from callisto_dagster.impact.rows.totals import totals_below
from callisto_dagster.impact.rows.versions import StudiedScript, only_in
from callisto_dagster.impact.units.unit import TableState
from callisto_dagster.model.names import Node
from callisto_dagster.model.report import RowEffect, RowEffectKind
from callisto_dagster.readers.part import grouped
from callisto_dagster.sql import Clause, Relation
from callisto_dagster.sql.rows.columns import NullReasons, new_reason

# Each of these tables is bound again, and an edit to a shared macro can reach thousands.
MAX_EDITED_TABLES = 50


class RowEffects:
    def __init__(
        self, propagation: Propagation, index: DependencyIndex, quote: Callable[[str, Clause], str]
    ) -> None:
        """`quote` gives the text to show for a clause of a table."""
        self._propagation, self._index, self._quote = propagation, index, quote
        self._keys = DeclaredKeys(propagation.base, index), DeclaredKeys(propagation.head, index)

    def all(self) -> tuple[RowEffect, ...]:
        edited = filter(self._is_comparable, self._propagation.pairs.values())
        return tuple(one for pair in islice(edited, MAX_EDITED_TABLES) for one in self._of(pair))

    def _is_comparable(self, pair: TablePair) -> bool:
        is_sound = pair.table not in self._propagation.failed and all(
            map(_ends_in_edit, (pair.base, pair.head))
        )
        return is_sound and pair.edited and bool(pair.diff.rows or pair.diff.changed)

    def _of(self, pair: TablePair) -> Iterator[RowEffect]:
        base, head = (
            StudiedScript(pair.table, side.outputs[-1].scripts[0]) for side in (pair.base, pair.head)
        )
        kind = _direction(pair, base, head) if pair.diff.rows and not pair.retyped else None
        if kind:
            gained, lost = only_in(head.steps, base.steps), only_in(base.steps, head.steps)
            clauses = map(head.clause_of, gained) if gained else map(base.clause_of, lost)
            yield self._effect(pair, kind, next(filter(None, clauses), None), is_removed=not gained)
        if kind != "removes_rows":
            yield from self._repeats(pair, base, head)
            yield from self._nulls(pair, base, head)

    def _effect(
        self, pair: TablePair, kind: RowEffectKind, clause: Clause | None, is_removed: bool = False
    ) -> RowEffect:
        return RowEffect(
            dataset=self._index.names.dataset(pair.table),
            kind=kind,
            file=pair.head.outputs[-1].unit.file,
            line=clause.line if clause and not is_removed else None,
            cause=self._quote(pair.table, clause) if clause else "",
            is_cause_removed=is_removed and clause is not None,
        )

    def _repeats(self, pair: TablePair, base: StudiedScript, head: StudiedScript) -> Iterator[RowEffect]:
        if _find_repeat(pair, base, head) is None:
            return
        joined = {table for join in head.joins if join.repeats_left for table in join.right}
        base, head = (
            keys.studied(pair.table, side.outputs[-1].scripts[0], joined)
            for keys, side in zip(self._keys, (pair.base, pair.head), strict=True)
        )
        repeat = _find_repeat(pair, base, head)
        if repeat is None or base.relation is None or head.relation is None:
            return
        totals = []
        if repeat.inflates and head.study.aggregated_rows - base.study.aggregated_rows:
            own = (name for name in pair.diff.changed if base.is_total(name) and head.is_total(name))
            totals += [(pair.table, name) for name in own]
        shows = pair.diff.rows and not _is_still_unique(base.relation, head.relation, pair.diff.changed)
        if shows:
            totals += totals_below(pair.table, self._propagation, only_joined=not repeat.inflates)
        if shows or totals:
            effect = self._effect(pair, "may_repeat_rows", repeat.clause, repeat.is_removed)
            yield replace(effect, totals=tuple(starmap(self._node, totals)))

    def _node(self, table: str, column: str) -> Node:
        dataset = self._index.names.dataset(table)
        return Node(dataset.namespace, dataset.name, column)

    def _nulls(self, pair: TablePair, base: StudiedScript, head: StudiedScript) -> Iterator[RowEffect]:
        before, after = NullReasons(base.study.outer), NullReasons(head.study.outer)
        found = []
        for name in pair.diff.changed:
            if name in base.columns and name in head.columns:
                old, new = before.of(base.columns[name]), after.of(head.columns[name])
                if (reason := new_reason(old, new)) is not None:
                    found.append((reason, name))
        for reason, names in grouped(found).items():
            yield replace(self._effect(pair, "may_bring_nulls", None), cause=reason, columns=tuple(names))


def _ends_in_edit(state: TableState) -> bool:
    """Whether one edited script fills the table, last and without a fault."""
    if not state.outputs:
        return False
    *earlier, last = state.outputs
    is_sound = bool(last.scripts) and not (last.faults or last.unreadable or last.unit.kind == "test")
    return is_sound and last.unit.differs and not any(one.unit.differs for one in earlier)


def _direction(pair: TablePair, base: StudiedScript, head: StudiedScript) -> RowEffectKind | None:
    """It must hold for a full build and for an incremental run, and nothing else may bear on the rows."""
    before, after = pair.base.outputs[-1], pair.head.outputs[-1]
    if len(before.scripts) != len(after.scripts) or before.row_settings != after.row_settings:
        return None
    if after.in_branches or (base.relation and head.relation and base.relation.rows == head.relation.rows):
        return None
    versions = [(base, head)]
    for old, new in zip(before.scripts[1:], after.scripts[1:], strict=True):
        existing = {pair.table: old.inputs[pair.table]} if pair.table in old.inputs else {}
        versions.append((StudiedScript(pair.table, old), StudiedScript(pair.table, new, existing)))
    if all(has_only_rows_of(new, old) for old, new in versions):
        return "removes_rows"
    return "adds_rows" if all(has_only_rows_of(old, new) for old, new in versions) else None


def _find_repeat(pair: TablePair, base: StudiedScript, head: StudiedScript) -> Repeat | None:
    if repeat := RepeatFinder(base, head).first():
        return repeat
    if base.relation is None or head.relation is None or head.relation.keys:
        return None
    # An input that loses its key is reported on that input, so one of the table's own steps must differ.
    had_key = any(set(key).isdisjoint((*pair.diff.removed, *pair.diff.changed)) for key in base.relation.keys)
    gained = only_in(head.steps, base.steps)
    return Repeat(head.clause_of(gained[-1])) if had_key and gained else None


def _is_still_unique(base: Relation, head: Relation, changed: Sequence[str]) -> bool:
    """Whether the head has one row for each of the base's keys or, if it had none, for each old row."""
    old_keys = [set(key) for key in base.keys] or [{column.name for column in base.columns}]
    return any(set(key) <= old.difference(changed) for key in head.keys for old in old_keys)
