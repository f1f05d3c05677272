"""The base class of the units that a repository defines, and the unit of a seed."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.impact.units.edges import UnitInput, follow_edges
from callisto_dagster.impact.units.unit import (
    Fault,
    Output,
    TableLookup,
    Unit,
    guessed_dialect,
    unknown_after,
)
from callisto_dagster.model.code import ChosenDialect, Definition, Rendering, Unreadable
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import Evidence
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql import SqlProblem, declare


class DefinedUnit(Unit):
    _guessed_reads: tuple[str, ...] = ()  # see `Rendering.guessed_reads`

    def __init__(self, definition: Definition, code_index: CodeIndex, names: Names, *, differs: bool) -> None:
        self.definition, self._code_index, self._names = definition, code_index, names
        self.id, self.name, self.file, self.differs = definition.id, definition.name, definition.file, differs
        self.owners = code_index.codebase.owners(definition)
        self._keys = {name: names.written(name, definition) for name in code_index.writes(definition)}
        self.writes = self._with_own_key(self._keys.values())
        self.wildcards, self.bound_per_call = {}, code_index.calls
        self.is_check = definition.kind == "test" and bool(
            definition.unique_id
            or definition.subject
            or (not definition.depends_on and definition.file.endswith(".sql"))
        )
        self.is_dialect_guessed = ChosenDialect(definition.dialect, definition.dialect_source).is_guessed

    @cached_property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        """Found late, since a model's stub needs none of the definitions of the tables that it reads."""
        return self._tables_read()

    def _tables_read(self) -> tuple[str, ...]:
        named = self._keys_read(self._code_index.reads(self.definition))
        return tuple(dict.fromkeys((*named, *(one for found in self.wildcards.values() for one in found))))

    def _own_key(self) -> str:
        """The key to report it under if it writes no table."""
        label = _label(self.definition)
        return self._names.key(label) if label == self.definition.name else self._names.label(label)

    def creates(self, table: str) -> bool:
        return True

    @property
    def _parents(self) -> dict[str, Evidence]:
        return dict.fromkeys(self.reads, "parsed")

    def _with_own_key(self, writes: Iterable[str]) -> tuple[str, ...]:
        """Its own faults need a table to stand under, even if it only calls procedures."""
        keys = tuple(dict.fromkeys(writes))
        is_bare = all(object_kind(key) == "call" for key in keys)
        return (self._own_key(), *keys) if is_bare else keys

    def is_real(self, fault: Fault) -> bool:
        # A template's parameter with no value is rendered as a bind marker, which nothing declares.
        return (
            not fault.name.startswith(":")
            or fault.name in self._code_index.codebase.text(self.definition).lower()
        )

    def _keys_read(self, names: Iterable[str]) -> list[str]:
        """Leaves out the objects that nobody is known to define, such as the engine's own functions."""
        keys = map(self._key_of, names)
        return [key for key in keys if not object_kind(key) or self._names.is_defined(key)]

    def key_of(self, name: str) -> str:
        """The key of a table that its SQL names."""
        return self._key_of(name)

    def _key_of(self, name: str) -> str:
        if name not in self._keys:
            self._keys[name] = self._names.read(name, self.definition)
            if matching := self._code_index.matching(name):
                keys = (self._names.read(found, self.definition) for found in matching)
                self.wildcards[self._keys[name]] = [key for key in keys if key not in self.writes]
        return self._keys[name]

    def evidence_of(self, table: str) -> Evidence:
        is_guessed = table in self._names.guessed or last_part(table) in self._guessed_reads
        return "inferred" if is_guessed and table not in self.writes else "parsed"

    def doubt_about(self, error: SqlProblem) -> tuple[str, str] | None:
        if guessed := [
            table for table in error.tables if table in self._names.guessed and table not in self.writes
        ]:
            if guessed[0] in self._names.namesakes:
                return (
                    f"it fails only if `{self._names.name(guessed[0])}` is the table that a migration alters",
                    "Ingest the events of the job that copies the table, so that the two are known apart.",
                )
            return (
                f"it fails only if `{self._names.name(guessed[0])}` is built by the file of that name",
                "Name the table in that file's SQL or under `table_paths`, or ingest its job's events.",
            )
        if error.rests_on == "dialect" and self.definition.is_rewritten and self._is_alias(error.name):
            return (
                f"it fails only if its tool does not write out the alias `{error.name}`",
                "Render the model.",
            )
        if error.rests_on == "dialect" and self.is_dialect_guessed:
            return guessed_dialect(self.definition.dialect)
        return None

    def _is_alias(self, name: str) -> bool:
        text = without_layout(self._code_index.codebase.text(self.definition)).lower()
        return bool(name) and f" as {name.lower()} " in f"{text} "

    def _unbuilt(self, table: str, lookup: TableLookup, rendering: Rendering) -> Output:
        """The output of a definition that is broken or unreadable, and so has no SQL to bind."""
        if rendering.broken is None:
            return self._unread(table, lookup, rendering.unreadable, rendering.logic)
        fault = Fault("broken", "", rendering.broken.reason, rendering.broken.line, self.reads)
        relation = base_state.relation if (base_state := lookup.base_state(table)) else lookup.relation(table)
        code = rendering.logic or self.definition.fingerprint
        return Output(self, table, relation, reads=self._parents, faults=(fault,), code=code)

    def _unread(
        self,
        table: str,
        lookup: TableLookup,
        why: Unreadable | None,
        code: str,
        faults: tuple[Fault, ...] = (),
    ) -> Output:
        """An unreadable definition's output. If it is edited all may differ; else its inputs' changes do."""
        output = follow_edges(
            self, table, [UnitInput(read, "declared") for read in self.reads if read != table], lookup
        )
        output.unreadable, output.code = why, code or self.definition.fingerprint
        base_state = lookup.base_state(table) if self.differs else None
        if faults:  # SQL with a syntax error builds nothing
            output.faults, output.relation = faults, base_state.relation if base_state else output.relation
        elif base_state and all(earlier.code != output.code for earlier in base_state.outputs):
            output.relation = unknown_after(base_state.relation, output.code)
        return output


def _label(definition: Definition) -> str:
    """The name to report for a definition with no table. A generic test is named as dbt names it."""
    if definition.kind != "test" or definition.file.endswith((".sql", ".sqlx")):
        return definition.name
    name, table = definition.name.replace(".", "_"), last_part(definition.subject or "")
    return "_".join(filter(None, (name, table, definition.subject_column)))


class SeedUnit(DefinedUnit):
    """A table loaded from a file."""

    def run(self, lookup: TableLookup) -> list[Output]:
        (table,) = self.writes
        rendering = self._code_index.codebase.render(self.definition, lambda _: None)
        if rendering.unreadable or rendering.broken:
            return [self._unbuilt(table, lookup, rendering)]
        code = self.definition.fingerprint
        relation = declare(table, [(column.name, column.type) for column in self.definition.columns])
        values = rendering.seed_values
        columns = tuple(
            replace(one, value=digest(table, one.declared or "", values.get(one.name, code)))
            for one in relation.columns
        )
        skipped = tuple(replace(piece, table=table) for piece in rendering.skipped)
        filled = replace(relation, columns=columns)
        return [Output(self, table, filled, frozenset({"table"}), code=code, skipped=skipped)]
