"""Binds a unit's SQL once for each distinct set of input tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from callisto_dagster import sql
from callisto_dagster.impact.units.fetched import columns_named_by_data
from callisto_dagster.impact.units.kept_bindings import KeptBinding, Lookup
from callisto_dagster.impact.units.opaque_calls import OpaqueCalls
from callisto_dagster.impact.units.open_tables import hidden_name_errors, if_documented
from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.impact.units.unit import (
    CREATING_KINDS,
    EditedSql,
    Fault,
    Output,
    Rebinding,
    TableLookup,
    Unit,
)
from callisto_dagster.impact.units.wildcards import union_of
from callisto_dagster.model.cache import Cache
from callisto_dagster.model.code import Skipped, Unreadable, Variant
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.names import Evidence
from callisto_dagster.model.objects import object_kind
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql import Bound, Relation, SqlProblem, Write, WriteKind, declare
from callisto_dagster.sql.rows.study import RowStudy

_REMEDIES = {
    "built at run time": "Review it yourself, or keep its text constant and bind the values.",
    "call": "Review it yourself, or connect the account that defines it.",
    "procedure": "Review it yourself.",
}


@dataclass(eq=False)
class Binding:
    """Binds one unit's SQL, translating the table names in it to keys."""

    unit: Unit
    statements: ParsedSql
    key_of: Callable[[str], str]
    # The table that a bare SELECT fills; it also takes the faults of SQL that writes nothing.
    target: str
    opaque: tuple[str, ...] = ()
    # Stands for the SQL where edits are told apart, if the rest of its text does not matter.
    code: str = ""
    # The statements and options that the last binding did not cover.
    skipped: Sequence[Skipped] = ()
    _done: list[tuple[dict[str, Relation], list[Output]]] = field(default_factory=list)

    def kinds(self, table: str) -> set[WriteKind]:
        if not self.statements.names_its_tables:
            return {"table"} if table == self.target else set()
        return {write.kind for write in self.statements.schemaless.writes if self.key_of(write.name) == table}

    def outputs(self, lookup: TableLookup, own: Relation | None = None) -> list[Output]:
        """`own` replaces the target table, for a model that reads the result of its earlier runs."""

        def relation(table: str) -> Relation:
            if table in self._redefined:
                return declare(table)
            if matching := self.unit.wildcards.get(table):
                return union_of(matching, lookup)
            return own if own and table == self.target else lookup.relation(table)

        for seen, outputs in self._done:
            if all(_same(relation(table), earlier) for table, earlier in seen.items()):
                return outputs
        seen = {}
        excerpts = sql.Excerpts() if self.unit.differs else None

        def noted(table: str) -> Relation:
            return seen.setdefault(table, relation(table))

        bound = self._bind(noted, True, excerpts) if self.unit.differs else self._bind_unedited(noted)
        self.skipped = bound.skipped
        inputs = {table: found for table, found in seen.items() if found is not own}
        bound.errors += hidden_name_errors(inputs, lookup, self._explained(seen), edited=self.unit.differs)
        outputs = self._by_table(bound, relation)
        for output in outputs:
            output.faults += tuple(columns_named_by_data(bound.notes, lookup))
            output.scripts = (Rebinding(seen, self._studied, self.statements.variant.file_line),)
        if excerpts:
            written = grouped((write.name, write.relation) for write in bound.writes)
            for output in outputs:
                output.faults = tuple(if_documented(fault, output.table, lookup) for fault in output.faults)
                output.edited_sql = (EditedSql(excerpts, written[output.table]),)
        self._done.append((seen, outputs))
        return outputs

    def result(self, inputs: Callable[[str], Relation]) -> Relation | None:
        """What a bare SELECT gives over tables that are looked up by their names in it. None if in doubt."""
        bound = self._kept(lambda name: inputs(name) if name else declare(self.target))
        is_select = [(write.kind, write.name) for write in bound.writes] == [("table", self.target)]
        return bound.writes[0].relation if is_select and not bound.blind_spots else None

    @cached_property
    def _redefined(self) -> set[str]:
        """The tables that an edited file creates. They start empty, so that IF NOT EXISTS hides no edit."""
        is_edited = self.unit.differs and self.unit.file and self.unit.sequence is None
        if not (is_edited and self.statements.names_its_tables):
            return set()
        tables = self.statements.tables
        created = {table for table in map(self.key_of, tables.writes) if "table" in self.kinds(table)}
        return created - set(map(self.key_of, tables.reads))

    def _bind(
        self,
        relation: Callable[[str], Relation],
        explain: bool,
        excerpts: sql.Excerpts | None = None,
        study: RowStudy | None = None,
    ) -> Bound:
        target = None if self.statements.names_its_tables else self.target
        return self.statements.bind(
            lambda name: relation(name if name == target else self.key_of(name)),
            target,
            explain,
            self.unit.bound_per_call,
            excerpts,
            study,
        )

    def _bind_unedited(self, relation: Callable[[str], Relation]) -> Bound:
        """Most of what a review binds is upstream of the change, and the same in the next review."""
        # A table's migrations would each keep all of its columns.
        if self.statements.cache is None or self.unit.sequence is not None:
            return self._bind(relation, False)
        return self._kept(lambda name: relation(self.key_of(name) if name else self.target))

    def _kept(self, lookup: Lookup) -> Bound:
        kept = KeptBinding(self.statements.cache or Cache(), self.statements, self.target)
        return kept.find(lookup) or kept.bind(lookup, self.unit.bound_per_call)

    def _studied(self, inputs: Mapping[str, Relation], study: RowStudy) -> Bound:
        return self._bind(lambda table: inputs.get(table) or declare(table), True, None, study)

    def _explained(self, seen: dict[str, Relation]) -> Callable[[dict[str, Relation]], Bound]:
        return lambda inputs: self._bind(
            lambda table: (seen | inputs).get(table) or declare(table), explain=True
        )

    def _by_table(self, bound: Bound, relation: Callable[[str], Relation]) -> list[Output]:
        writes = grouped((write.name, write) for write in bound.writes)
        starts = sorted({write.line for write in bound.writes})
        ends = dict(pairwise(starts))
        outputs = [self._output(table, found, bound, ends) for table, found in writes.items()]
        filled = [write for write in bound.writes if object_kind(write.name) != "call"]
        if not filled and (bound.errors or bound.blind_spots):
            outputs.append(
                Output(self.unit, self.target, relation(self.target), code=self.code or self._text)
            )
        outputs.sort(key=lambda output: object_kind(output.table) != "call")
        placed = {error for write in bound.writes for error in write.errors}
        for error in (error for error in bound.errors if error not in placed):
            started = [write for write in filled if write.line <= error.line]
            owner = next((o for o in outputs if started and o.table == started[-1].name), outputs[-1])
            owner.faults += (self._fault(error),)
        for output in outputs:
            output.faults = tuple(filter(self.unit.is_real, output.faults))
            if object_kind(output.table) == "call":
                continue
            output.unreadable = next(map(self._unreadable, bound.blind_spots), None)
            output.code = without_layout(output.code) if output.unreadable else output.code
        return outputs

    def _output(self, table: str, writes: list[Write], bound: Bound, ends: dict[int, int]) -> Output:
        last, file_line = writes[-1], self.statements.variant.file_line
        spans = [(write.line, ends.get(write.line, float("inf"))) for write in writes]
        clauses = [c for c in bound.clauses if not ends or any(a <= c.line < b for a, b in spans)]
        reads: dict[str, Evidence] = {
            name: self.unit.evidence_of(name) for write in writes for name in write.reads
        }
        return Output(
            self.unit,
            table,
            _with_origin(_in_file(last.relation, table, self.statements.variant), self.unit.file or ""),
            kinds=frozenset(write.kind for write in writes),
            reads=reads,
            faults=tuple(self._fault(error) for write in writes for error in write.errors),
            code=self.code or self._text,
            sql=self._text,
            clauses=tuple(replace(clause, line=file_line(clause.line)) for clause in clauses),
            line=file_line(last.line),
            opaque=self._opaque_calls.names,
            frozen_star=last.kind == "view"
            and bool(last.star_over)
            and self.statements.dialect == "snowflake",
            replaces=last.replaces,
            recreates=self.statements.dialect == "snowflake" and self._recreates(writes),
            holds=last.holds,
        )

    def _recreates(self, writes: list[Write]) -> bool:
        """A migration that creates what exists has replaced it, or else dropped it first."""
        may_be_dropped = self.unit.sequence is not None or writes[0].kind == "drop"
        return any(
            write.kind in ("swap", "rename")
            or (write.kind in CREATING_KINDS and not write.in_place and (write.replaces or may_be_dropped))
            for write in writes
        )

    def _fault(self, error: SqlProblem) -> Fault:
        guessed = self._opaque_calls.hold(error)
        variant = self.statements.variant
        file, line = variant.place(error.line) if self.unit.file or variant.files else ("", None)
        # The output of an unknown macro may be what completes the statement.
        guessed |= error.rests_on == "account" or (error.kind == "syntax" and bool(self.opaque))
        fault = Fault(
            error.kind, error.name, error.message, line, error.tables, "inferred" if guessed else "parsed"
        )
        fault = changed(fault, file=file)
        doubt = None if guessed else self.unit.doubt_about(error)
        return fault.doubted(*doubt) if doubt else fault

    def _unreadable(self, note: SqlProblem) -> Unreadable:
        if kind := self.unit.in_account:
            reason = f"the account's {kind} {code(self.unit.name)} cannot be read in full: {note.message}"
            return Unreadable(
                "", reason, "Review it yourself, or list it under `deleted_jobs` if it is unused."
            )
        remedy = _REMEDIES.get(
            note.name, "Check its dialect; if that is right, review this statement yourself."
        )
        return Unreadable(
            self.unit.file or "", note.message, remedy, self.statements.variant.file_line(note.line)
        )

    @property
    def _text(self) -> str:
        return self.statements.variant.sql

    @cached_property
    def _opaque_calls(self) -> OpaqueCalls:
        return OpaqueCalls(self._text, self.opaque)


def _same(one: Relation, other: Relation) -> bool:
    return one is other or (one.fingerprint == other.fingerprint and one.definitions == other.definitions)


def _with_origin(relation: Relation, file: str) -> Relation:
    """An object whose new definitions say which file they are in."""
    if not relation.definitions:
        return relation
    definitions = tuple(one if one.origin else replace(one, origin=file) for one in relation.definitions)
    return replace(relation, definitions=definitions)


def _in_file(relation: Relation, table: str, variant: Variant) -> Relation:
    """The relation under its key, with the lines of the file in place of those of the rendered SQL."""
    if not variant.lines:
        return replace(relation, name=table)
    columns = [replace(c, line=variant.file_line(c.line)) if c.line else c for c in relation.columns]
    return replace(relation, name=table, columns=tuple(columns))
