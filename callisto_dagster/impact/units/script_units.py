"""The units of a script or a migration: the file itself, and the views and bodies that outlive its run."""

import re
from collections.abc import Sequence
from dataclasses import replace as changed
from functools import cached_property
from typing import cast

from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.propagate.relation_diff import compare
from callisto_dagster.impact.units.binding import Binding
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.impact.units.unit import (
    CREATING_KINDS,
    Output,
    TableLookup,
)
from callisto_dagster.model.code import Definition, Rendering, Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import RENAMED_TO, is_run, object_kind, object_name, plain_name
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.messages import SET_VARIABLE
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql import Relation
from callisto_dagster.sql.objects.statement import ObjectBody

_REWIRES = re.compile(r"add\s+after|modify\s+when|set\s+finalize", re.IGNORECASE)


class ScriptUnit(DefinedUnit):
    """A SQL file, the SQL in a Python file, or a migration."""

    def __init__(self, definition: Definition, code_index: CodeIndex, names: Names, *, differs: bool) -> None:
        super().__init__(definition, code_index, names, differs=differs)
        self.reads, self.sequence = self._tables_read(), definition.sequence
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
        # One file may hold both the tables that a job reads and the views on what that job writes.
        may_enclose_jobs = len(self.writes) > 1 and not set(self.reads) <= set(self.writes)
        return self.sequence is not None or defines or may_enclose_jobs or bool(self._later_views)

    def _narrow_to(self, statements: list[ParsedSql]) -> None:
        """Makes it the unit of a part of its file."""
        self._statements = statements
        tables = [found.tables for found in statements]
        self.reads = tuple(self._keys_read(name for one in tables for name in (*one.reads, *one.objects)))
        self.writes = tuple(dict.fromkeys(self._key_of(name) for one in tables for name in one.writes))

    @property
    def last_line(self) -> int:
        """The line of its file on which its last statement starts."""
        found = self._statements[-1]
        return found.variant.file_line(found.script.statements[-1].line)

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

    def declares(self, table: str) -> bool:
        """Whether it creates the table, or table function, from a list of columns and not from a query."""
        writes = (write for found in self._statements for write in found.schemaless.writes)
        own = (write for write in writes if self._key_of(write.name) == table)
        return any(
            write.kind == "object"
            or (write.kind == "table" and not write.reads and all(c.declared for c in write.relation.columns))
            for write in own
        )

    def renamed_columns(self, table: str) -> list[tuple[str, str]]:
        """What its ALTER statements rename in the table, in order and with the old name first."""
        writes = (write for found in self._statements for write in found.schemaless.writes)
        return [pair for write in writes if self._key_of(write.name) == table for pair in write.renamed]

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
        return [
            BodyUnit(self, place, self._code_index.calls.resolved(body)) for place, body in enumerate(found)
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

    @cached_property
    def _words(self) -> set[str]:
        return set(WORD.findall(self._body.text.lower()))

    def may_read(self, table: str) -> bool:
        """What cannot be read of it may use the tables that it names, not all that its file does."""
        if table in self.reads or table in self.writes:
            return True
        names = (last_part(plain_name(name)) for name in self._names.spellings(table))
        return self._is_partly_unreadable and any(
            self._words.issuperset(WORD.findall(name.lower())) for name in names
        )

    def creates(self, table: str) -> bool:
        return table != self._label and super().creates(table)

    def run(self, lookup: TableLookup) -> list[Output]:
        names = reachable(
            [self._owner], lambda name: filter(None, [lookup.relation(name).option(RENAMED_TO)])
        )
        definitions = [one for name in names for one in lookup.relation(name).definitions]
        is_current = any((one.origin, one.text) == (self.file, self._body.text) for one in definitions)
        outputs = super().run(lookup) if is_current else []
        if object_kind(self._owner) != "procedure" or not any(map(_may_remove, outputs)):
            return outputs
        calls = self._names.key(object_name("call", plain_name(self._names.name(self._owner))))
        if lookup.relation(calls).columns:
            return outputs
        return [self._without_removal(one, lookup) if _may_remove(one) else one for one in outputs]

    def _without_removal(self, output: Output, lookup: TableLookup) -> Output:
        """A procedure that nothing is known to call, such as a teardown, removes no table and no column."""
        before, after = lookup.relation(output.table), output.relation
        if not (after.gone or compare(before, after).removed):
            return output
        piece = Skipped(
            what="the DROP or ALTER in a procedure with no known caller",
            digest=digest(
                self._owner, output.table, *[column.name for column in after.columns], *sorted(after.lacks)
            ),
            line=output.line,
        )
        at_base = lookup.base_state(self._owner)
        is_new = at_base is not None and not at_base.relation.definitions  # So nothing else calls it either.
        return changed(
            output, relation=before, kinds=frozenset({"alter"}), skipped=() if is_new else (piece,)
        )


def _may_remove(output: Output) -> bool:
    return bool(output.kinds) and (output.relation.gone or output.kinds == {"alter"})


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
