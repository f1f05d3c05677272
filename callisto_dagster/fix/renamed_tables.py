"""Pairs each table that a change takes away with the new one that takes its place, if there is just one."""

from collections.abc import Callable
from difflib import SequenceMatcher
from functools import partial

from callisto_dagster.fix.patch import exact_text
from callisto_dagster.impact import Analysis
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.propagate.writer_index import HEAD
from callisto_dagster.impact.units.script_units import ScriptUnit
from callisto_dagster.impact.units.unit import Output, TableState
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.part import WORD, grouped
from callisto_dagster.readers.reader import Change
from callisto_dagster.readers.sql_text import without_comments

# The share of its words that a moved and edited file must keep.
_LEAST_KEPT = 0.7
# Past this many pairs, files are not compared by their words.
_MOST_COMPARED = 2_500


def renamed_tables(change: Change, analysis: Analysis) -> tuple[dict[str, str], set[str]]:
    """Old key to new; and the old keys of those that are paired only because their files are much alike."""
    pairs = [pair for pair in analysis.propagation.pairs.values() if pair.edited and _is_table(pair)]
    # A script that goes on filling a table does not keep it in being.
    lost = [one for one in pairs if one.diff.gone or analysis.index.stored(HEAD, one.table).gone]
    new = [one for one in pairs if one.is_new and not one.head.relation.gone]
    found = {old.table: to for old in lost for to in _renamed_by_statement(old, analysis)}

    def pair_by(is_successor: Callable[[TablePair, TablePair], bool]) -> set[str]:
        olds = [one for one in lost if one.table not in found]
        news = [one for one in new if one.table not in found.values()]
        fitting = {old.table: [one.table for one in news if is_successor(old, one)] for old in olds}
        claims = grouped((to, old) for old, tables in fitting.items() for to in tables)
        matched = {by[0]: to for to, by in claims.items() if len(by) == len(fitting[by[0]]) == 1}
        found.update(matched)
        return set(matched)

    for test in (partial(_is_moved, change), _has_same_data, _is_declared_alike):
        pair_by(test)
    few = (len(lost) - len(found)) * (len(new) - len(found)) <= _MOST_COMPARED
    return found, pair_by(partial(_is_moved_and_edited, change, found)) if few else set()


def is_test(pair: TablePair) -> bool:
    return any(output.unit.kind == "test" for output in pair.outputs)


def _is_table(pair: TablePair) -> bool:
    return not (object_kind(pair.table) or is_test(pair) or any(one.unit.tool for one in pair.outputs))


def _creators(state: TableState) -> list[Output]:
    return [output for output in state.outputs if output.unit.differs and output.unit.creates(output.table)]


def _renamed_by_statement(old: TablePair, analysis: Analysis) -> list[str]:
    """The new name that RENAME TO gives it, unless that table goes as well."""
    pairs = analysis.propagation.pairs
    units = [output.unit for output in old.head.outputs if isinstance(output.unit, ScriptUnit)]
    tables = (table for unit in units for table in unit.writes if old.table in unit.old_names(table))
    return [table for table in tables if table in pairs and not pairs[table].head.relation.gone]


def _files(old: TablePair, new: TablePair) -> tuple[str, str]:
    before, after = (
        [output.unit.file or "" for output in _creators(state)] for state in (old.base, new.head)
    )
    return (before[0], after[0]) if len(before) == len(after) == 1 else ("", "")


def _is_moved(change: Change, old: TablePair, new: TablePair) -> bool:
    """Whether the very same file, which names its table, has another name."""
    before, after = _files(old, new)
    return before != after and change.base.tree.files.get(before) == change.head.tree.files.get(after, "")


def _has_same_data(old: TablePair, new: TablePair) -> bool:
    before, after = old.base.relation, new.head.relation
    return before.rows == after.rows and {c.value for c in before.columns} <= {c.value for c in after.columns}


def _is_declared_alike(old: TablePair, new: TablePair) -> bool:
    """For a CREATE with no query, whose fingerprints hold the table's own name."""
    outputs = (*_creators(old.base), *_creators(new.head))
    if any(output.reads or output.unit.sequence is not None for output in outputs):
        return False
    shapes = [[(c.name, c.declared) for c in side.relation.columns] for side in (old.base, new.head)]
    return shapes[0] == shapes[1] and any(declared for _, declared in shapes[0])


def _is_moved_and_edited(change: Change, renamed: dict[str, str], old: TablePair, new: TablePair) -> bool:
    """It must read the tables that it did, and keep most of its words and of its columns."""
    before, after = _files(old, new)
    reads = [{table for one in _creators(state) for table in one.reads} for state in (old.base, new.head)]
    if not (before and reads[0]) or any(
        renamed.get(one, one) not in reads[1] and one not in reads[1] for one in reads[0]
    ):
        return False
    names = [{column.name for column in side.relation.columns} for side in (old.base, new.head)]
    if len(names[0] & names[1]) * 2 < len(names[0]) and not new.faults:
        return False
    own = {last_part(old.table), last_part(new.table)}
    texts = (
        without_comments(exact_text(side.tree, file))
        for side, file in ((change.base, before), (change.head, after))
    )
    earlier, later = ([word for word in WORD.findall(text.lower()) if word not in own] for text in texts)
    return SequenceMatcher(None, earlier, later).quick_ratio() >= _LEAST_KEPT
