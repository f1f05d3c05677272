"""Finds the sums, counts and averages downstream that would count a repeated row twice."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.rows.versions import StudiedScript
from callisto_dagster.impact.units.unit import TableState
from callisto_dagster.model.traversal import reachable

# Each of these tables is bound again.
MAX_TABLES_DOWNSTREAM = 25
_TOTAL = re.compile(r"(?i)\b(sum|avg|count|count_?if)\s*\((?!\s*distinct\b)")


def totals_below(table: str, propagation: Propagation, only_joined: bool) -> Iterator[tuple[str, str]]:
    """Each as a table and a column, nearest first.

    `only_joined` is for a table whose own amounts still add up. Then only a reader that joins it on a key
    which it has lost counts a row twice.
    """
    pairs = propagation.pairs

    def readers(name: str) -> Sequence[str]:
        passes_rows_on = name == table or (pairs[name].diff.rows and not pairs[name].head.relation.keys)
        below = propagation.children.get(name, ()) if passes_rows_on else ()
        return [one for one in below if one not in propagation.failed and name in pairs[one].reads]

    first = readers(table)
    if only_joined:
        first = [one for one in first[:MAX_TABLES_DOWNSTREAM] if _joins_on_lost_key(pairs[one], table)]
    changed = (
        pairs[name] for name in reachable(first, readers) if name != table and pairs[name].diff.changed
    )
    for pair in islice(changed, MAX_TABLES_DOWNSTREAM):
        yield from ((pair.table, column) for column in _changed_totals(pair))


def _studied(table: str, state: TableState) -> StudiedScript | None:
    last = state.outputs[-1] if state.outputs else None
    return (
        StudiedScript(table, last.scripts[0]) if last and last.scripts and last.unit.kind != "test" else None
    )


def _joins_on_lost_key(reader: TablePair, table: str) -> bool:
    def repeating(state: TableState) -> int:
        script = _studied(reader.table, state)
        return sum(
            (table in join.right and join.repeats_left) or (table in join.left and join.repeats_right)
            for join in (script.joins if script else ())
        )

    return repeating(reader.head) > repeating(reader.base)


def _changed_totals(pair: TablePair) -> list[str]:
    if script := _studied(pair.table, pair.head):
        return [name for name in pair.diff.changed if script.is_total(name)]
    # The measures of a dashboard or a semantic model.
    fields = {name: one for output in pair.head.outputs for name, one in (output.fields or {}).items()}
    return [name for name in pair.diff.changed if name in fields and _TOTAL.search(fields[name].field.sql)]
