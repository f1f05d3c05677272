"""The units that a repository defines: scripts, migrations, models, tests and seeds."""

from collections.abc import Sequence
from dataclasses import replace as changed
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.impact.edges import Input, carried
from callisto_dagster.impact.names import Names
from callisto_dagster.impact.outlines import Outlines, last_part
from callisto_dagster.impact.scripts import Binding, Statements
from callisto_dagster.impact.units import (
    CREATING_KINDS,
    Fault,
    Link,
    Output,
    Unit,
    View,
    blended,
    unknown_after,
)
from callisto_dagster.model.code import DeclaredColumn, Definition, Rendering, Unreadable, Variant
from callisto_dagster.model.names import Evidence
from callisto_dagster.repo.build_rules import contract_breaches
from callisto_dagster.sql import Relation, declare
from callisto_dagster.sql.fingerprint import digest


class Defined(Unit):
    def __init__(self, definition: Definition, outlines: Outlines, names: Names, *, differs: bool) -> None:
        self.definition, self._outlines, self._names = definition, outlines, names
        self.id, self.name, self.file, self.differs = definition.id, definition.name, definition.file, differs
        self.owners = outlines.codebase.owners(definition)
        self._keys = {name: names.written(name, definition) for name in outlines.writes(definition)}
        self.writes = tuple(dict.fromkeys(self._keys.values())) or (names.key(_label(definition)),)
        self.reads = tuple(dict.fromkeys(map(self._key_of, outlines.reads(definition))))

    def creates(self, table: str) -> bool:
        return True

    @property
    def _parents(self) -> dict[str, Evidence]:
        return dict.fromkeys(self.reads, "parsed")

    def _key_of(self, name: str) -> str:
        if name not in self._keys:
            self._keys[name] = self._names.read(name, self.definition)
        return self._keys[name]

    def _unbuilt(self, table: str, view: View, rendering: Rendering) -> Output:
        """The output of a definition that has no SQL to bind."""
        if rendering.broken is None:
            return self._unread(table, view, rendering.unreadable)
        fault = Fault("broken", "", rendering.broken.reason, rendering.broken.line, self.reads)
        relation = former.relation if (former := view.former(table)) else view.relation(table)
        return Output(
            self, table, relation, reads=self._parents, faults=(fault,), code=self.definition.fingerprint
        )

    def _unread(self, table: str, view: View, why: Unreadable | None, code: str = "") -> Output:
        """Anything may have changed if it was edited; otherwise it passes on what its inputs bring."""
        output = carried(self, table, [Input(read, "declared") for read in self.reads if read != table], view)
        output.blind, output.code = why, code or self.definition.fingerprint
        former = view.former(table) if self.differs else None
        if former and all(earlier.code != output.code for earlier in former.outputs):
            output.relation = unknown_after(former.relation, output.code)
        return output


def _label(definition: Definition) -> str:
    """The name of what builds no table. A generic test is named after what it tests, as dbt does it."""
    if definition.kind != "test" or definition.file.endswith(".sql"):
        return definition.name
    parts = (
        definition.name.replace(".", "_"),
        last_part(definition.subject or ""),
        definition.subject_column,
    )
    return "_".join(filter(None, parts))


class Script(Defined):
    """A SQL file, the SQL in a Python file, or a migration."""

    def __init__(self, definition: Definition, outlines: Outlines, names: Names, *, differs: bool) -> None:
        super().__init__(definition, outlines, names, differs=differs)
        self.sequence = definition.sequence
        self.settled = definition.kind == "migration" and not differs
        self.reruns = definition.kind != "migration"
        self._statements = outlines.scripts(definition)

    @cached_property
    def _rendering(self) -> Rendering:
        return self._outlines.codebase.render(self.definition, lambda _: None)

    @cached_property
    def _bindings(self) -> list[Binding]:
        opaque = self._rendering.opaque
        return [Binding(self, found, self._key_of, self.writes[0], opaque) for found in self._statements]

    @cached_property
    def _is_blind(self) -> bool:
        return not self._statements or any(found.outline.blind_spots for found in self._statements)

    def keep_writing(self, wrote: Sequence[str]) -> None:
        """If it cannot be read in full, we must assume that it still writes what it did at the base."""
        if wrote and self._is_blind:
            parsed = any(found.tables.writes for found in self._statements)
            self.writes = tuple(dict.fromkeys((*wrote, *(self.writes if parsed else ()))))

    def may_read(self, table: str) -> bool:
        return not self.settled and (super().may_read(table) or self._is_blind)

    def creates(self, table: str) -> bool:
        kinds = {kind for binding in self._bindings for kind in binding.kinds(table)}
        return not kinds or not kinds.isdisjoint(CREATING_KINDS)

    def alters(self, table: str) -> bool:
        return all(binding.kinds(table) <= {"alter", "rename", "swap"} for binding in self._bindings)

    def run(self, view: View) -> list[Output]:
        if not self._bindings:
            return [self._unbuilt(table, view, self._rendering) for table in self.writes]
        outputs = [output for binding in self._bindings for output in binding.outputs(view)]
        why = next((output.blind for output in outputs if output.blind), None)
        if why is None:
            return outputs
        bound = [output for output in outputs if output.kinds]
        missed = [table for table in self.writes if all(output.table != table for output in bound)]
        return bound + [self._unread(table, view, why) for table in missed]

    def alterations(self, table: str) -> list[Relation]:
        """What it makes of the table if nothing is known of it."""
        writes = (write for found in self._statements for write in found.outline.writes)
        return [write.relation for write in writes if self._key_of(write.name) == table][-1:]

    def live_views(self) -> list["LiveView"]:
        """The views of an applied migration. Unlike its other statements, they go on reading."""
        found = (view for statements in self._statements for view in statements.views())
        return [LiveView(self, place, statements) for place, statements in enumerate(found)]


class LiveView(Script):
    def __init__(self, migration: Script, place: int, statements: Statements) -> None:
        super().__init__(migration.definition, migration._outlines, migration._names, differs=False)
        self.id, self.settled = f"{migration.id}#{place:06}", False
        self._statements = [statements]
        self.reads = tuple(map(self._key_of, statements.tables.reads))
        self.writes = tuple(map(self._key_of, statements.tables.writes))


class Model(Defined):
    """A SELECT that a tool builds into a table, or runs as a test."""

    def __init__(self, definition: Definition, outlines: Outlines, names: Names, *, differs: bool) -> None:
        super().__init__(definition, outlines, names, differs=differs)
        built_as = definition.materialization
        self.kind = "test" if definition.kind == "test" else built_as if built_as in _OWN_KINDS else "table"
        self._bindings: dict[Variant, Binding] = {}
        self.from_manifest = False

    def may_read(self, table: str) -> bool:
        return True

    def run(self, view: View) -> list[Output]:
        (table,) = self.writes
        rendering = self._outlines.codebase.render(self.definition, lambda name: self._columns(name, view))
        if not rendering.variants:
            return [self._unbuilt(table, view, rendering)]
        self.from_manifest = rendering.from_manifest
        full, *others = rendering.variants
        built = [found for found in self._binding(full, rendering).outputs(view) if found.table == table]
        if not built or not built[0].kinds:
            return [self._unread(table, view, built[0].blind if built else self._builds_nothing, full.sql)]
        output = changed(built[0], reads={**self._parents, **built[0].reads})
        for variant in others:
            for further in self._binding(variant, rendering).outputs(view, own=built[0].relation):
                output = _with_variant(output, further, variant)
        return [self._as_configured(output)]

    @property
    def _builds_nothing(self) -> Unreadable:
        return Unreadable(self.definition.file, "it renders to no SELECT", "Review it yourself.")

    def _binding(self, variant: Variant, rendering: Rendering) -> Binding:
        if variant not in self._bindings:
            statements = self._outlines.statements(self.definition, variant)
            self._bindings[variant] = Binding(
                self, statements, self._key_of, self.writes[0], rendering.opaque
            )
        return self._bindings[variant]

    def _columns(self, name: str, view: View) -> list[DeclaredColumn] | None:
        relation = view.relation(self._key_of(name))
        if relation.open or relation.gone:
            return None
        return [DeclaredColumn(column.name, column.declared) for column in relation.columns]

    def _as_configured(self, output: Output) -> Output:
        output.reads = {table: evidence for table, evidence in output.reads.items() if table != output.table}
        output.faults += self._breaches(output.relation)
        if self.kind == "test":
            output.faults = tuple(fault for fault in output.faults if fault.kind != "duplicate_column")
        if incremental := self.definition.incremental:
            # Each batch may be unique on a key, but the table is only if batches are merged on part of it.
            merged_on = set(incremental.unique_key)
            keys = tuple(key for key in output.relation.keys if merged_on and merged_on <= set(key))
            setting = repr((sorted(merged_on), incremental.strategy))
            output.relation = replace(output.relation, rows=digest(output.relation.rows, setting), keys=keys)
            output.code += setting
        return output

    def _breaches(self, relation: Relation) -> tuple[Fault, ...]:
        contract = self.definition.contract
        if contract is None:
            return ()
        possible = [relation.column(column.name) for column in contract.columns if relation.open]
        breaches = contract_breaches(self.definition, [*relation.columns, *filter(None, possible)])
        return tuple(
            Fault("contract", name, f"{why.reason} ({why.file}{f':{why.line}' if why.line else ''})")
            for name, why in breaches
        )


_OWN_KINDS = ("view", "ephemeral")


def _with_variant(output: Output, further: Output, variant: Variant) -> Output:
    """Adds the incremental mode, or a hook, to a model's full build."""
    added = changed(output, faults=output.faults + further.faults, code=output.code + variant.sql)
    if variant.mode != "hook":
        added.blind, added.sql = output.blind or further.blind, variant.sql
    elif further.blind:
        added.unseen_hooks += (variant.sql,)
    elif further.table != output.table and further.kinds == {"unload"}:
        added.unloads += (further.relation,)
    elif further.table != output.table:
        added.unseen_hooks += (variant.sql,)
    # A bare SELECT in a hook fills nothing.
    if (
        further.table != output.table
        or not further.kinds
        or (variant.mode == "hook" and "table" in further.kinds)
    ):
        return added
    links = {name: list(found) for name, found in output.links.items()}
    for name, sources in [
        (None, further.relation.row_sources),
        *((c.name, c.sources) for c in further.relation.columns),
    ]:
        links.setdefault(name, []).extend(Link(s.table, s.column, s.type, field=s.path) for s in sources)
    known = {clause.fingerprint for clause in output.clauses}
    return changed(
        added,
        relation=blended(further.relation, output.relation),
        reads={**further.reads, **output.reads},
        links=links,
        clauses=output.clauses
        + tuple(clause for clause in further.clauses if clause.fingerprint not in known),
    )


class Seed(Defined):
    """A table loaded from a file."""

    def run(self, view: View) -> list[Output]:
        (table,) = self.writes
        rendering = self._outlines.codebase.render(self.definition, lambda _: None)
        if rendering.unreadable or rendering.broken:
            return [self._unbuilt(table, view, rendering)]
        code = self.definition.fingerprint
        relation = declare(table, [(column.name, column.type) for column in self.definition.columns])
        columns = tuple(
            replace(
                column,
                value=digest(table, column.declared or "", rendering.seed_values.get(column.name, code)),
            )
            for column in relation.columns
        )
        return [Output(self, table, replace(relation, columns=columns), frozenset({"table"}), code=code)]
