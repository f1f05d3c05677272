"""The units for a repository's scripts, migrations and seeds, and the base class that models share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace as changed
from functools import cached_property
from typing import cast

from msgspec.structs import replace

from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.impact.units.edges import UnitInput, follow_edges
from callisto_dagster.impact.units.scripts import Binding, ParsedSql
from callisto_dagster.impact.units.unit import (
    CREATING_KINDS,
    Fault,
    Output,
    TableLookup,
    Unit,
    guessed_dialect,
    unknown_after,
)
from callisto_dagster.model.code import ChosenDialect, Definition, Rendering, Skipped, Unreadable
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import Evidence
from callisto_dagster.model.objects import RENAMED_TO, is_run, object_kind, object_name
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.sandbox.script_context import SET_VARIABLE
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql import Relation, SqlProblem, declare
from callisto_dagster.sql.schema_objects import ObjectBody

_REWIRES = re.compile(r"add\s+after|modify\s+when|set\s+finalize", re.IGNORECASE)


class DefinedUnit(Unit):
    _guessed_reads: tuple[str, ...] = ()  # see `Rendering.guessed_reads`

    def __init__(self, definition: Definition, code_index: CodeIndex, names: Names, *, differs: bool) -> None:
        self.definition, self._code_index, self._names = definition, code_index, names
        self.id, self.name, self.file, self.differs = definition.id, definition.name, definition.file, differs
        self.owners = code_index.codebase.owners(definition)
        self._keys = {name: names.written(name, definition) for name in code_index.writes(definition)}
        self.writes = self._with_own_key(self._keys.values())
        self.wildcards = {}
        named = self._keys_read(code_index.reads(definition))
        self.reads = tuple(
            dict.fromkeys((*named, *(one for found in self.wildcards.values() for one in found)))
        )
        self.is_check = definition.kind == "test" and bool(
            definition.unique_id
            or definition.subject
            or (not definition.depends_on and definition.file.endswith(".sql"))
        )
        self.is_dialect_guessed = ChosenDialect(definition.dialect, definition.dialect_source).is_guessed

    def _own_key(self) -> str:
        """The key to report it under if it writes no table."""
        return self._names.key(_label(self.definition))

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


class ScriptUnit(DefinedUnit):
    """A SQL file, the SQL in a Python file, or a migration."""

    def __init__(self, definition: Definition, code_index: CodeIndex, names: Names, *, differs: bool) -> None:
        super().__init__(definition, code_index, names, differs=differs)
        self.sequence = definition.sequence
        self.is_applied = definition.kind == "migration" and not differs
        self.reruns = definition.kind != "migration"
        self._whole = code_index.scripts(definition)
        self._guessed_reads = self._rendering.guessed_reads
        self._statements = self._whole
        if any(found.bodies for found in self._whole):
            self._narrow_to([found.without_bodies for found in self._whole])

    @cached_property
    def deploys(self) -> bool:
        if type(self) is not ScriptUnit:
            return False
        defines = any(object_kind(table) not in (None, "call") for table in self.writes)
        return self.sequence is not None or defines or bool(self._later_views)

    def _narrow_to(self, statements: list[ParsedSql]) -> None:
        """Makes it the unit of a part of its file."""
        self._statements = statements
        tables = [found.tables for found in statements]
        self.reads = tuple(self._keys_read(name for one in tables for name in (*one.reads, *one.objects)))
        self.writes = tuple(dict.fromkeys(self._key_of(name) for one in tables for name in one.writes))

    @property
    def _rendering(self) -> Rendering:
        return self._code_index.rendering(self.definition)

    @cached_property
    def _bindings(self) -> list[Binding]:
        opaque = self._rendering.opaque
        return [Binding(self, found, self._key_of, self.writes[0], opaque) for found in self._statements]

    @cached_property
    def _is_partly_unreadable(self) -> bool:
        return not self._statements or any(found.schemaless.blind_spots for found in self._statements)

    def keep_writing(self, wrote: Sequence[str]) -> None:
        """Assumes that a partly unreadable script still writes the tables that it wrote at the base."""
        if wrote and self._is_partly_unreadable:
            parsed = any(found.tables.filled for found in self._statements)
            own = (table for table in self.writes if parsed or object_kind(table) == "call")
            self.writes = self._with_own_key((*wrote, *own))

    def may_read(self, table: str) -> bool:
        return not self.is_applied and (super().may_read(table) or self._is_partly_unreadable)

    def creates(self, table: str) -> bool:
        if object_kind(table) == "call":
            return False
        kinds = {kind for binding in self._bindings for kind in binding.kinds(table)}
        return not kinds or not kinds.isdisjoint(CREATING_KINDS)

    def alters(self, table: str) -> bool:
        return all(binding.kinds(table) <= {"alter", "rename", "swap"} for binding in self._bindings)

    def run(self, lookup: TableLookup) -> list[Output]:
        if not self._bindings:
            return [self._unbuilt(table, lookup, self._rendering) for table in self.writes]
        outputs = _of_every_variant([binding.outputs(lookup) for binding in self._bindings])
        why = next((output.unreadable for output in outputs if output.unreadable), None)
        if why is None:
            return outputs
        bound = [output for output in outputs if output.kinds]
        filled = [table for table in self.writes if object_kind(table) != "call"]
        missed = [table for table in filled if all(output.table != table for output in bound)]
        if any(output.unreadable for output in bound):  # A run need not say so again.
            missed = [table for table in missed if not is_run(table)]
        code = self._bindings[0].code or without_layout(" ".join(one.variant.sql for one in self._statements))
        faults = tuple(fault for output in outputs if not output.kinds for fault in output.syntax_faults)
        return bound + [self._unread(table, lookup, why, code, faults) for table in missed]

    def alterations(self, table: str) -> list[Relation]:
        """The result of its last write to the table, bound as if the table's columns were unknown."""
        writes = (write for found in self._statements for write in found.schemaless.writes)
        return [write.relation for write in writes if self._key_of(write.name) == table][-1:]

    @cached_property
    def rewired_tasks(self) -> list[str]:
        """The tasks to which it may give a predecessor or a condition."""
        tasks = [name for name in self.writes if object_kind(name) == "task" and not is_run(name)]
        return tasks if tasks and any(_REWIRES.search(one.variant.sql) for one in self._statements) else []

    def old_names(self, table: str) -> list[str]:
        """The tables that it renames to this one."""
        writes = (write for found in self._statements for write in found.schemaless.writes)
        renames = (one for one in writes if one.kind == "rename" and self._key_of(one.name) == table)
        return [self._key_of(one.other) for one in renames if one.other]

    def views(self) -> list["MigrationView"]:
        """Its views, streams and the like, which go on reading tables after it has run."""
        applied = (
            view.as_replay() for one in self._statements for view in one.views() if _outlives(view, one)
        )
        found = applied if self.is_applied else self._later_views
        return [MigrationView(self, place, statements) for place, statements in enumerate(found)]

    @cached_property
    def _later_views(self) -> list[ParsedSql]:
        """The views that see more than the script does, since tasks and other jobs fill their tables."""
        if len(self._statements) != 1 or self.definition.dialect != "snowflake":
            return []
        (script,) = self._statements
        if len(script.tables.writes) < 2 or script.schemaless.blind_spots:
            return []
        writes = script.schemaless.writes
        only_defines = any(object_kind(one.name) or (one.kind == "table" and not one.reads) for one in writes)
        if self.sequence is None and not only_defines:
            return []
        return [view for view in script.views() if _stands_alone(view, script)]

    def bodies(self) -> list["BodyUnit"]:
        found = (body for statements in self._whole for body in statements.bodies if body.tables.owners)
        return [BodyUnit(self, place, statements) for place, statements in enumerate(found)]


def _outlives(view: ParsedSql, script: ParsedSql) -> bool:
    """False for one that its own script drops again."""
    written = script.schemaless.relations
    return all(name in written and not written[name].gone for name in view.tables.writes)


def _stands_alone(view: ParsedSql, script: ParsedSql) -> bool:
    """Whether nothing else in its script writes it, and it reads no temporary table."""
    names, line = view.tables.writes, view.script.statements[-1].line
    if len(names) != 1 or object_kind(names[0]) not in (None, "search service", "function", "policy"):
        return False
    own = [write for write in script.schemaless.writes if write.name == names[0]]
    is_permanent = {*script.tables.reads, *script.tables.writes}.issuperset(view.tables.reads)
    is_one_statement = all(write.line == line for write in own) and len(own) == len(view.schemaless.writes)
    return is_permanent and is_one_statement and view.schemaless.writes[0].kind in CREATING_KINDS


def _of_every_variant(variants: list[list[Output]]) -> list[Output]:
    """Joins the outputs of a template's variants. A fault that only some of them have is inferred."""
    if len(variants) == 1:
        return variants[0]
    faults = ({fault.key for output in found for fault in output.faults} for found in variants)
    certain = set.intersection(*faults)
    doubt = "it fails only for some values of its parameters", SET_VARIABLE
    return [
        changed(
            output,
            faults=tuple(f if f.key in certain else f.doubted(*doubt) for f in output.faults),
        )
        for found in variants
        for output in found
    ]


class MigrationView(ScriptUnit):
    """A view or the like, bound again on its tables as all scripts and migrations leave them."""

    def __init__(self, migration: ScriptUnit, place: int, statements: ParsedSql) -> None:
        super().__init__(
            migration.definition, migration._code_index, migration._names, differs=migration.differs
        )
        # Its script runs too, and this takes the place of what that makes of the view.
        self.takes_over = not migration.is_applied
        self.id, self.is_applied = f"{migration.id}#{place:06}", False
        self._narrow_to([statements])


class BodyUnit(ScriptUnit):
    """What a task, a procedure or the like runs. That is after all migrations, and only while it exists."""

    def __init__(self, file: ScriptUnit, place: int, statements: ParsedSql) -> None:
        super().__init__(file.definition, file._code_index, file._names, differs=file.differs)
        self.sequence, self.is_applied, self.reruns = None, False, True
        self._narrow_to([statements])
        self._owner = self._key_of(statements.tables.owners[0])
        # Writers run in the order of their ids, which must not change when a new migration replaces this one.
        self.id = f"{self._owner} {file.id}#{place:06}"
        self.reads = (self._owner, *self.reads)
        self._label = self._names.key(object_name("run", self._names.name(self._owner)))
        self.writes = tuple(dict.fromkeys((*self.writes, self._label)))

    @cached_property
    def _bindings(self) -> list[Binding]:
        (statements,) = self._statements
        code = self._body.digest and digest(self._body.digest, repr(statements.tables))
        return [Binding(self, statements, self._key_of, self._label, self._rendering.opaque, code)]

    @property
    def _body(self) -> ObjectBody:
        return cast(ObjectBody, self._statements[0].script.statements[-1].action)

    @property
    def pieces(self) -> list[Skipped]:
        """What it holds that no fingerprint covers."""
        return self._statements[0].schemaless.skipped

    def creates(self, table: str) -> bool:
        return table != self._label and super().creates(table)

    def run(self, lookup: TableLookup) -> list[Output]:
        names = reachable(
            [self._owner], lambda name: filter(None, [lookup.relation(name).option(RENAMED_TO)])
        )
        definitions = [one for name in names for one in lookup.relation(name).definitions]
        is_current = any((one.origin, one.text) == (self.file, self._body.text) for one in definitions)
        return super().run(lookup) if is_current else []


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
