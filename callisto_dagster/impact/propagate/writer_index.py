"""Finds the repository's units that write a table, on either side of a change."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, reduce

from msgspec.structs import replace

from callisto_dagster.impact.propagate.catalog_reader import CatalogReader, holds_records
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.propagate.relation_diff import by_name, compare
from callisto_dagster.impact.units.branches import render_alike
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.impact.units.consumers import ConsumerUnit, is_same_consumer
from callisto_dagster.impact.units.definitions import DefinedUnit, SeedUnit
from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.script_units import BodyUnit, MigrationView, ScriptUnit
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.code import Definition
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.reader import Change
from callisto_dagster.sql import Relation, declare

BASE, HEAD = 0, 1
_NOT_RUN = ("fingerprint", "owners", "columns", "skipped", "line", "tags")
_CLASSES: dict[str, type[ScriptUnit | ModelUnit | SeedUnit | ConsumerUnit]] = {
    "script": ScriptUnit,
    "migration": ScriptUnit,
    "model": ModelUnit,
    "test": ModelUnit,
    "seed": SeedUnit,
    "consumer": ConsumerUnit,
}


class WriterIndex:
    """Builds units on demand, so a definition that the change does not reach is never parsed."""

    def __init__(
        self, change: Change, sides: Sequence[CodeIndex], names: Names, catalog: CatalogReader, merged: bool
    ) -> None:
        self.sides, self.names, self.catalog = sides, names, catalog
        self._change, self._merged = change, merged
        self._calls = sides[HEAD].calls
        self._differing = {id for id in change.differing if not (self._survives(id) or self._is_same(id))}
        self._units: dict[tuple[int, str], list[DefinedUnit]] = {}
        # Writers that a search by table name misses: tests, and scripts that became unreadable.
        self._ids_writing: dict[str, set[str]] = defaultdict(set)
        self.declared = cache(self._declared)
        # The tables whose columns are known only from a dbt source's YAML.
        self.documented: set[str] = set()
        self.edited: list[tuple[int, Unit]] = [
            (side, unit)
            for id in sorted(self._differing)
            for side in (BASE, HEAD)
            for unit in self._defined(side, id)
        ]

    def differing_definitions(self, side: int) -> list[Definition]:
        found = map(self.sides[side].codebase.definitions.get, sorted(self._differing))
        return [definition for definition in found if definition]

    def is_added(self, unit: Unit) -> bool:
        """Whether the change adds the unit."""
        id = unit.definition.id if isinstance(unit, DefinedUnit) else None
        return unit.differs and id not in self._change.base.definitions

    def writers(self, side: int, table: str) -> list[Unit]:
        spellings = self.names.spellings(table)
        ids = {found.id for name in spellings for one in self.sides for _, found in one.writers(name)}
        ids |= self._ids_writing.get(table, set())
        ids.update(id for name in spellings for id in self._calls.procedures(name))
        units: list[Unit] = [
            unit for id in sorted(ids) for unit in self._defined(side, id) if table in unit.writes
        ]
        if any(unit.is_applied for unit in units) and self._is_migrated(table, ids):
            return [unit for unit in units if not unit.is_applied]
        return units

    def readers(self, table: str) -> list[Unit]:
        """The head's units that may read the table."""
        naming = self._naming(table)
        found: list[Unit] = [unit for unit in naming if unit.may_read(table)]
        # ALTER TASK can make a task depend on what its own CREATE does not name.
        for task in (name for one in naming if isinstance(one, ScriptUnit) for name in one.rewired_tasks):
            found += [one for one in self._naming(task) if isinstance(one, BodyUnit) and task in one.reads]
        # A stream follows its table under a new name.
        for name in reachable(self._old_names(table), self._old_names):
            found += [
                one for one in self._naming(name) if isinstance(one, MigrationView) and name in one.reads
            ]
        return found

    def dependents(self, table: str) -> list[Unit]:
        """The head's models that declare that they may read the table, and the scripts that may read it."""
        spellings = self.names.spellings(table)
        words = set(map(last_part, spellings))
        found = (one for name in spellings for one in self.sides[HEAD].readers(name) if one.kind != "test")
        ids = (one.id for one in found if one.kind != "model" or words & set(map(last_part, one.depends_on)))
        return [unit for id in ids for unit in self._defined(HEAD, id) if unit.may_read(table)]

    def key_tests(self, table: str) -> list[Definition]:
        """The head's tests that find a key of the table unique."""
        tests = (one for name in self.names.spellings(table) for one in self.sides[HEAD].tests(name))
        units = (unit for one in tests if one.tested_key for unit in self._defined(HEAD, one.id))
        return [unit.definition for unit in units if unit.reads == (table,)]

    def _naming(self, table: str) -> list[DefinedUnit]:
        spellings = self.names.spellings(table)
        ids = dict.fromkeys(found.id for name in spellings for found in self.sides[HEAD].readers(name))
        ids |= dict.fromkeys(id for name in spellings for id in self._calls.procedures(name))
        return [unit for id in ids for unit in self._defined(HEAD, id)]

    def _old_names(self, table: str) -> list[str]:
        migrations = (one for one in self._naming(table) if isinstance(one, ScriptUnit) and one.is_applied)
        return [name for one in migrations if table in one.writes for name in one.old_names(table)]

    def _declared(self, table: str) -> Relation:
        """The table's schema from the catalog, or else from a dbt source's YAML."""
        known = self.names.known(table)
        row = self.names.row(known) if known else None
        if known and row and (columns := self.catalog.columns(known)):
            listed = [(c.column, c.type) for c in columns if holds_records(row) or not c.nested]
            return self._before_merge(table, declare(table, listed, closed=row.schema_closed))
        sources = self.sources(BASE, table) or self.sources(HEAD, table)
        self.documented.add(table)
        return declare(table, {c.name: c.type for source in sources for c in source.columns}, closed=False)

    def sources(self, side: int, table: str) -> list[Definition]:
        found = (source for name in self.names.spellings(table) for source in self.sides[side].sources(name))
        return [source for source in found if self.names.read(source.target or "", source) == table]

    def _survives(self, id: str) -> bool:
        """Whether a definition that the head lacks still applies: a migration, or one in a broken file."""
        change = self._change
        definition = change.base.definitions.get(id)
        if definition is None or id in change.head.definitions:
            return False
        unread = {found.file for found in change.head.problems if found in change.unreadable}
        hidden = definition.file in unread or (bool(unread) and definition.file not in change.files)
        return hidden or definition.kind == "migration"

    def _is_same(self, id: str) -> bool:
        """Whether an edit, such as to a model's tags, leaves its SQL the same in every branch.

        Noticing that here saves binding everything upstream of it.
        """
        before, after = (side.codebase.definitions.get(id) for side in self.sides)
        if before and after and before.consumer and after.consumer:
            return is_same_consumer(self.sides, before, after)
        if not (before and after and after.kind in ("model", "test")):
            return False
        if replace(before, **{name: getattr(after, name) for name in _NOT_RUN}) != after:
            return False
        asked: list[str] = []
        renderings = [
            side.codebase.render(one, asked.append)
            for side, one in zip(self.sides, (before, after), strict=True)
        ]
        # A branch may ask too, so that is checked again.
        return not asked and render_alike(*renderings) and not asked

    def _defined(self, side: int, id: str) -> list[DefinedUnit]:
        """The units of one definition. One that does not differ has the same units on both sides."""
        differs = id in self._differing
        if not differs:
            side = HEAD if self._change.head.definition(id) else BASE
        if (side, id) not in self._units:
            definition = self.sides[side].codebase.definition(id)
            self._units[side, id] = self._make(side, definition, differs) if definition else []
            for unit in self._units[side, id]:
                for table in unit.writes:
                    self._ids_writing[table].add(id)
        return self._units[side, id]

    def _make(self, side: int, definition: Definition, differs: bool) -> list[DefinedUnit]:
        if definition.kind not in _CLASSES or self.sides[side].is_idle(definition):
            return []
        unit = _CLASSES[definition.kind](definition, self.sides[side], self.names, differs=differs)
        if not isinstance(unit, ScriptUnit):
            return [unit]
        if differs and side == HEAD:
            unit.keep_writing([table for old in self._defined(BASE, definition.id) for table in old.writes])
        return [unit, *unit.views(), *unit.bodies()]

    def _is_migrated(self, table: str, ids: set[str]) -> bool:
        """Whether the catalog's schema already shows what the base's migrations did to the table."""
        rewritten = any(
            unit.sequence is not None for id in ids & self._differing for unit in self._defined(BASE, id)
        )
        return not rewritten and not self.declared(table).open

    def _before_merge(self, table: str, stored: Relation) -> Relation:
        """For a merged change, undoes its migrations in the catalog's schema, to recover the base."""
        new = (unit for _, unit in self.edited if self._merged and unit.sequence is not None)
        for unit in sorted(new, key=lambda unit: unit.sequence or 0, reverse=True):
            if isinstance(unit, ScriptUnit) and self.is_added(unit):
                stored = reduce(_before_migration, unit.alterations(table), stored)
        return stored


def _before_migration(stored: Relation, altered: Relation) -> Relation:
    """The stored table with a migration undone, if it shows all that the migration does to its columns.

    `altered` is what the migration makes of a table whose columns are not known.
    """
    diff = compare(declare(altered.name, [], closed=False), altered)
    present = by_name(stored).keys()
    if not (altered.open and present >= set(diff.added) and present.isdisjoint(diff.removed)):
        return stored
    kept = (column for column in stored.columns if column.name not in diff.added)
    restored = declare(stored.name, [(name, None) for name in diff.removed])
    return replace(stored, columns=(*kept, *restored.columns))
