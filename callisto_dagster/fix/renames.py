"""Finds the tables and columns to which a change gives another name, and nothing else."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from callisto_dagster.fix.patch import exact_text
from callisto_dagster.fix.renamed_tables import is_test, renamed_tables
from callisto_dagster.fix.text import NewName, bare, blank_comments, word_pattern
from callisto_dagster.impact import Analysis
from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.units.definitions import DefinedUnit, SeedUnit
from callisto_dagster.impact.units.script_units import ScriptUnit
from callisto_dagster.impact.units.unit import TableState
from callisto_dagster.model.code import Definition
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.reader import Change
from callisto_dagster.sql import Column, Relation

# A column's name, followed by those of the fields that lead into it if it is a struct.
Path = tuple[str, ...]
# The renames in one table, by the old path of each.
ColumnRenames = Mapping[Path, NewName]


@dataclass
class Renames:
    """Tables are given by their keys."""

    tables: dict[str, str] = field(default_factory=dict)
    # Those among them whose file is both moved and edited, so that their data may differ.
    edited_tables: set[str] = field(default_factory=set)
    # By the table's key at the head.
    columns: dict[str, ColumnRenames] = field(default_factory=dict)
    # The tables whose CREATE has a new name where an old one stood, which may be meant as a new column.
    declared: set[str] = field(default_factory=set)
    # The fields of Looker's views, which other LookML names and no SQL does.
    looker_fields: dict[str, ColumnRenames] = field(default_factory=dict)
    # What `ref` or `source` names, as each was and as it is.
    definitions: list[tuple[Definition, Definition]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.tables or self.columns or self.looker_fields or self.definitions)


def find_renames(change: Change, analysis: Analysis) -> Renames:
    pairs = analysis.propagation.pairs
    # Files that were written under an Avro schema keep their names, whatever the schema says later.
    edited = [pair for pair in pairs.values() if pair.edited and not is_test(pair) and _is_in_code(pair)]
    found = Renames(*renamed_tables(change, analysis))
    compared = [
        (pair, pair)
        for pair in edited
        if pair.differs and not (pair.is_new or pair.diff.gone or pair.table in found.tables)
    ]
    for before, after in compared + [(pairs[old], pairs[new]) for old, new in found.tables.items()]:
        names = _renamed_columns(before.base.relation, after, change, analysis)
        tools = {output.unit.tool for output in after.head.outputs}
        if names and tools <= {"", "looker"}:
            if any(len(path) == 1 for path in names) and _is_declared(after) and not object_kind(after.table):
                found.declared.add(after.table)
            texts = edited_text(change.base.tree, before.base), edited_text(change.head.tree, after.head)
            (found.looker_fields if "looker" in tools else found.columns)[after.table] = {
                path: NewName(path[-1], new, as_written(path[-1], texts[0]), as_written(new, texts[1]))
                for path, new in names.items()
            }
    found.definitions = [*_renamed_models(edited, found.tables, pairs), *_renamed_sources(change)]
    return found


def _is_in_code(pair: TablePair) -> bool:
    return any(isinstance(output.unit, DefinedUnit) and output.unit.differs for output in pair.outputs)


def _renamed_columns(
    before: Relation, pair: TablePair, change: Change, analysis: Analysis
) -> dict[Path, str]:
    after = pair.head.relation
    names = _by_value(before, after)
    if _is_declared(pair) or _is_same_seed(pair, change):
        names |= _by_position(before, after)
    names |= _by_statement(before, pair)
    has_unexplained = any(name not in names for name in pair.diff.removed) and pair.diff.added
    if has_unexplained and (alone := _with_only_its_own_edit(pair, analysis)):
        names = {old: new for old, new in _by_value(before, alone).items() if new in by_name(after)} | names
    if object_kind(pair.table):
        names = _of_routine(names)
    found: dict[Path, str] = {(old,): new for old, new in names.items()}
    for name, old in by_name(before).items():
        if old.members and (new := by_name(after).get(name)):
            found |= {(name, *path): to for path, to in _renamed_fields(old, new)}
    return found


def _of_routine(names: dict[str, str]) -> dict[str, str]:
    """A table function's columns stand behind the signature of their overload, as in `(double) region`."""
    parts = ((old.rpartition(") "), new.rpartition(") ")) for old, new in names.items())
    return {old[2]: new[2] for old, new in parts if old[0] and old[0] == new[0]}


def _with_only_its_own_edit(pair: TablePair, analysis: Analysis) -> Relation | None:
    """The head's SQL on the base's tables, in which changes upstream do not hide a rename."""
    if len(pair.head.outputs) != 1:
        return None
    tried = analysis.propagation.base.try_out(pair.head.outputs[0].unit)
    return next((one.relation for one in tried if one.table == pair.table and not one.faults), None)


def _by_value(before: Relation, after: Relation) -> dict[str, str]:
    """Old name to new, for each column whose values stand under another name."""
    olds, news = by_name(before), by_name(after)
    unlisted = (before.column(name) for name in sorted(after.lacks - before.lacks - olds.keys()))
    olds |= {column.name: column for column in unlisted if column}
    moved = [old for name, old in olds.items() if name not in news or news[name].value != old.value]
    takers = grouped(
        (new.value, name) for name, new in news.items() if name not in olds or olds[name].value != new.value
    )
    found = {old.name: takers[old.value].pop(0) for old in moved if takers.get(old.value)}
    # A name that stays must have passed to another renamed column. If it only gets new values, as when two
    # expressions change places, then its readers are meant to get them.
    old_places, new_places = ({name: at for at, name in enumerate(side)} for side in (olds, news))
    while doubtful := [
        old
        for old, new in found.items()
        if (old in news and (old not in found.values() or old_places[old] == new_places[old]))
        or (new in olds and new not in found)
    ]:
        found = {old: new for old, new in found.items() if old not in doubtful}
    return found


def _by_statement(before: Relation, pair: TablePair) -> dict[str, str]:
    """What the change's own RENAME COLUMN statements come to, whatever else they do to the values."""
    at_base = {output.unit.id for output in pair.base.outputs}
    units = dict.fromkeys(
        one.unit for one in pair.head.outputs if one.unit.differs and one.unit.id not in at_base
    )
    first_names: dict[str, str] = {}
    for unit in units:
        for old, new in unit.renamed_columns(pair.table) if isinstance(unit, ScriptUnit) else ():
            first_names[new] = first_names.pop(old, old)
    after = pair.head.relation
    found = {
        old: new
        for new, old in first_names.items()
        if old != new and before.column(old) and after.column(new)
    }
    # A new column may take the old name, and its readers are then meant to get that one.
    return {old: new for old, new in found.items() if old not in by_name(after) or old in found.values()}


def _by_position(before: Relation, after: Relation) -> dict[str, str]:
    """Old name to new, where a new name has the position and the type of one that goes."""
    olds, news = by_name(before), by_name(after)
    found = {}
    for old, new in zip(before.columns, after.columns, strict=False):
        if old.name in news or new.name in olds:
            if old.name != new.name:
                break
        elif old.declared == new.declared or not (old.declared and new.declared):
            found[old.name] = new.name
    return found


def _is_declared(pair: TablePair) -> bool:
    """Whether a script creates it from a list of columns, whose fingerprints hold their names."""
    units = (
        output.unit for output in pair.head.outputs if output.unit.differs and output.unit.sequence is None
    )
    return any(isinstance(unit, ScriptUnit) and unit.declares(pair.table) for unit in units)


def _is_same_seed(pair: TablePair, change: Change) -> bool:
    """Whether it is a seed that still has its first row. The order of names goes into its fingerprints."""
    for seed in (output.unit for output in pair.head.outputs if isinstance(output.unit, SeedUnit)):
        before, after = (exact_text(side.tree, seed.definition.file) for side in (change.base, change.head))
        return bool(before) and set(before.splitlines()[1:2]) <= set(after.splitlines())
    return False


def _renamed_fields(old: Column, new: Column) -> Iterator[tuple[Path, str]]:
    before, after = (dict(column.members.values if column.members else ()) for column in (old, new))
    takers = grouped(((path[:-1], value), path[-1]) for path, value in after.items() if path not in before)
    for path, value in before.items():
        if path not in after and takers.get((path[:-1], value)):
            yield path, takers[path[:-1], value].pop(0)


def edited_text(tree: Tree, state: TableState) -> str:
    """The code of the edited files that write the table."""
    files = {output.unit.file for output in state.outputs if output.unit.file and output.unit.differs}
    return "\n".join(blank_comments(exact_text(tree, file)) for file in sorted(files))


def as_written(name: str, text: str) -> str:
    """The name in the letter case of its alias, else of its last mention."""
    pattern = word_pattern(bare(name))
    aliases: list[str] = re.findall(rf"(?i:\bas)\s+[\"`]?({pattern})", text)
    mentions: list[str] = aliases or re.findall(pattern, text)
    if not mentions or name != bare(name).lower():
        return bare(name)
    # A query in capitals says nothing about the case of a column that it only selects.
    is_shouted = not aliases and mentions[-1].isupper() and "SELECT" in text
    return bare(name) if is_shouted else mentions[-1]


def _renamed_models(
    edited: list[TablePair], tables: Mapping[str, str], pairs: Mapping[str, TablePair]
) -> Iterator[tuple[Definition, Definition]]:
    """A model may get another name and keep its table, by an alias."""
    states = [(pairs[old].base, pairs[new].head) for old, new in tables.items()]
    for before, after in states + [(pair.base, pair.head) for pair in edited]:
        old, new = _model_of(before), _model_of(after)
        if old and new and old.name != new.name:
            yield old, new


def _model_of(state: TableState) -> Definition | None:
    found = (output.unit.definition for output in state.outputs if isinstance(output.unit, DefinedUnit))
    return next((one for one in found if one.kind in ("model", "seed")), None)


def _renamed_sources(change: Change) -> Iterator[tuple[Definition, Definition]]:
    """A source that goes and one that comes, for the same table or on the same line."""
    sources = [one for one in change.edited if one.kind == "source"]
    lost = [one for one in sources if one.id not in change.head.definitions]
    new = [one for one in sources if one.id not in change.base.definitions]
    for old in lost:
        found = [one for one in new if one.target == old.target] or [
            one for one in new if (one.file, one.line, one.columns) == (old.file, old.line, old.columns)
        ]
        if len(found) == 1:
            yield old, found[0]


def with_old_names(relation: Relation, renames: ColumnRenames) -> Relation:
    """The table as the head has it, but for the renames."""
    olds = {name.new: name.old for path, name in renames.items() if len(path) == 1}
    fields = {(*path[:-1], name.new): name.old for path, name in renames.items() if len(path) > 1}

    def restored(column: Column) -> Column:
        def old_path(path: Path) -> Path:
            return tuple(fields.get((column.name, *path[: at + 1]), part) for at, part in enumerate(path))

        if fields and column.members:
            values = tuple((old_path(path), value) for path, value in column.members.values)
            column = replace(column, members=replace(column.members, values=values))
        return replace(
            column, name=olds.get(column.name, column.name), fields=tuple(map(old_path, column.fields))
        )

    def named(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(olds.get(name, name) for name in names)

    rules = relation.constraints
    not_null, no_default = sorted(named(rules.not_null)), sorted(named(rules.no_default))
    return replace(
        relation,
        columns=tuple(map(restored, relation.columns)),
        keys=tuple(map(named, relation.keys)),
        constraints=replace(rules, not_null=tuple(not_null), no_default=tuple(no_default)),
    )
