"""What the binder takes and gives. Every record can be serialised with msgspec.

Names are in the spelling of `model.spelling`. Lines and columns count from 1.
"""

from collections.abc import Callable, Iterable
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fetched import has_affixes
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import EdgeType
from callisto_dagster.model.objects import object_kind

CoarseType = Literal["number", "text", "time", "boolean", "semi-structured", "unknown"]
Subtype = Literal[
    "IDENTITY", "TRANSFORMATION", "AGGREGATION",  # DIRECT
    "JOIN", "FILTER", "GROUP_BY", "SORT", "WINDOW", "CONDITIONAL",  # INDIRECT
]  # fmt: skip
WriteKind = Literal[
    "table", "view", "materialized_view", "dynamic_table", "clone",  # define the whole relation
    "insert", "overwrite", "merge", "update", "delete", "truncate", "copy",  # change its rows
    "unload", "rename", "swap", "alter", "drop",
    "stream", "semantic_view",
    "run",  # the running of a task, a pipe or an alert, apart from what it writes
    "object",  # defines a function, a task or the like: see `model.objects`
]  # fmt: skip
ErrorKind = Literal[
    "missing_table", "unknown_column", "ambiguous_column", "duplicate_column", "ungrouped_column",
    "uneven_set_operation", "misplaced_aggregate", "arity", "type", "syntax", "constraint",
]  # fmt: skip
NoteKind = Literal["unparsable", "unsupported", "limit", "unknown_table", "unresolved"]
RestsOn = Literal["", "dialect", "account"]
ClauseKind = Literal["filter", "join", "grouping", "having", "distinct", "qualify", "limit", "set_operation"]

BLIND_NOTES = frozenset({"unparsable", "unsupported", "limit"})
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
    """With `explain`: the last expression or clause on the route, without literals. Empty for a copy."""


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
    """What a table's definition demands of the statements that fill or alter it."""

    not_null: tuple[str, ...] = ()
    no_default: tuple[str, ...] = ()
    """The columns that are known to get no value unless a statement gives one."""
    used: tuple[tuple[str, str], ...] = ()
    """Each column that a key or a formula uses, with words for what uses it."""
    policies: tuple[Attachment, ...] = ()

    @property
    def required(self) -> list[str]:
        return [name for name in self.not_null if name in self.no_default]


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


class SqlProblem(Struct, frozen=True, order=True, gc=False):
    """An error (the engine would refuse this) or a note (we could not tell). Holds no SQL literal."""

    line: int
    column: int
    kind: ErrorKind | NoteKind
    name: str
    """The column, table or function concerned; may be empty."""
    message: str
    tables: tuple[str, ...] = ()
    """The tables in which a column was looked for, or that feed what is wrong."""
    rests_on: RestsOn = ""
    """What an error assumes: that the dialect is the right one, or a setting of the user's account."""


class Reference(Struct, frozen=True, order=True, gc=False):
    """A place where the script names a table's column, itself or through its CTEs. A star has column `*`."""

    table: str
    column: str
    line: int
    position: int


class Clause(Struct, frozen=True, gc=False):
    """One thing that decides rows: a conjunct of WHERE, HAVING or QUALIFY, a join, a GROUP BY, and so on."""

    kind: ClauseKind
    text: str
    """SQL with `?` for each literal and no table aliases, such as `status IN (?, ?)`."""
    fingerprint: str
    """A hash of the clause with its literals. It ignores layout, table aliases and upstream changes."""
    line: int
    columns: tuple[Source, ...] = ()
    """The table columns that it reads."""
    keys: tuple[str, ...] = ()
    """A join's conjuncts or a grouping's keys, each as `text` is."""
    on_time: bool = False
    """It compares a date or a time."""


class Location(Struct, frozen=True, gc=False):
    """The files that a COPY reads or writes. `name` stands for them in sources, reads and writes."""

    name: str
    """A stage as `@db.schema.stage`, or a URL without credentials."""
    path: str = ""
    """The folder inside a stage."""
    match_by_name: bool = False


class Write(Struct, frozen=True, gc=False, omit_defaults=True):
    """One statement's effect on one relation."""

    kind: WriteKind
    relation: Relation
    """The relation after the statement, with the sources of all that the script has put in it so far."""
    line: int
    reads: tuple[str, ...] = ()
    """The permanent tables read, also through temporary ones. The target counts only if a query reads it."""
    errors: tuple[SqlProblem, ...] = ()
    """The errors of the statement and of those that filled the temporary tables which it reads."""
    replaces: bool = False
    """CREATE OR REPLACE, or CREATE OR ALTER."""
    in_place: bool = False
    """An object of that name stays the same object, as with OR ALTER and IF NOT EXISTS."""
    copies_grants: bool = False
    holds: tuple[str, ...] = ()
    """What it is tied to by identity and not by name, as a stream is to its table."""
    star_over: tuple[str, ...] = ()
    """The tables whose columns a `*` passes into the result, if any."""
    location: Location | None = None
    other: str | None = None
    """The old name of a rename, the partner of a swap, the original of a clone."""
    renamed: tuple[tuple[str, str], ...] = ()
    """The columns that an ALTER renames, old name first."""

    @property
    def name(self) -> str:
        return self.relation.name


class Grant(Struct, frozen=True, gc=False):
    """One privilege that a GRANT gives or a REVOKE takes."""

    EVERYONE: ClassVar[str] = "everyone"

    privilege: str
    """Such as `select`, or `select on future views` for a schema. Having a role is `usage` of it."""
    name: str
    """The table, or the object with its kind."""
    grantee: str
    """Such as `role analyst`."""
    revokes: bool
    line: int
    writes_before: int
    """How many of the script's writes come before it."""


class SchemaOrDatabase(Struct, frozen=True, gc=False):
    kind: str
    """`schema` or `database`."""
    name: str


class Bound(Struct, gc=False, omit_defaults=True):
    """All that binding a script finds."""

    writes: list[Write] = []
    """In order. Temporary tables are traced through and do not appear."""
    results: list[Relation] = []
    """One for each bare SELECT that was given no target. Its name is empty."""
    unread_temporaries: list[Write] = []
    """Temporary tables that the script fills and never reads: a later script of the session may."""
    reads: list[str] = []
    """Canonical names of the tables read."""
    errors: list[SqlProblem] = []
    notes: list[SqlProblem] = []
    skipped: list[Skipped] = []
    """The statements and clauses that were recognised, may shape data, and went into no fingerprint."""
    grants: list[Grant] = []
    containers: list[SchemaOrDatabase] = []
    """The schemas and databases that it drops, renames, swaps or clones. See `Script.members`."""
    references: list[Reference] = []
    """With `explain`."""
    clauses: list[Clause] = []
    """With `explain`. Those of unused CTEs are left out."""

    @property
    def blind_spots(self) -> list[SqlProblem]:
        """The notes about SQL that was not understood. With any of them, fingerprints prove nothing."""
        return [note for note in self.notes if note.kind in BLIND_NOTES]

    @property
    def relations(self) -> dict[str, Relation]:
        """Each written relation as the script leaves it; a dropped one is `gone`."""
        return {write.name: write.relation for write in self.writes}


class Tables(Struct, frozen=True, gc=False):
    """The permanent tables of a script, as the lookup will be asked for them."""

    reads: tuple[str, ...]
    """Leaves out what the script itself has created by then."""
    writes: tuple[str, ...]
    """With the objects that it defines."""
    objects: tuple[str, ...] = ()
    """The objects that it may use. Any call of a function that sqlglot does not know is here."""
    owners: tuple[str, ...] = ()
    """The objects whose bodies it holds."""
    returns: str = ""
    """A fingerprint of what the procedure that it defines returns, whatever its tables hold."""

    @property
    def filled(self) -> list[str]:
        """Its writes, without the calls that it makes."""
        return [name for name in self.writes if object_kind(name) != "call"]


class TableAccess(Struct, frozen=True, gc=False):
    """What a script does to each table that it names, temporary ones included. Files are left out."""

    queried: tuple[str, ...]
    """The target of an UPDATE, DELETE or MERGE is here only if a query also reads it."""
    written: tuple[str, ...]
    dropped: tuple[str, ...]
    complete: bool
    """False if some of the SQL was not understood, so that tables may be missing."""
