"""Binds a reader's SQL by itself, and tells whether an edit makes it give what it gave before the rename."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from callisto_dagster.fix.renames import ColumnRenames, Path, with_old_names
from callisto_dagster.fix.text import NewName
from callisto_dagster.impact import Analysis
from callisto_dagster.impact.propagate.writer_index import BASE, HEAD
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.unit import CREATING_KINDS
from callisto_dagster.model.code import Rendering
from callisto_dagster.model.objects import ROUTINE_KINDS, object_kind
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.dbt.templates.queries import TableShapes
from callisto_dagster.sql import Bound, Relation
from callisto_dagster.sql.fields import FieldScript

# Gives a table by its key.
Tables = Callable[[str], Relation | None]


@dataclass(frozen=True)
class Result:
    """What one statement gives."""

    relation: Relation
    # The table that it defines, if it does.
    table: str | None = None
    # False for a test, a check or a dashboard's field, of which only the values count.
    has_names: bool = True

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.relation.columns]


@dataclass
class ReaderOutcome:
    results: list[Result] = field(default_factory=list)
    # The kind and the name of each error, and of each piece that could not be bound.
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)
    # The tables' columns that it names, if it was bound with `explain`.
    columns: set[tuple[str, str]] = field(default_factory=set)

    def add(self, bound: Bound, table: str | None, has_names: bool) -> None:
        self.errors.update((one.kind, one.name) for one in (*bound.errors, *bound.blind_spots))
        self.columns.update((one.table, one.column) for one in bound.references)
        for write in (write for write in bound.writes if not object_kind(write.name)):
            defined = write.name if has_names and write.kind in CREATING_KINDS else None
            self.results.append(Result(write.relation, defined, has_names))
        self.results += [Result(one, table, has_names) for one in bound.results]
        self.results += [Result(one.relation) for one in bound.unread_temporaries]


class AffectedReader:
    """A definition at the head that the change reaches."""

    def __init__(self, units: list[DefinedUnit], analysis: Analysis) -> None:
        self.definition, self.file = units[0].definition, units[0].definition.file
        self.key_of = units[0].key_of
        self.writes = list(dict.fromkeys(table for unit in units for table in unit.writes))
        self.tables = {*self.writes, *(table for unit in units for table in unit.reads)}
        self.files = {self.file}
        self._code = analysis.index.repository.sides[HEAD]
        base = analysis.index.repository.sides[BASE].codebase
        self.is_applied = self.definition.kind == "migration" and self.definition.id in base.definitions
        pairs = filter(None, map(analysis.propagation.pairs.get, self.writes))
        self.fails = any(output.unit in units for pair in pairs for output, _ in pair.faults)
        self._built = self.writes[0] if self.definition.target else None
        for output in (o for table in self.writes for o in analysis.propagation.head.state(table).outputs):
            if output.unit in units:
                self.tables.update(output.reads)
        if self.definition.subject and not self.definition.unique_id:
            # An audit gets its arguments from its model's file.
            tested = analysis.propagation.head.state(self.key_of(self.definition.subject))
            self.files.update(output.unit.file for output in tested.outputs if output.unit.file)
        if self.definition.consumer and (sql := self._code.rendering(self.definition).consumer):
            self.files.update(one.file for one in (*sql.shared, *sql.fields))

    def render(self, codebase: Codebase, tables: Tables) -> Rendering:
        """Its SQL in any version of the head. A macro such as `star` sees the columns of `tables`."""
        shapes = TableShapes(lambda name: tables(self.key_of(name)))
        if definition := codebase.definition(self.definition.id):
            return codebase.render(definition, shapes)
        return self._code.codebase.render(self.definition, shapes)

    def bind(
        self, rendering: Rendering, tables: Tables, undone: ColumnRenames | None = None, explain: bool = False
    ) -> ReaderOutcome:
        """`undone` has the model's own renames, if its settings and hooks are to see the old names."""
        definition, outcome = self.definition, ReaderOutcome()
        own: dict[str, Relation] = {}

        def lookup(name: str) -> Relation | None:
            key = self.key_of(name)
            return own.get(key) or tables(key)

        if rendering.consumer:
            defaults = definition.default_db, definition.default_schema
            script = FieldScript(rendering.consumer, definition.dialect, *defaults)
            outcome.add(script.bind(lookup, explain=explain), None, has_names=False)
        for variant in rendering.variants:
            bound = self._code.statements(definition, variant).bind(lookup, explain=explain)
            is_build = variant.mode in ("full", "incremental") and definition.kind != "test"
            built = self._built if variant.mode == "full" and not bound.writes else None
            outcome.add(bound, built, has_names=is_build)
            if built and bound.results and definition.kind == "model":
                own[built] = with_old_names(bound.results[-1].named(built), undone or {})
        return outcome


def reached_readers(analysis: Analysis) -> list[AffectedReader]:
    """Each after those that it reads, as far as there is such an order."""
    order = analysis.propagation.head.order
    outputs = (output for pair in analysis.propagation.pairs.values() for output in pair.head.outputs)
    units: dict[str, dict[DefinedUnit, None]] = {}
    for output in sorted(outputs, key=lambda output: order.get(output, 0)):
        if isinstance(output.unit, DefinedUnit) and output.unit.file:
            units.setdefault(output.unit.definition.id, {})[output.unit] = None
    return [AffectedReader(list(found), analysis) for found in units.values()]


def head_table(analysis: Analysis, key: str) -> Relation | None:
    """A routine counts as unknown, since the failure of its body is not for its callers to mend."""
    return None if object_kind(key) in ROUTINE_KINDS else analysis.propagation.head.state(key).relation


@dataclass(frozen=True)
class Goal:
    """What a reader must give: its outcome on the head's tables with the renames undone."""

    wanted: ReaderOutcome
    # Its outcome on the head's tables as they are.
    unmended: ReaderOutcome
    names: tuple[NewName, ...] = ()
    # A `*` may not pass a new name on.
    keeps_names: bool = False
    # False where it binds on neither version of its tables, as when its author has mended half of it.
    has_values: bool = True

    def distance(self, outcome: ReaderOutcome) -> tuple[int, int]:
        """The number of errors too many, then that of other differences. (0, 0) is the proof."""
        errors = (self._by_old_name(outcome.errors) - self._by_old_name(self.wanted.errors)).total()
        differences = abs(len(outcome.results) - len(self.wanted.results))
        for at, (wanted, found) in enumerate(zip(self.wanted.results, outcome.results, strict=False)):
            differences += _differing_values(wanted.relation, found.relation) if self.has_values else 0
            differences += self._differing_names(at, wanted, found) if wanted.has_names else 0
        return errors, differences

    def is_met(self, outcome: ReaderOutcome) -> bool:
        return self.distance(outcome) == (0, 0)

    def passed_on(self, outcome: ReaderOutcome) -> dict[str, ColumnRenames]:
        """The renames in the tables that the reader defines."""
        found: dict[str, ColumnRenames] = {}
        for wanted, result in zip(self.wanted.results, outcome.results, strict=False):
            if result.table:
                found[result.table] = dict(self._renamed(wanted.relation, result.relation))
        return found

    def _renamed(self, before: Relation, after: Relation) -> Iterable[tuple[Path, NewName]]:
        olds, news = _paths(before), _paths(after)
        for name in self.names:
            for path in (path for path in olds if path[-1] == name.old):
                new = (*path[:-1], name.new)
                if new in news and (path not in news or olds[path] == news[new] != news[path]):
                    yield path, name

    def _by_old_name(self, errors: Counter[tuple[str, str]]) -> Counter[tuple[str, str]]:
        olds = {name.new: name.old for name in self.names}
        return Counter((kind, olds.get(name, name)) for kind, name in errors.elements())

    def _differing_names(self, at: int, wanted: Result, found: Result) -> int:
        unmended = self.unmended.results[at].names if at < len(self.unmended.results) else wanted.names
        renames = {(name.old, name.new) for name in self.names}
        count = 0
        for place, (old, new) in enumerate(zip(wanted.names, found.names, strict=False)):
            is_starred = old not in unmended or unmended[place : place + 1] == [new]
            may_pass = (old, new) in renames and is_starred and not (self.keeps_names and _is_own(wanted))
            count += old != new and not may_pass
        return count


def _is_own(result: Result) -> bool:
    """False for a table that the reader only fills, and whose names are not its to keep."""
    return bool(result.table) or not result.relation.name


def _differing_values(wanted: Relation, found: Relation) -> int:
    def unlisted(relation: Relation) -> object:
        return [(part.seed, part.tags, part.position) for part in relation.unlisted]

    values = sum(old.value != new.value for old, new in zip(wanted.columns, found.columns, strict=False))
    widths = abs(len(wanted.columns) - len(found.columns))
    return values + widths + (wanted.rows != found.rows) + (unlisted(wanted) != unlisted(found))


def _paths(relation: Relation) -> Mapping[Path, str]:
    """The value fingerprint of each column, and of each field in one."""
    found: dict[Path, str] = {(column.name,): column.value for column in relation.columns}
    for column in relation.columns:
        found |= {
            (column.name, *path): one for path, one in (column.members.values if column.members else ())
        }
    return found


def without_unlisted(relation: Relation, names: Iterable[str]) -> Relation:
    """The table, with none of these names among its unknown columns."""
    lost = frozenset(names)
    return replace(
        relation, unlisted=tuple(replace(one, lacks=one.lacks | lost) for one in relation.unlisted)
    )
