"""The unit for a SELECT that a tool builds into a table, with its incremental mode, hooks and checks."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace as changed
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.units.binding import Binding
from callisto_dagster.impact.units.branches import with_branches
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.fetched import with_doubts
from callisto_dagster.impact.units.unit import Dependency, Fault, Output, Rendered, TableLookup, combined
from callisto_dagster.model import code_spans
from callisto_dagster.model.code import Definition, Rendering, Skipped, Unreadable, Variant
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.dbt.build_rules import contract_breaches
from callisto_dagster.readers.dbt.templates.queries import TableShapes
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql import Relation, Write, declare

_OWN_KINDS = ("view", "ephemeral")
_HOOKS = ("hook", "post_hook")
# An unedited model's hook is bound only if it has one of these words.
_MAY_WRITE = re.compile(
    r"(?i)\b(?:add|drop|rename|update|delete|insert|merge|truncate|create|copy|select|type|swap|policy|tag)\b"
)
_SET_VARIABLES = "Set production's `variables` and `dbt_target` for this repository."


class _AsksForColumnsError(Exception):
    """Stops a rendering that depends on other tables."""


class ModelUnit(DefinedUnit):
    """A model, or a test: a test's SELECT must bind too, but builds nothing."""

    def __init__(self, definition: Definition, code_index: CodeIndex, names: Names, *, differs: bool) -> None:
        super().__init__(definition, code_index, names, differs=differs)
        built_as = definition.materialization
        self.kind = "test" if definition.kind == "test" else built_as if built_as in _OWN_KINDS else "table"
        self._bindings: dict[tuple[Variant, str], Binding] = {}
        self.from_manifest = False
        # The change does not reach it: see `propagate.upstream`.
        self.is_only_upstream = False

    def may_read(self, table: str) -> bool:
        return True

    def run(self, lookup: TableLookup) -> list[Output]:
        rendering = self._code_index.codebase.render(
            self.definition, TableShapes(lambda name: lookup.for_template(self._key_of(name)))
        )
        self.from_manifest, self._guessed_reads = rendering.from_manifest, rendering.guessed_reads
        output = self._built(rendering, lookup)
        if output.kinds and self.kind != "test":
            output.rendered = Rendered(rendering, lambda other: self._built(other, lookup))
            output = with_branches(with_doubts(output), lookup)
        if self.definition.enabled_by and not self._is_assumed_enabled(output, lookup):
            doubt = f"it fails only where {code_spans.code(self.definition.enabled_by)} enables it"
            output.faults = tuple(fault.doubted(doubt, _SET_VARIABLES) for fault in output.faults)
        if self.is_only_upstream:
            self.forget_scripts()
        return [output]

    def results(self, inputs: Callable[[str], Relation], only_full: bool = False) -> list[Relation]:
        """What its full build and any incremental run select from these tables, by the names in its SQL.

        Empty unless that SQL is understood, and alone decides the table.
        """
        if not (rendering := self.plain_rendering):
            return []
        selects = [one for one in rendering.variants if one.mode in ("full", "incremental")]
        found = []
        for variant in selects[: 1 if only_full else None]:
            binding = self._binding(variant, rendering)
            if (result := binding.result(inputs)) is None:
                return []
            found.append(result)
        return found

    @cached_property
    def plain_rendering(self) -> Rendering | None:
        """None if its template asks for columns, or a hook may alter its table."""

        def refuse(_: str) -> None:
            raise _AsksForColumnsError

        try:
            rendering = self._code_index.codebase.render(self.definition, TableShapes(refuse))
        except _AsksForColumnsError:
            return None
        hooks = (one for one in rendering.variants if one.mode in _HOOKS and _MAY_WRITE.search(one.sql))
        writes = (
            one for hook in hooks for one in self._binding(hook, rendering).statements.schemaless.writes
        )
        return rendering if all(map(_alters_nothing, writes)) else None

    def forget_scripts(self) -> None:
        for binding in self._bindings.values():
            binding.statements.forget_script()

    def as_table(self, selected: Relation) -> Relation:
        """What its incremental settings make of the rows that it selects."""
        if not (incremental := self.definition.incremental):
            return selected
        # A key that is unique in each batch is unique in the table only if it includes the merge key.
        merged_on = set(incremental.unique_key)
        keys = tuple(key for key in selected.keys if merged_on and merged_on <= set(key))
        return replace(selected, rows=digest(selected.rows, self._row_settings), keys=keys)

    @property
    def _row_settings(self) -> str:
        incremental = self.definition.incremental
        return repr((sorted(set(incremental.unique_key)), incremental.strategy)) if incremental else ""

    def _is_assumed_enabled(self, output: Output, lookup: TableLookup) -> bool:
        """Whether the change edits this model or a disabled input, which suggests that they are in use."""
        base_state = lookup.base_state(output.table)
        if (
            not output.faults
            or base_state is None
            or all(one.code != output.code for one in base_state.outputs)
        ):
            return True
        states = filter(None, map(lookup.base_state, output.reads))
        writers = (one.unit for state in states for one in state.outputs)
        return any(isinstance(unit, ModelUnit) and unit.definition.enabled_by for unit in writers)

    def _built(self, rendering: Rendering, lookup: TableLookup) -> Output:
        (table,) = self.writes
        if not rendering.variants:
            return self._unbuilt(table, lookup, rendering)
        full, *others = rendering.variants
        found = self._binding(full, rendering).outputs(lookup)
        built = next((one for one in found if one.table == table), None)
        if built is None or not built.kinds:
            why = built.unreadable if built else self._builds_nothing
            code = without_layout(" ".join(variant.sql for variant in rendering.variants))
            return self._unread(table, lookup, why, code, built.syntax_faults if built else ())
        output = changed(built, reads={**self._parents, **built.reads})
        for variant in others:
            if self.is_only_upstream and not self._may_shape_table(variant, built.relation):
                output.is_partial = True
                continue
            if variant.mode in _HOOKS and not (self.differs or _MAY_WRITE.search(variant.sql)):
                output = changed(output, unseen_hooks=(*output.unseen_hooks, variant))
                continue
            own = output.relation if variant.mode == "post_hook" else built.relation
            for further in self._binding(variant, rendering).outputs(lookup, own=own):
                output = _with_variant(output, further, variant)
        if self.differs:
            output.skipped = tuple(self._skipped(rendering, output))
        return self._as_configured(output, built.relation)

    def _may_shape_table(self, variant: Variant, built: Relation) -> bool:
        if variant.mode == "incremental" and self.definition.incremental:
            return len({column.value for column in built.columns}) < len(built.columns)
        return variant.mode != "check"

    @property
    def _builds_nothing(self) -> Unreadable:
        return Unreadable(self.definition.file, "it renders to no SELECT", "Review it yourself.")

    def _key_of(self, name: str) -> str:
        """A project may override `ref` or `source` to write another database than the one declared."""
        is_undeclared = name not in self._keys and name not in self.definition.depends_on
        if is_undeclared and _tail(name) in self._declared and not self._code_index.builds(name):
            self._keys[name] = self._key_of(self._declared[_tail(name)])
        return super()._key_of(name)

    @cached_property
    def _declared(self) -> dict[str, str]:
        return {_tail(name): name for name in self.definition.depends_on}

    def _binding(self, variant: Variant, rendering: Rendering) -> Binding:
        key = variant, rendering.dialect or self.definition.dialect
        if key not in self._bindings:
            definition = replace(self.definition, dialect=key[1])
            statements = self._code_index.statements(definition, variant, lists_skipped=self.differs)
            self._bindings[key] = Binding(self, statements, self._key_of, self.writes[0], rendering.opaque)
        return self._bindings[key]

    def _skipped(self, rendering: Rendering, output: Output) -> Iterator[Skipped]:
        """What binding did not cover. A hook counts as the model's own if it names it, or a folder has it."""
        own = output.table
        yield from (replace(piece, table=own) for piece in rendering.skipped)
        for variant in rendering.variants:
            is_own = variant.is_shared or last_part(self.definition.target or own) in variant.sql.lower()
            if variant in output.unseen_hooks:
                table = own if is_own and variant not in output.foreign_hooks else None
                code = digest(own, without_layout(variant.sql))
                yield Skipped(what="a hook", digest=code, line=variant.file_line(1), table=table)
            elif variant.mode in _HOOKS or self.kind != "test":
                for piece in self._binding(variant, rendering).skipped:
                    table = own if is_own or variant.mode not in _HOOKS else None
                    yield replace(piece, table=table, line=variant.file_line(piece.line or 1))

    def _as_configured(self, output: Output, selected: Relation) -> Output:
        """Applies the model's contract and incremental settings."""
        output.reads = {table: evidence for table, evidence in output.reads.items() if table != output.table}
        output.faults += self._breaches(selected)
        if self.kind == "test":
            output.faults = tuple(fault for fault in output.faults if fault.kind != "duplicate_column")
        if setting := self._row_settings:
            output.relation = self.as_table(output.relation)
            output.code += "\n" + setting
            output.row_settings, output.full_build_rows = setting, digest(selected.rows, setting)
        if output.unreadable:
            output.code = without_layout(output.code)
        return output

    def _breaches(self, relation: Relation) -> tuple[Fault, ...]:
        contract = self.definition.contract
        if contract is None:
            return ()
        possible = [relation.column(column.name) for column in contract.columns if relation.open]
        breaches = contract_breaches(self.definition, [*relation.columns, *filter(None, possible)])
        return tuple(Fault("contract", name, message) for name, message in breaches)


def _alters_nothing(write: Write) -> bool:
    """Whether it only sets properties of a table."""
    return write.kind == "alter" and write.relation.fingerprint == declare(write.name).fingerprint


def _tail(name: str) -> str:
    return ".".join(name.split(".")[-2:])


def _with_variant(output: Output, further: Output, variant: Variant) -> Output:
    """Adds the incremental mode, a hook or a check to a model's full build."""
    if variant.mode == "check":
        faults = (fault for fault in further.faults if fault.kind not in ("duplicate_column", "syntax"))
        return changed(output, faults=(*output.faults, *faults))
    is_hook, is_own = variant.mode in _HOOKS, further.table == output.table
    added = changed(output, code=f"{output.code}\n{variant.sql}")
    # A pre-hook alters the table of an earlier release, whose columns we do not know.
    if variant.mode == "hook" and is_own and "alter" in further.kinds:
        return changed(added, unseen_hooks=(*added.unseen_hooks, variant))
    added.faults += further.faults
    if not is_hook:
        added.unreadable, added.sql = output.unreadable or further.unreadable, variant.sql
    elif not (is_own or further.unreadable) and further.kinds == {"unload"}:
        added.unloads += (further.relation,)
    elif further.unreadable or not is_own:
        added.unseen_hooks += (variant,)
        added.foreign_hooks += () if is_own or variant.is_shared else (variant,)
    # A bare SELECT in a hook fills nothing.
    if not is_own or not further.kinds or (is_hook and "table" in further.kinds and not further.replaces):
        return added
    links = {name: list(found) for name, found in output.links.items()}
    columns = ((column.name, column.sources) for column in further.relation.columns)
    for name, sources in ((None, further.relation.row_sources), *columns):
        links.setdefault(name, []).extend(
            Dependency(s.table, s.column, s.type, field=s.path) for s in sources
        )
    known = {clause.fingerprint for clause in output.clauses}
    return changed(
        added,
        relation=_after_hook(output.relation, further.relation)
        if variant.mode == "post_hook"
        else combined(further.relation, output.relation),
        reads={**further.reads, **output.reads},
        links=links,
        scripts=() if is_hook else output.scripts and (*output.scripts, *further.scripts),
        edited_sql=output.edited_sql + tuple(changed(one, mode=variant.mode) for one in further.edited_sql),
        clauses=output.clauses
        + tuple(clause for clause in further.clauses if clause.fingerprint not in known),
    )


def _after_hook(built: Relation, hooked: Relation) -> Relation:
    """The table after a post-hook, with each column's sources still those of the model's SELECT."""
    if hooked.gone:
        return hooked
    both, selected = combined(built, hooked), by_name(built)
    columns = (
        replace(selected[name], value=now.value, type=now.type, declared=now.declared)
        if name in selected
        else now
        for name, now in by_name(both).items()
    )
    unlisted = tuple(replace(part, lacks=part.lacks | hooked.lacks) for part in built.unlisted)
    return replace(built, columns=tuple(columns), rows=both.rows, keys=hooked.keys, unlisted=unlisted)
