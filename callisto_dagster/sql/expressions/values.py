"""The binder's working values: a graph from each result down to the table columns behind it."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.treatment import Treatment
from callisto_dagster.sql.records import CoarseType, Members, Relation, Source, UnlistedColumns

# What a value does with its inputs. CARRY transforms but keeps the fields; from JOIN on they are INDIRECT.
COPY, CARRY, COMPUTE, AGGREGATE, JOIN, FILTER, GROUP_BY, SORT, WINDOW, CONDITIONAL = range(10)

ANY_FIELD = "*"
OUTER = "outer"
ONE_ROW = digest("one row")
AMBIGUOUS = -1
MAX_KEYS = 16


class Value(Struct, eq=False):
    fp: str
    inputs: Sequence["Value"] = ()
    role: int = COPY
    type: CoarseType = "unknown"
    node: exp.Expr | None = None
    declared: str | None = None
    origin: Source | None = None
    """Set on a table's own column. With an empty column name it stands for the table's rows."""
    treatment: Treatment = "plain"
    path: tuple[str, ...] = ()
    """The fields that it takes out of its input."""
    field: str | None = None
    """The field under which it puts its input into a struct or an array."""
    generated: bool = False
    """A table function gives many of these for the same inputs."""
    fields: tuple[tuple[str, ...], ...] = ()
    """See `Column.fields`."""
    members: Members | None = None


Key = frozenset[str]
"""The fingerprints of values that together tell the rows apart."""


def tagged(value: Value, tag: str) -> Value:
    """The same column with a tag in its fingerprint, to tell it from other uses of its table in one query."""
    members = value.members and value.members.tagged(tag)
    return Value(digest(tag, value.fp), (value,), COPY, value.type, None, value.declared, members=members)


def with_role(role: int, values: Sequence[Value], node: exp.Expr | None = None) -> Value:
    """Groups values under one role, such as FILTER or WINDOW, which makes them INDIRECT sources."""
    return Value(digest(*[value.fp for value in values]), values, role, "unknown", node)


def united(values: Sequence[Value], fp: str) -> Value:
    """A value that is one of several, as in a union."""
    types = {value.type for value in values if not isinstance(value.node, exp.Null)}
    declared = {value.declared for value in values}
    coarse = types.pop() if len(types) == 1 else "unknown"
    return Value(fp, values, COPY, coarse, None, declared.pop() if len(declared) == 1 else None)


class Unlisted(Struct, frozen=True):
    """The unlisted columns of an open relation. Each gets a value when a query names it."""

    spec: UnlistedColumns
    via: Value | None = None
    """For a table function: the value whose fields they are."""

    def value(self, name: str, guessed: bool = False) -> Value:
        fp = self.spec.value_of(name)
        if self.via is not None:
            return Value(fp, (self.via,), CARRY, path=(name,))
        table = self.spec.table
        return Value(fp, origin=Source(table, name, guessed=guessed) if table else None)

    def changed(self, **changes: object) -> "Unlisted":
        return Unlisted(replace(self.spec, **changes), self.via)

    def all(self) -> Value:
        """One value that stands for all these columns, as `*` does."""
        value = self.value("*")
        value.fp = digest(value.fp, *sorted(self.spec.lacks))
        return value


class Rel(Struct, eq=False):
    """A relation while it is being bound."""

    names: list[str]
    values: list[Value]
    rows: str
    control: Value
    """A value whose inputs are the tables read and whatever decides the rows: joins, filters and grouping."""
    keys: Sequence[Key] = ()
    unlisted: Sequence[Unlisted] = ()
    order: str = ""
    """Fingerprint of its ORDER BY, which matters only to a reader that depends on row order."""
    table: str | None = None
    """Set where this is a table as read, not a query."""
    stars: tuple[str, ...] = ()
    element: Value | None = None
    """What its bare alias means, where that is not the whole row: an array's element."""
    positions: dict[str, int] | None = None
    passed: frozenset[str] = frozenset()
    """In a step of a frame: the tests that its rows have passed, which a later filter may repeat."""
    join_chain: tuple[str, ...] = ()
    """See `Relation.join_chain`."""
    inputs: Sequence[Any] = ()
    """For a step of a DataFrame whose earlier steps stay visible: its `Input`s. See `earlier_steps`."""

    def index(self) -> dict[str, int]:
        if self.positions is None:
            self.positions = dict(zip(self.names, range(len(self.names)), strict=True))
            if len(self.positions) < len(self.names):
                for at, name in enumerate(self.names):
                    if self.positions[name] != at:
                        self.positions[name] = AMBIGUOUS
        return self.positions

    def with_columns(self, names: list[str], values: list[Value]) -> "Rel":
        return replace(self, names=names, values=values, positions=None)

    def without(self, names: set[str]) -> "Rel":
        kept = [at for at, name in enumerate(self.names) if name not in names]
        unlisted = [part.changed(lacks=part.spec.lacks | names, position=0) for part in self.unlisted]
        values = [self.values[at] for at in kept]
        return Rel([self.names[at] for at in kept], values, self.rows, self.control, unlisted=unlisted)

    def everything(self) -> list[Value]:
        return [*self.values, *(part.all() for part in self.unlisted)] if self.unlisted else self.values

    def layout(self) -> str:
        """A hash of every column and its position, for queries that use an open relation by position."""
        places = [str(part.spec.position) for part in self.unlisted]
        return digest(self.rows, *places, *[value.fp for value in self.everything()])

    def placed(self) -> int:
        """How many leading columns have a known position."""
        return min((part.spec.position for part in self.unlisted), default=len(self.names))

    def unlisted_value(self, name: str, guessed: bool = False) -> Value | None:
        parts = [part for part in self.unlisted if part.spec.may_have(name)]
        if len(parts) < 2:
            return parts[0].value(name, guessed) if parts else None
        values = [part.value(name, guessed or self.unsure(name)) for part in parts]
        return Value(digest(*[value.fp for value in values]), values)

    def unsure(self, name: str) -> bool:
        """Whether several tables could be the one that has this unlisted column."""
        parts = [part.spec for part in self.unlisted if part.spec.may_have(name)]
        return len({part.table for part in parts}) > 1 and not all(part.united for part in parts)

    def get(self, name: str) -> Value | None:
        at = self.index().get(name)
        if at is None:
            return self.unlisted_value(name)
        return self.values[self.names.index(name) if at == AMBIGUOUS else at]


def rel_of(relation: Relation) -> Rel:
    """A table as a query reads it. Its columns are their own sources, and keep their fingerprints."""
    table = relation.name
    names = [column.name for column in relation.columns]
    values = [
        Value(
            c.value,
            (),
            COPY,
            c.type,
            None,
            c.declared,
            Source(table, c.name),
            fields=c.fields,
            members=c.members,
        )
        for c in relation.columns
    ]
    rel = Rel(names, values, relation.rows, Value("", origin=Source(table, "")), table=table)
    rel.join_chain = relation.join_chain
    specs = [part for part in relation.unlisted if not any(part.affixes)]
    if len(specs) > 1:
        seed = digest(*(part.value_of("*") for part in specs))
        lacks = replace(relation, unlisted=tuple(specs)).lacks
        specs = [UnlistedColumns(None, seed, lacks=lacks, position=min(part.position for part in specs))]
    specs += [part for part in relation.unlisted if any(part.affixes)]
    rel.unlisted = tuple(Unlisted(replace(spec, table=table, united=False)) for spec in specs)
    if relation.keys:
        keys = ([rel.get(name) for name in key] for key in relation.keys)
        rel.keys = [frozenset(value.fp for value in key if value) for key in keys if all(key)]
    return rel


# Keyed by `id()`, since hashing a relation is as slow as `rel_of`. An entry keeps its relation alive.
_PREPARED: dict[int, tuple[Relation, Rel]] = {}
_MAX_PREPARED = 256


def shared_rel_of(relation: Relation) -> Rel:
    """`rel_of`, made once for all the statements that read a table. It must not be changed."""
    entry = _PREPARED.get(id(relation))
    if entry is None:
        if len(_PREPARED) >= _MAX_PREPARED:
            _PREPARED.clear()
        entry = _PREPARED[id(relation)] = (relation, rel_of(relation))
    return entry[1]


def opaque(fp: str, via: Value | None = None) -> Rel:
    """A relation of which nothing is known but what feeds it."""
    control = Value("", (via,) if via else (), JOIN)
    return Rel([], [], fp, control, unlisted=(Unlisted(UnlistedColumns(None, fp), via),))
