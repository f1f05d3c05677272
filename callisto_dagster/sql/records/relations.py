"""A table as the binder sees it: its columns, their sources and fingerprints, and its constraints."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.model.fetched import has_affixes
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import EdgeType
from callisto_dagster.model.treatment import Treatment

CoarseType = Literal["number", "text", "time", "boolean", "semi-structured", "unknown"]
Subtype = Literal[
    "IDENTITY", "TRANSFORMATION", "AGGREGATION",  # DIRECT
    "JOIN", "FILTER", "GROUP_BY", "SORT", "WINDOW", "CONDITIONAL",  # INDIRECT
]  # fmt: skip
# A tag of `UnlistedColumns`: the listed names were taken from a later branch of a union, and may be wrong.
BORROWED_NAMES = "borrowed names"
# Another: a template names these columns after values that it fetches.
GENERATED = "generated"


class Source(Struct, frozen=True, order=True, gc=False, omit_defaults=True):
    """A column, of a table that the script reads, on which something depends."""

    table: str
    column: str
    type: EdgeType = "DIRECT"
    subtype: Subtype = "IDENTITY"
    path: str = ""
    """The field inside a VARIANT or struct column: `customer.id` for `$1:customer.id`. No array indexes."""
    masked: bool = False
    """Hashed, encrypted or counted on this route."""
    guessed: bool = False
    """One of several open tables that could hold the column; a note says where."""
    expression: str = ""
    """With `word_sources`: the last expression or clause on the route, without literals."""
    treatment: Treatment = "plain"


class Members(Struct, frozen=True, gc=False):
    """The value fingerprint of each member of a struct or an OBJECT, by its path."""

    of: str
    """The fingerprint of the whole. They no longer apply once that has changed."""
    values: tuple[tuple[tuple[str, ...], str], ...]

    def tagged(self, tag: str) -> "Members":
        return Members(digest(tag, self.of), tuple((path, digest(tag, fp)) for path, fp in self.values))


class Column(Struct, frozen=True, gc=False, omit_defaults=True):
    name: str
    value: str
    """Value fingerprint. It holds the same data as before if this and the relation's `rows` both agree."""
    type: CoarseType = "unknown"
    declared: str | None = None
    sources: tuple[Source, ...] = ()
    expression: str = ""
    """With `explain`: the last expression that computes it, free of literals. Empty for a plain copy."""
    line: int = 0
    """With `explain`: where the script computes or selects it."""
    fields: tuple[tuple[str, ...], ...] = ()
    """The path to each field of a struct that a query has built. `*` stands for an array's element."""
    members: Members | None = None


class UnlistedColumns(Struct, frozen=True, gc=False, omit_defaults=True):
    """The columns whose names are not known: those of an open table, or those that a `*` takes from one."""

    table: str | None
    """The table whose same-named column each of them copies. None in a declared relation."""
    seed: str
    tags: tuple[str, ...] = ()
    lacks: frozenset[str] = frozenset()
    united: bool = False
    """True for one branch of a union, where a column comes from every branch and not from just one."""
    position: int = 0
    """How many listed columns are known to come before these."""
    affixes: tuple[str, str] = ("", "")
    """The start and the end of each of their names, in lower case, where a template has made them."""

    def may_have(self, name: str) -> bool:
        return name not in self.lacks and (not any(self.affixes) or has_affixes(name, *self.affixes))

    def value_of(self, name: str) -> str:
        value = digest(self.seed, name, "")
        for tag in self.tags:
            value = digest(tag, value)
        return value


class Mask(Struct, frozen=True, gc=False):
    """What one policy does to a column or to the rows."""

    policy: str
    fp: str
    type: CoarseType = "unknown"
    """That of its first parameter."""
    reads_tags: bool = False


class Attachment(Struct, frozen=True, gc=False):
    """A policy or a tag that is set on a table."""

    kind: str
    """`tag`, or the kind of policy, such as `masking` or `row access`."""
    column: str
    """Empty for the whole table."""
    name: str
    masks: tuple[Mask, ...] = ()
    """A tag has one for each type."""
    uses: tuple[str, ...] = ()
    """The other columns that the policy is given."""
    value: str = ""


class Constraints(Struct, frozen=True, gc=False, omit_defaults=True):
    """What a table's definition demands of the statements that fill or alter it. Names are sorted."""

    not_null: tuple[str, ...] = ()
    no_default: tuple[str, ...] = ()
    """The columns that are known to get no value unless a statement gives one."""
    used: tuple[tuple[str, str], ...] = ()
    """Each column that a key or a formula uses, with words for what uses it."""
    policies: tuple[Attachment, ...] = ()

    @property
    def required(self) -> list[str]:
        no_default = set(self.no_default) if self.not_null else ()
        return [name for name in self.not_null if name in no_default]


class ObjectDefinition(Struct, frozen=True, gc=False, omit_defaults=True):
    """The CREATE statement of an object that is no table, for those who bind its body where they use it."""

    text: str
    dialect: str
    database: str | None = None
    schema: str | None = None
    """With `database`, the defaults for the names in its body."""
    signature: str = ""
    """What tells it from other overloads of the same name."""
    digest: str = ""
    """A hash of all that bears on results, which ignores layout and comments."""
    origin: str = ""
    """Where it is defined, for the caller's own use. No fingerprint holds it."""
    functions: frozenset[str] = frozenset()
    """What `parse` was given."""


class Relation(Struct, frozen=True, gc=False, omit_defaults=True):
    """A table, a view or a query's result. Make one with `declare`, or take it from a `Write`."""

    name: str
    """Canonical name: the sources and reads of whoever looks this relation up carry it."""
    columns: tuple[Column, ...] = ()
    rows: str = ""
    """Row fingerprint. When it differs, every column may differ."""
    row_sources: tuple[Source, ...] = ()
    """The INDIRECT sources that bear on every row."""
    keys: tuple[tuple[str, ...], ...] = ()
    """Provably unique sets of columns. An empty key means at most one row."""
    unlisted: tuple[UnlistedColumns, ...] = ()
    gone: bool = False
    join_chain: tuple[str, ...] = ()
    """Row fingerprint of the base input, then one for each LEFT JOIN that may multiply rows.

    Repeats are counted, so joining a table twice hashes differently from joining it once.
    """
    constraints: Constraints = Constraints()
    definitions: tuple[ObjectDefinition, ...] = ()
    """Set for an object that is no table. A routine has one for each overload."""
    options: tuple[tuple[str, str], ...] = ()
    """Such as a task's schedule, by name and in order. See `model.objects`."""

    def option(self, name: str) -> str:
        return next((value for key, value in self.options if key == name), "")

    @property
    def open(self) -> bool:
        """Whether it may have columns beyond those listed."""
        return bool(self.unlisted)

    @property
    def lacks(self) -> frozenset[str]:
        """The names that an open relation provably does not have."""
        if not self.unlisted:
            return frozenset()
        hidden = frozenset.intersection(*(part.lacks for part in self.unlisted))
        return hidden.difference(column.name for column in self.columns)

    def lacking(self, names: Iterable[str]) -> "Relation":
        """A copy in which reading these names is an error, though the relation stays open."""
        lost = frozenset(names)
        return replace(
            self,
            columns=tuple(column for column in self.columns if column.name not in lost),
            unlisted=tuple(replace(part, lacks=part.lacks | lost) for part in self.unlisted),
        )

    def named(self, name: str) -> "Relation":
        return replace(self, name=name)

    def column(self, name: str) -> Column | None:
        """A listed column, else the unlisted one of an open relation, else None. Takes linear time."""
        for column in self.columns:
            if column.name == name:
                return column
        parts = [part for part in self.unlisted if part.may_have(name)]
        if not parts:
            return None
        values = [part.value_of(name) for part in parts]
        guessed = len({part.table for part in parts}) > 1 and not all(part.united for part in parts)
        sources = {Source(part.table, name, guessed=guessed) for part in parts if part.table}
        return Column(name, digest(*values) if values[1:] else values[0], sources=tuple(sorted(sources)))

    @property
    def fingerprint(self) -> str:
        """A hash of all that a query over it can depend on: ordered names, types, values, rows and keys."""
        return digest(
            repr((self.gone, self.rows, self.keys, self.constraints.required, self.constraints.used)),
            *(f"{c.name!r} {c.value} {c.type} {c.declared}" for c in self.columns),
            *(repr((part.seed, part.tags, part.position, sorted(part.lacks))) for part in self.unlisted),
            *(f"{one.database} {one.schema} {one.signature} {one.digest}" for one in self.definitions),
            *(f"{name} {value}" for name, value in self.options),
        )


Lookup = Callable[[str], Relation | None]
"""Takes a dotted name, with as many parts as the SQL and the defaults give. None means unknown.

The name of an object that is no table also holds its kind: see `model.objects`.
"""
