"""Finds errors that the binder cannot see in a table with unknown columns, but that the base proves.

An unqualified name that bound at the base belonged to exactly one table. If that table loses the column, an
open table beside it cannot supply it. If it was the open table's, a second owner makes it ambiguous.
"""

from collections.abc import Callable

from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.units.unit import Fault, TableLookup
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.part import grouped
from callisto_dagster.sql import Bound, Reference, Relation, SqlProblem


def hidden_name_errors(
    inputs: dict[str, Relation],
    lookup: TableLookup,
    bind: Callable[[dict[str, Relation]], Bound],
    *,
    edited: bool,
) -> list[SqlProblem]:
    """Errors for the column names that resolve to another table at the head, one of the two being open."""
    if len(inputs) < 2 or not any(relation.open for relation in inputs.values()):
        return []
    diffs = {table: lookup.diff(table) for table in inputs}
    if not any(diff.removed or (diff.added and not edited) for diff in diffs.values()):
        return []

    def is_unlisted(reference: Reference) -> bool:
        relation = inputs.get(reference.table)
        return relation is not None and relation.open and reference.column not in by_name(relation)

    now = _by_place(bind(inputs))
    problems = []
    for place, olds in _by_place(bind({table: lookup.at_base(table) for table in inputs})).items():
        news, name = now.get(place, []), place[2]
        if not news or not set(olds).isdisjoint(news):
            continue
        lost = tuple(old.table for old in olds if old.table in diffs and name in diffs[old.table].removed)
        gained = tuple(new.table for new in news if new.table in diffs and name in diffs[new.table].added)
        if lost and all(map(is_unlisted, news)):
            problems.append(SqlProblem(*place[:2], "unknown_column", name, f"unknown column `{name}`", lost))
        elif gained and not edited and not lost and all(map(is_unlisted, olds)):
            problems.append(
                SqlProblem(*place[:2], "ambiguous_column", name, f"{code(name)} is ambiguous", gained)
            )
    return problems


def if_documented(fault: Fault, target: str, lookup: TableLookup) -> Fault:
    """Makes an ambiguity inferred if it rests on a source's YAML, which may list columns that are gone."""
    if fault.kind not in ("ambiguous_column", "duplicate_column"):
        return fault
    base_state = lookup.base_state(target)
    before = base_state.relation if base_state else Relation(target)
    sources = (*before.row_sources, *(source for column in before.columns for source in column.sources))
    proved = {source.table for source in sources if source.column == fault.name and not source.guessed}
    unproved = [t for t in fault.tables if t not in proved and lookup.is_only_documented(t, fault.name)]
    holders = [table for table in fault.tables if fault.name in by_name(lookup.relation(table))]
    if not unproved or len(holders) - len(unproved) > 1:
        return fault
    return fault.doubted(
        f"{code(fault.name)} is ambiguous if its sources have the columns that their YAML lists",
        "Qualify the name, correct the YAML, or ingest the warehouse's metadata.",
    )


def _by_place(bound: Bound) -> dict[tuple[int, int, str], list[Reference]]:
    return grouped(((one.line, one.position, one.column), one) for one in bound.references)
