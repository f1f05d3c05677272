"""Tells when a result could rest on the types that a stub lacks. The change is then followed without stubs.

A reader that gets stubs has the same SQL on both sides, and a stub has the real names, so every name
resolves as it would without it. A type can then cause a difference in three ways: an input gains one, a
join on a unique key holds only if its columns' types agree, or a type decides which columns there are.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.relation_diff import by_name, compare
from callisto_dagster.impact.propagate.stubs import Stubs, has_unnamed_columns
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.sql import Column, Relation


class StubDoubts:
    def __init__(self, propagation: Propagation, stubs: Stubs, moved: Mapping[str, str]) -> None:
        """`moved` gives the table that a model had at the base, by the one that it has at the head."""
        self._propagation, self._stubs, self._moved = propagation, stubs, moved

    def about(self, pair: TablePair) -> bool:
        stubs, base, head = self._stubs, pair.base.relation, pair.head.relation
        if stubs.has_told_a_template or (stubs.stubbed and self.passes_on_a_type(pair)):
            return True
        if pair.table in stubs.stubbed and pair.table in self._propagation.children:
            return True  # It differs or fails after all, through a table that it names in plain SQL.
        if pair.table not in stubs.approximate or any(one.unit.kind == "test" for one in pair.outputs):
            return False
        if any(one.kinds and has_unnamed_columns(one.relation) for one in pair.outputs):
            return True
        if not pair.faults and not self._copied(head) <= self._copied(base):
            return True  # The tags of a stub's columns are not known.
        return not (pair.diff.rows or pair.is_new or pair.diff.gone) and self._may_have_other_rows(pair)

    def passes_on_a_type(self, pair: TablePair) -> bool:
        """Whether a reader, by name or by position, may meet a type that it did not meet at the base."""
        if all(one in self._stubs.evaluated for one in self._propagation.children.get(pair.table, ())):
            return False
        base, head = self._before(pair), pair.head.relation
        before, unlisted = by_name(base), replace(base, columns=())
        met = [(before.get(one.name) or unlisted.column(one.name), one) for one in head.columns]
        if len(base.columns) == len(head.columns):
            met += zip(base.columns, head.columns, strict=True)
        return any(old and _has_new_type(old, new) for old, new in met)

    def _before(self, pair: TablePair) -> Relation:
        """What the table's readers read at the base."""
        return self._propagation.base.state(self._moved.get(pair.table, pair.table)).relation

    def _copied(self, relation: Relation) -> set[tuple[str, str]]:
        sources = (source for column in relation.columns for source in column.sources)
        return {(one.table, one.column) for one in sources if one.table in self._stubs.stubbed}

    def _may_have_other_rows(self, pair: TablePair) -> bool:
        """Whether only a unique key keeps a difference in an input from its rows."""
        inputs = filter(None, map(self._propagation.pairs.get, pair.reads))
        diffs = {one.table: compare(self._before(one), one.head.relation) for one in inputs}
        links = (link for output in pair.head.outputs for link in output.links.get(None, ()))
        named = [(one.table, one.column) for one in links]
        named += [(one.table, one.column) for one in pair.head.relation.row_sources]
        return any(diff.rows for diff in diffs.values()) or any(
            column in diffs[table].changed or diffs[table].unlisted
            for table, column in named
            if table in diffs
        )


def _has_new_type(old: Column, new: Column) -> bool:
    is_other = new.type not in ("unknown", old.type) or new.declared not in (None, old.declared)
    return is_other or new.fields not in ((), old.fields)
