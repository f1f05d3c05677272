"""Tells when a result could rest on the types that a stub lacks. The change is then followed without stubs.

An unedited reader has the same SQL on both sides, and a stub has the real names, so every name resolves as
it would without it. A type can then cause a difference in three ways: an input gains one, a join on a
unique key holds only if its columns' types agree, or a type decides which columns there are.
"""

from collections.abc import Mapping

from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.propagate.stubs import Stubs, has_unnamed_columns
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.sql import Column, Relation


def gains_a_type(pair: TablePair) -> bool:
    """Whether a reader, by name or by position, meets a type that it did not meet at the base."""
    base, head = pair.base.relation, pair.head.relation
    before = by_name(base)
    met = [
        (before.get(one.name) or (base.column(one.name) if base.open else None), one) for one in head.columns
    ]
    if len(base.columns) == len(head.columns):
        met += zip(base.columns, head.columns, strict=True)
    return any(old and _has_new_type(old, new) for old, new in met)


def is_in_doubt(pair: TablePair, pairs: Mapping[str, TablePair], stubs: Stubs) -> bool:
    if pair.table in stubs.stubbed and (pair.differs or pair.faults):  # It names an input in plain SQL.
        return True
    if pair.table not in stubs.approximate or any(one.unit.kind == "test" for one in pair.head.outputs):
        return False
    base, head = pair.base.relation, pair.head.relation
    if has_unnamed_columns(base) or has_unnamed_columns(head):
        return True
    if not pair.faults and not _copied_from(head, stubs) <= _copied_from(base, stubs):
        return True  # The tags of a stub's columns are not known.
    return not pair.diff.rows and _may_have_other_rows(pair, pairs)


def _has_new_type(old: Column, new: Column) -> bool:
    is_other = new.type not in ("unknown", old.type) or new.declared not in (None, old.declared)
    return is_other or new.fields not in ((), old.fields)


def _copied_from(relation: Relation, stubs: Stubs) -> set[tuple[str, str]]:
    sources = (source for column in relation.columns for source in column.sources)
    return {(one.table, one.column) for one in sources if one.table in stubs.stubbed}


def _may_have_other_rows(pair: TablePair, pairs: Mapping[str, TablePair]) -> bool:
    """Whether only a unique key keeps a difference in an input from its rows."""
    diffs = {table: pairs[table].diff for table in pair.reads if table in pairs}
    links = (link for output in pair.head.outputs for link in output.links.get(None, ()))
    deciding = (one for one in (*pair.head.relation.row_sources, *links) if one.table in diffs)
    return any(diff.rows for diff in diffs.values()) or any(
        one.column in diffs[one.table].changed or diffs[one.table].unlisted for one in deciding
    )
