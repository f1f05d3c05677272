"""What binding a script finds: its writes, grants and problems."""

from typing import ClassVar, Literal

from msgspec import Struct

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.objects import object_kind
from callisto_dagster.sql.records.relations import Relation, Source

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


class ConstantCall(Struct, frozen=True, gc=False):
    """A CALL's arguments, with None for each that is not a constant."""

    procedure: str
    """The last part of its name."""
    positional: tuple[str | None, ...]
    named: tuple[tuple[str, str | None], ...]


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
    calls: tuple[ConstantCall, ...] = ()
    is_complete: bool = True
    """False if some of the SQL was not understood. What the procedures that it calls do does not count."""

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
