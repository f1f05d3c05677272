"""The units for a consumer that code defines, such as a LookML view, a dashboard or a metric.

A consumer is compared as a table with one column for each field. That column's fingerprint covers the whole
result of the field's query, so the consumer's own rows never differ.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace as changed
from itertools import chain, islice

from msgspec.structs import replace

from callisto_dagster.identity.consumer_tables import is_same_place
from callisto_dagster.impact.propagate.catalog_reader import CatalogReader
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.jobs import CatalogJob
from callisto_dagster.impact.units.open_tables import hidden_name_errors
from callisto_dagster.impact.units.unit import EditedSql, Fault, Output, TableLookup, Unit
from callisto_dagster.impact.units.wildcards import union_of
from callisto_dagster.model.code import Definition
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import Evidence
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.spelling import ends_with, last_part, name_parts
from callisto_dagster.model.tables.catalog import JobRow
from callisto_dagster.model.tables.code import CodeConsumerRow
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql import Bound, Column, Excerpts, Relation, Source, SqlProblem
from callisto_dagster.sql.fields import BoundField, FieldScript

_MOST_MODELS = 2_000
_GUESSED_MODEL = (
    "it fails only if its table is built by the model of that name, whose place is another or not known",
    "Set `database` and `schema` for the models' repository, or ingest its jobs' events.",
)
_MISSING = ("unknown_column", "missing_table")


class ConsumerUnit(DefinedUnit):
    """A consumer in the repository under review."""

    def __init__(self, definition: Definition, code_index: CodeIndex, names: Names, *, differs: bool) -> None:
        # The models that it is taken to read only because they have the name of its table.
        self._guessed: set[str] = set()
        super().__init__(definition, code_index, names, differs=differs)
        self.reads = self._tables_read()
        self.kind = definition.consumer.kind if definition.consumer else "application"
        self.tool = definition.consumer.tool if definition.consumer else ""

    def _own_key(self) -> str:
        return self._names.consumer(self.definition)

    def _key_of(self, name: str) -> str:
        if name not in self._keys and name not in self.definition.depends_on and not object_kind(name):
            self._keys |= self._stated_table(name) or self._model_behind(name)
        return super()._key_of(name)

    def _stated_table(self, name: str) -> dict[str, str]:
        namespace = self.definition.consumer.namespace if self.definition.consumer else None
        key = self._names.in_namespace(name, namespace) if namespace else None
        return {name: key} if key else {}

    def _model_behind(self, name: str) -> dict[str, str]:
        """The one model of this name, if nothing is known of a table at the very place that the SQL gives."""
        code, word = self._code_index, last_part(name)
        models = _models_named(code, word)
        # The change may have deleted or renamed the model that the consumer still reads.
        if not models and code.base:
            models = [
                (target, one)
                for target, one in _models_named(code.base, word)
                if not self.differs or is_same_place(name, target, one.file)
            ]
        if len(models) != 1 or self._names.is_defined(self._names.read(name, self.definition)):
            return {}
        if any(is_same_place(name, source.target or "") for source in code.sources(word)):
            return {}
        ((target, model),) = models
        key = self._names.written(target, model)
        if is_same_place(name, self._names.name(key), model.file):
            return {name: key}
        if self._names.known(key):
            return {}
        if not self._reads_another_model(name):
            self._guessed.add(key)
        return {name: key}

    def _reads_another_model(self, name: str) -> bool:
        """Whether a consumer names a second model in the same schema, which makes chance unlikely."""
        codebase, schema = self._code_index.codebase, name_parts(name)[-2]
        definitions = chain(codebase.definitions.values(), codebase.unlisted.tables(""))
        models = (one.target for one in definitions if one.kind == "model" and one.target)
        for word in islice(filter(last_part(name).__ne__, map(last_part, models)), _MOST_MODELS):
            readers = (one for one in codebase.readers(word) if one.consumer and not one.depends_on)
            read = (other for one in readers for other in self._code_index.reads(one))
            if any(ends_with(other, f"{schema}.{word}") for other in read):
                return True
        return False

    def evidence_of(self, table: str) -> Evidence:
        return "inferred" if table in self._guessed else super().evidence_of(table)

    def doubt_about(self, error: SqlProblem) -> tuple[str, str] | None:
        if self._guessed.isdisjoint(error.tables):
            return super().doubt_about(error)
        return _GUESSED_MODEL

    def run(self, lookup: TableLookup) -> list[Output]:
        script = self._code_index.field_script(self.definition)
        if script is None:
            return [self._unbuilt(self.writes[0], lookup, self._code_index.rendering(self.definition))]
        return [_Fields(self, script, self._key_of, lookup).output()]


def _models_named(code: CodeIndex, word: str) -> list[tuple[str, Definition]]:
    return [(target, one) for target, one in code.writers(word) if one.kind in ("model", "seed")]


class CatalogConsumer(CatalogJob):
    """A consumer that another repository, or a folder of workbooks, defines."""

    def __init__(self, row: JobRow, code: CodeConsumerRow, catalog: CatalogReader, names: Names) -> None:
        super().__init__(row, catalog, names)
        self.code, self.name, self.kind, self.tool = code, code.name, code.kind, code.tool
        self._script: FieldScript | None = None

    def creates(self, table: str) -> bool:
        return True

    def evidence_of(self, table: str) -> Evidence:
        for named in self._scripts[0].names if self._scripts else ():
            if self._names.key(named.dataset) == table and not is_same_place(named.written, named.name):
                files = (job.code_path or "" for job in self._catalog.writers(named.dataset))
                if not any(is_same_place(named.written, named.name, file) for file in files):
                    return "inferred"
        return "parsed"

    def doubt_about(self, error: SqlProblem) -> tuple[str, str] | None:
        return _GUESSED_MODEL if "inferred" in map(self.evidence_of, error.tables) else None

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
        excerpts = Excerpts() if unit.differs else None
        bound = self._bind({}, unit.differs, excerpts)
        bound.errors += hidden_name_errors(dict(self._inputs), self._lookup, self._bind, edited=unit.differs)
        fields = {one.field.name: self._with_reads(one) for one in self._script.by_field(bound)}
        shown = [fields[name] for name in sorted(fields) if not fields[name].field.is_check]
        return Output(
            unit,
            table,
            Relation(table, tuple(map(self._column, shown)), rows=digest(table)),
            kinds=frozenset({"table"}),
            reads={read: unit.evidence_of(read) for one in fields.values() for read in one.reads},
            faults=tuple(fault for one in fields.values() for fault in self._faults(one)),
            code=digest(*sorted(digest(name, code_of(one)) for name, one in fields.items())),
            fields=fields,
            edited_sql=(EditedSql(excerpts),) if excerpts else (),
        )

    def _bind(
        self, replaced: dict[str, Relation], explain: bool = True, excerpts: Excerpts | None = None
    ) -> Bound:
        def relation(name: str) -> Relation:
            table = self._key_of(name)
            if table not in self._inputs:
                matching = self._unit.wildcards.get(table)
                found = union_of(matching, self._lookup) if matching else self._lookup.relation(table)
                self._inputs[table] = found
            return replaced.get(table) or self._inputs[table]

        return self._script.bind(relation, explain=explain, excerpts=excerpts)

    def _with_reads(self, bound: BoundField) -> BoundField:
        """A field that could not be bound is taken to read each of the consumer's tables that it names."""
        if bound.is_bound:
            return bound
        words = set(WORD.findall(bound.text.lower()))
        tables = dict.fromkeys((*self._unit.reads, *map(self._key_of, self._script.reads)))
        spelled = (table for table in tables if is_named(last_part(table).rstrip("'"), words))
        return changed(bound, reads=tuple(dict.fromkeys((*bound.reads, *spelled))))

    def _column(self, bound: BoundField) -> Column:
        field = bound.field
        if bound.relation is None or not bound.is_bound:
            return self._unbound_column(bound)
        result = bound.relation
        values = sorted(column.value for column in result.columns)
        unlisted = [digest(part.seed, *part.tags) for part in result.unlisted]
        return Column(
            field.name,
            digest(result.rows, field.settings, *values, *unlisted),
            sources=bound.sources,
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
            found = [Fault("broken", "", field.broken.reason, field.line, field=field.name)]
        else:
            found = [] if field.unreadable else [self._fault(error, bound) for error in bound.errors]
        guess = field.guess
        return [fault.doubted(guess.reason, guess.remedy) for fault in found] if guess else found

    def _fault(self, error: SqlProblem, bound: BoundField) -> Fault:
        fault = Fault(error.kind, error.name, error.message, error.line, error.tables, field=bound.field.name)
        if error.kind == "unknown_column" and self._is_missing_in_any_dialect(error, bound):
            error = replace(error, rests_on="")
        if error.rests_on == "account":
            return changed(fault, evidence="inferred")
        if bound.field.is_templated and not (error.kind in _MISSING and error.tables):
            return fault.doubted(
                f"as far as its template is followed, {error.message}", "Review it yourself."
            )
        doubt = self._unit.doubt_about(error)
        return fault.doubted(*doubt) if doubt else fault

    def _is_missing_in_any_dialect(self, error: SqlProblem, bound: BoundField) -> bool:
        """Some dialects read quotes as a string, but not after a dot, nor if it was a column at the base."""
        tables = [table for table in error.tables if table in self._inputs]
        if any(error.name in self._lookup.diff(table).removed for table in tables):
            return True
        name = error.name.strip('"').lower()
        held = (column.name.strip('"').lower() for table in tables for column in self._inputs[table].columns)
        return f'."{name}"' in bound.text.lower() and name not in held


def is_same_consumer(sides: Sequence[CodeIndex], before: Definition, after: Definition) -> bool:
    """Whether its SQL is the same on both sides, as after an edit to a label. Then it need not be bound."""

    def logic(side: CodeIndex, definition: Definition) -> object:
        sql = side.rendering(definition).consumer
        if sql is None:
            return definition.fingerprint
        queries = [replace(one, file="", line=0, lines=()) for one in (*sql.shared, *sql.fields)]
        namespace = definition.consumer and definition.consumer.namespace
        defaults = (definition.dialect, definition.default_db, definition.default_schema, namespace)
        return queries, defaults, definition.depends_on

    return logic(sides[0], before) == logic(sides[1], after)


def is_named(column: str, words: set[str]) -> bool:
    return set(WORD.findall(column.lower())) <= words


def code_of(bound: BoundField) -> str:
    """All that defines a field, without its layout."""
    broken = bound.field.broken
    return digest(without_layout(bound.text), bound.field.settings, broken.reason if broken else "")
