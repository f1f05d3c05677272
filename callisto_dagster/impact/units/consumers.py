"""The units for a consumer that code defines, such as a LookML view, a dashboard or a metric.

A consumer is compared as a table with one column for each field. That column's fingerprint covers the whole
result of the field's query, so the consumer's own rows never differ.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace as changed

from callisto_dagster.impact.propagate.catalog_reader import CatalogReader
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.jobs import CatalogJob
from callisto_dagster.impact.units.open_tables import hidden_name_errors
from callisto_dagster.impact.units.unit import Fault, Output, TableLookup, Unit
from callisto_dagster.impact.units.wildcards import union_of
from callisto_dagster.model.code import Definition
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.tables.catalog import JobRow
from callisto_dagster.model.tables.code import CodeConsumerRow
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql import Bound, Column, Relation, Source, SqlProblem
from callisto_dagster.sql.fields import BoundField, FieldScript


class ConsumerUnit(DefinedUnit):
    """A consumer in the repository under review."""

    def __init__(self, definition: Definition, code_index: CodeIndex, names: Names, *, differs: bool) -> None:
        super().__init__(definition, code_index, names, differs=differs)
        self.kind = definition.consumer.kind if definition.consumer else "application"
        self.tool = definition.consumer.tool if definition.consumer else ""

    def _own_key(self) -> str:
        return self._names.consumer(self.definition)

    def run(self, lookup: TableLookup) -> list[Output]:
        script = self._code_index.field_script(self.definition)
        if script is None:
            return [self._unbuilt(self.writes[0], lookup, self._code_index.rendering(self.definition))]
        return [_Fields(self, script, self._key_of, lookup).output()]


class CatalogConsumer(CatalogJob):
    """A consumer that another repository, or a folder of workbooks, defines."""

    def __init__(self, row: JobRow, code: CodeConsumerRow, catalog: CatalogReader, names: Names) -> None:
        super().__init__(row, catalog, names)
        self.code, self.name, self.kind, self.tool = code, code.name, code.kind, code.tool
        self._script: FieldScript | None = None

    def creates(self, table: str) -> bool:
        return True

    def run(self, lookup: TableLookup) -> list[Output]:
        if not self._scripts:
            return [self._by_edges(self.writes[0], lookup)]
        stored = self._scripts[0]
        self._script = self._script or FieldScript(
            self.code.sql, stored.dialect, stored.default_db, stored.default_schema
        )
        keys = {named.written: self._names.key(named.dataset) for named in stored.names}
        fields = _Fields(self, self._script, lambda name: keys.get(name) or self._names.key(name), lookup)
        return [fields.output()]


class _Fields:
    """Binds one consumer's fields on one side."""

    def __init__(
        self, unit: Unit, script: FieldScript, key_of: Callable[[str], str], lookup: TableLookup
    ) -> None:
        self._unit, self._script, self._key_of, self._lookup = unit, script, key_of, lookup
        self._inputs: dict[str, Relation] = {}

    def output(self) -> Output:
        unit, (table,) = self._unit, self._unit.writes
        bound = self._bind({}, explain=unit.differs)
        bound.errors += hidden_name_errors(dict(self._inputs), self._lookup, self._bind, edited=unit.differs)
        fields = {one.field.name: self._with_reads(one) for one in self._script.by_field(bound)}
        return Output(
            unit,
            table,
            Relation(table, tuple(self._column(fields[name]) for name in sorted(fields)), rows=digest(table)),
            kinds=frozenset({"table"}),
            reads={read: unit.evidence_of(read) for one in fields.values() for read in one.reads},
            faults=tuple(fault for one in fields.values() for fault in self._faults(one)),
            code=digest(*sorted(digest(name, code_of(one)) for name, one in fields.items())),
            fields=fields,
        )

    def _bind(self, replaced: dict[str, Relation], explain: bool = True) -> Bound:
        def relation(name: str) -> Relation:
            table = self._key_of(name)
            if table not in self._inputs:
                matching = self._unit.wildcards.get(table)
                found = union_of(matching, self._lookup) if matching else self._lookup.relation(table)
                self._inputs[table] = found
            return replaced.get(table) or self._inputs[table]

        return self._script.bind(relation, explain=explain)

    def _with_reads(self, bound: BoundField) -> BoundField:
        """A field that could not be bound is taken to read each of the consumer's tables that it names."""
        if is_bound(bound):
            return bound
        words = set(WORD.findall(bound.text.lower()))
        spelled = (table for table in self._unit.reads if set(WORD.findall(last_part(table))) <= words)
        return changed(bound, reads=tuple(dict.fromkeys((*bound.reads, *spelled))))

    def _column(self, bound: BoundField) -> Column:
        field = bound.field
        if bound.relation is None or not is_bound(bound):
            return self._unbound_column(bound)
        result = bound.relation
        values = sorted(column.value for column in result.columns)
        unlisted = [digest(part.seed, *part.tags) for part in result.unlisted]
        sources = {source for column in result.columns for source in column.sources}
        return Column(
            field.name,
            digest(result.rows, field.settings, *values, *unlisted),
            sources=tuple(sorted({*sources, *result.row_sources})),
            expression=", ".join(column.expression for column in result.columns if column.expression),
            line=field.line,
        )

    def _unbound_column(self, bound: BoundField) -> Column:
        """It differs when its code does, or the rows of its tables, or any column of theirs that it names."""
        words = set(WORD.findall(bound.text.lower()))
        parts, sources = [code_of(bound)], []
        for table in bound.reads:
            relation = self._lookup.relation(table)
            named = [column for column in relation.columns if is_named(column.name, words)]
            parts += [relation.rows, *(column.value for column in named)]
            sources += [
                Source(table, column.name, "DIRECT", "TRANSFORMATION", guessed=True) for column in named
            ]
        return Column(bound.field.name, digest(*parts), sources=tuple(sources), line=bound.field.line)

    def _faults(self, bound: BoundField) -> Iterable[Fault]:
        field = bound.field
        if field.broken:
            found = [Fault("broken", field.broken.reason, field.broken.reason, field.line, field=field.name)]
        else:
            found = [] if field.unreadable else [self._fault(error, bound) for error in bound.errors]
        guess = field.guess
        return [fault.doubted(guess.reason, guess.remedy) for fault in found] if guess else found

    def _fault(self, error: SqlProblem, bound: BoundField) -> Fault:
        fault = Fault(error.kind, error.name, error.message, error.line, error.tables, field=bound.field.name)
        if error.rests_on == "account":
            return changed(fault, evidence="inferred")
        doubt = self._unit.doubt_about(error)
        return fault.doubted(*doubt) if doubt else fault


def is_bound(bound: BoundField) -> bool:
    return not (bound.field.unreadable or bound.blind_spots or bound.relation is None)


def is_named(column: str, words: set[str]) -> bool:
    return set(WORD.findall(column.lower())) <= words


def code_of(bound: BoundField) -> str:
    """All that defines a field, without its layout."""
    broken = bound.field.broken
    return digest(without_layout(bound.text), bound.field.settings, broken.reason if broken else "")
