"""Tells when a result could rest on what a stub lacks. The change is then followed without stubs.

A reader that gets stubs has the same SQL on both sides, and a stub has the real names. What it lacks can
still matter if an input gains a type, if a name comes to mean another column, if a type decides which
columns there are, or if a unique key decides whether a join changes the rows.
"""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.relation_diff import RelationDiff, by_name, compare
from callisto_dagster.impact.propagate.stubs import Stubs, has_unnamed_columns
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.sql import Column, Relation, Source

_OUTER_JOIN = re.compile(r"(?i)\b(?:left|right)\b(?!\s*\()")


class StubDoubts:
    def __init__(self, propagation: Propagation, stubs: Stubs, moved: Mapping[str, str]) -> None:
        """`moved` gives the table that a model had at the base, by the one that it has at the head."""
        self._propagation, self._stubs, self._moved = propagation, stubs, moved

    def about(self, pair: TablePair) -> bool:
        stubs = self._stubs
        if stubs.has_told_a_template or (stubs.stubbed and self.passes_on_a_type(pair)):
            return True
        if pair.table in stubs.stubbed and pair.table in self._propagation.children:
            return True  # It differs or fails after all, through a table that it names in plain SQL.
        if pair.table not in stubs.approximate or pair.diff.gone:
            return False
        if not pair.faults and (self._reads_other_columns(pair) or self._may_meet_a_namesake(pair)):
            return True
        if any(one.unit.kind == "test" for one in pair.outputs):
            return False
        if any(one.kinds and has_unnamed_columns(one.relation) for one in pair.outputs):
            return True
        return not pair.is_new and self._may_rest_on_a_key(pair)

    def passes_on_a_type(self, pair: TablePair) -> bool:
        """Whether a reader, by name or by position, may meet a type that it did not meet at the base."""
        if all(one in self._stubs.evaluated for one in self._propagation.children.get(pair.table, ())):
            return False
        base, head = self._before(pair), pair.head.relation
        if head.definitions and pair.differs:
            return True  # A function's parameters and body are bound where it is called.
        before, unlisted = by_name(base), replace(base, columns=())
        met = [(before.get(one.name) or unlisted.column(one.name), one) for one in head.columns]
        if len(base.columns) == len(head.columns):
            met += zip(base.columns, head.columns, strict=True)
        return any(old and _has_new_type(old, new) for old, new in met)

    def _before(self, pair: TablePair) -> Relation:
        """What the table's readers read at the base."""
        return self._propagation.base.state(self._moved.get(pair.table, pair.table)).relation

    def _input_diffs(self, pair: TablePair) -> dict[str, RelationDiff]:
        inputs = filter(None, map(self._propagation.pairs.get, pair.reads))
        return {one.table: compare(self._before(one), one.head.relation) for one in inputs}

    def _lacks_types(self, table: str) -> bool:
        return table in self._stubs.stubbed or table in self._stubs.approximate

    def _reads_other_columns(self, pair: TablePair) -> bool:
        """Whether its rows or a column come from other columns than before, with other types and tags."""

        def named(sources: Iterable[Source]) -> set[tuple[str, str]]:
            return {(self._moved.get(one.table, one.table), one.column) for one in sources}

        base, head = pair.base.relation, pair.head.relation
        if base is head:
            return False
        before = by_name(base)
        kept = [(before[one.name].sources, one.sources) for one in head.columns if one.name in before]
        if any(named(old) != named(new) for old, new in [(base.row_sources, head.row_sources), *kept]):
            return True
        added = named(source for one in head.columns if one.name not in before for source in one.sources)
        gained = added - named(source for one in base.columns for source in one.sources)
        return any(table in self._stubs.stubbed for table, _ in gained)

    def _may_meet_a_namesake(self, pair: TablePair) -> bool:
        """Whether an input's new column has a type that a union by name may pair with one that is lacking."""
        for table, diff in self._input_diffs(pair).items():
            columns = self._propagation.pairs[table].head.relation.columns
            typed = {one.name for one in columns if one.name in diff.added and one.type != "unknown"}
            scripts = (script for output in pair.head.outputs for script in output.scripts if typed)
            others = (found for script in scripts for found in script.inputs.items() if found[0] != table)
            if any(self._lacks_types(key) and typed & by_name(other).keys() for key, other in others):
                return True
        return False

    def _may_rest_on_a_key(self, pair: TablePair) -> bool:
        """Whether a unique key may decide if a difference in an input reaches its rows.

        A join on a key needs columns of one type, and a stub can lack a key that comes from equal columns.
        """
        diffs = self._input_diffs(pair)
        if any(diff.rows for diff in diffs.values()):
            return not pair.diff.rows

        def has_changed(table: str, column: str | None) -> bool:
            return table in diffs and (column in diffs[table].changed or diffs[table].unlisted)

        sources = pair.head.relation.row_sources
        if not pair.diff.rows:
            links = (link for output in pair.head.outputs for link in output.links.get(None, ()))
            is_linked = any(has_changed(one.table, one.column) for one in links)
            return is_linked or any(has_changed(one.table, one.column) for one in sources)
        joined = [one for one in sources if one.subtype == "JOIN"]
        return (
            any(has_changed(one.table, one.column) for one in joined)
            and any(self._lacks_types(one.table) and one.table not in diffs for one in joined)
            and any(_OUTER_JOIN.search(output.code) for output in pair.head.outputs)
        )


def _has_new_type(old: Column, new: Column) -> bool:
    is_other = new.type not in ("unknown", old.type) or new.declared not in (None, old.declared)
    return is_other or new.fields not in ((), old.fields)
