"""The records of the analysis. A unit is anything that runs and writes tables: a model, a script, a job.

Every table here is identified by its key from `propagate.names`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from typing import Protocol

from msgspec.structs import replace

from callisto_dagster.impact.propagate.relation_diff import RelationDiff, by_name
from callisto_dagster.model.code import Mode, Rendering, Skipped, Unreadable, Variant
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import EdgeType, Evidence
from callisto_dagster.sql import (
    Bound,
    Clause,
    Column,
    Excerpts,
    Relation,
    SqlProblem,
    UnlistedColumns,
    WriteKind,
)
from callisto_dagster.sql.expressions.members import merged_members
from callisto_dagster.sql.expressions.values import Value
from callisto_dagster.sql.fields import BoundField
from callisto_dagster.sql.rows.study import RowStudy

VIEW_KINDS: frozenset[WriteKind] = frozenset({"view", "materialized_view", "dynamic_table"})
CREATING_KINDS: frozenset[WriteKind] = VIEW_KINDS | {"table", "clone", "object", "stream", "semantic_view"}


@dataclass(frozen=True, slots=True)
class Dependency:
    """An input column, or a whole input table when `column` is None."""

    table: str
    column: str | None
    type: EdgeType = "DIRECT"
    evidence: Evidence = "parsed"
    # The nested field that is read in the input, and the one that is filled in the output.
    field: str = ""
    into: str = ""
    copies: bool = False


@dataclass(frozen=True)
class Fault:
    """Why a unit cannot run. If the base has a fault with the same `key`, the change did not cause it."""

    kind: str
    name: str
    message: str
    line: int | None = None
    tables: tuple[str, ...] = ()
    evidence: Evidence = "parsed"
    # The guess that the fault rests on, if any, and how the user can confirm it.
    doubt: Unreadable | None = None
    # The one field that fails, for a consumer that code defines.
    field: str | None = None
    # The file of `line`, if that is not the unit's own; and its repository, if that is another one.
    file: str = ""
    repository: str = ""

    @property
    def key(self) -> tuple[str, str, str | None]:
        return self.kind, self.name, self.field

    def doubted(self, reason: str, remedy: str) -> "Fault":
        return changed(self, evidence="inferred", doubt=self.doubt or Unreadable("", reason, remedy))


@dataclass(frozen=True)
class LostGrant:
    """`privilege` and `grantee` are empty where an object loses grants that are not known."""

    privilege: str
    grantee: str
    file: str
    by_replacement: bool = False


def guessed_dialect(dialect: str) -> tuple[str, str]:
    return f"it fails only if it is {dialect} SQL, which nothing states", "Set `dialect` for this repository."


@dataclass(frozen=True)
class Rendered:
    """A model's rendering on one side, with a function that binds other renderings on that side."""

    rendering: Rendering
    build: Callable[[Rendering], "Output"]


@dataclass(frozen=True)
class EditedSql:
    """What it takes to quote one script of an edited unit."""

    excerpts: Excerpts
    # The table after each statement that writes it.
    relations: Sequence[Relation] = ()
    mode: Mode = "full"


@dataclass(frozen=True)
class Rebinding:
    """A script as one side bound it, to be bound again with a `RowStudy`."""

    inputs: Mapping[str, Relation]
    bind: Callable[[Mapping[str, Relation], RowStudy], Bound]
    file_line: Callable[[int], int]


@dataclass(eq=False)
class Output:
    """What one unit does to one table, on one side."""

    unit: "Unit"
    table: str
    relation: Relation
    kinds: frozenset[WriteKind] = frozenset()
    # Each table that must have been built first, with the evidence for that.
    reads: Mapping[str, Evidence] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    # Further dependencies of each column (None for the rows), beyond the relation's own sources.
    links: Mapping[str | None, list[Dependency]] = field(default_factory=dict)
    unreadable: Unreadable | None = None
    # The text that runs. Comparing it tells an edit from a change that only passes through.
    code: str = ""
    # The SQL of an ordinary run: for an incremental model, that of its incremental mode.
    sql: str = ""
    clauses: tuple[Clause, ...] = ()
    # The full build, then any incremental run; none where a hook changes the table too.
    scripts: tuple[Rebinding, ...] = ()
    # The settings that also decide its rows.
    row_settings: str = ""
    # For an incremental model: a hash of those settings and of the rows of its full build.
    full_build_rows: str = ""
    # Some of a model's SQL was left unbound: see `propagate.upstream`.
    is_partial: bool = False
    edited_sql: tuple[EditedSql, ...] = ()
    line: int | None = None
    # The names in the arguments of unknown macros.
    opaque: frozenset[str] = frozenset()
    # Whether it is a Snowflake view whose `*` is fixed at creation; and whether it says OR REPLACE.
    frozen_star: bool = False
    replaces: bool = False
    # Whether a new object takes the place of any earlier one; and what it is tied to by identity.
    recreates: bool = False
    holds: tuple[str, ...] = ()
    lost_grants: tuple[LostGrant, ...] = ()
    # Changed columns that a job reads with logic that we cannot see, and that no edge follows.
    unmatched: tuple[Dependency, ...] = ()
    # A model's hooks that are not followed; and those among them that write other tables.
    unseen_hooks: tuple[Variant, ...] = ()
    foreign_hooks: tuple[Variant, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    rendered: Rendered | None = None
    # Why a column (None for the rows) differs, if it does so only in an untaken template branch.
    in_branches: Mapping[str | None, str] = field(default_factory=dict)
    unread_branches: tuple[Skipped, ...] = ()
    # What its hooks copy out to files.
    unloads: tuple[Relation, ...] = ()
    # It loads records by field name, so a missing field gives NULL and no error.
    loads: bool = False
    # The fields of a consumer that code defines, by name.
    fields: Mapping[str, BoundField] | None = None

    @property
    def is_unbound(self) -> bool:
        """Whether none of the SQL that writes the table could be read."""
        return bool(self.unreadable) and not self.kinds

    @property
    def syntax_faults(self) -> tuple[Fault, ...]:
        return tuple(fault for fault in self.faults if fault.kind == "syntax")


@dataclass(frozen=True)
class TableState:
    """A table after some of its writers."""

    relation: Relation
    # The writes that still affect it, in order.
    outputs: tuple[Output, ...] = ()

    @property
    def is_ephemeral(self) -> bool:
        return any(output.unit.kind == "ephemeral" for output in self.outputs)


class TableLookup(Protocol):
    """The tables as one unit sees them when it runs."""

    def relation(self, table: str) -> Relation: ...

    def for_template(self, table: str) -> Relation:
        """Never a stub, since a template may write other SQL for a column of unknown type."""

    def diff(self, table: str) -> RelationDiff:
        """How the table differs from the base. Empty on the base itself."""

    def at_base(self, table: str) -> Relation:
        """The table as the same unit would see it at the base."""

    def base_state(self, table: str) -> TableState | None:
        """The table as the base leaves it; None on the base itself."""

    def is_only_documented(self, table: str, column: str) -> bool:
        """Whether nothing but a source's description says that the table has the column."""


class Unit(ABC):
    """A unit that the change leaves alone is the same object on both sides, so its bindings are reused."""

    id: str
    # What to call it in a sentence.
    name: str
    kind = "table"
    file: str | None = None
    owners: tuple[str, ...] = ()
    # Its definition differs between the sides, though it may still render the same.
    differs = False
    # A migration's place in the order; it runs only once.
    sequence: int | None = None
    # A migration that production has already applied.
    is_applied = False
    stale = False
    # Whether deployment or its schedule runs it again, and so recreates its views.
    reruns = True
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    # For each wildcard table that it reads, the tables that match.
    wildcards: dict[str, Sequence[str]] = {}
    # It only tests data.
    is_check = False
    is_dialect_guessed = False
    # For an object that only the warehouse account holds: its kind, such as task.
    in_account = ""
    # The tool of a consumer that code defines, such as looker.
    tool = ""
    # See `sql.bind`.
    bound_per_call: Container[str] = ()

    @property
    def deploys(self) -> bool:
        """Whether it is a migration, or sets up tasks, streams and the like that go on working after it."""
        return False

    def evidence_of(self, table: str) -> Evidence:
        """How sure we are that the name in its SQL means this table."""
        return "parsed"

    def doubt_about(self, error: SqlProblem) -> tuple[str, str] | None:
        """The guess that the error rests on, if any, and how the user can confirm it."""
        return None

    def is_real(self, fault: Fault) -> bool:
        """False for a fault that only our own rendering of the SQL has."""
        return True

    def creates(self, table: str) -> bool:
        """Whether it defines the whole table, as against adding to or altering one that exists."""
        return False

    def alters(self, table: str) -> bool:
        """Whether it changes the table's shape and puts no rows in it."""
        return False

    @abstractmethod
    def run(self, lookup: TableLookup) -> list[Output]: ...

    def may_read(self, table: str) -> bool:
        return table in self.reads or table in self.writes


def rehashed(relation: Relation, salt: str, columns: Iterable[str] = (), *, rows: bool = False) -> Relation:
    """Gives these columns new value fingerprints, and the relation a new row fingerprint if `rows`."""
    listed = {column.name for column in relation.columns}
    names = dict.fromkeys(columns)
    unlisted = [found for name in names if name not in listed and (found := relation.column(name))]
    # Take them out of the unknown columns, or they would look like new columns beside a `*`.
    relation = relation.lacking(column.name for column in unlisted)
    every = (*relation.columns, *unlisted)
    return replace(
        relation,
        columns=tuple(replace(c, value=digest(salt, c.value)) if c.name in names else c for c in every),
        rows=digest(salt, relation.rows) if rows else relation.rows,
        keys=() if rows else tuple(key for key in relation.keys if names.keys().isdisjoint(key)),
    )


def unknown_after(relation: Relation, salt: str) -> Relation:
    """The table after an edit to unreadable code: its rows may differ, and it may have more columns."""
    unlisted = relation.unlisted or (UnlistedColumns(None, salt, position=len(relation.columns)),)
    return replace(rehashed(relation, salt, rows=True), unlisted=unlisted, gone=False)


def combined(earlier: Relation, later: Relation) -> Relation:
    """The later relation, with fingerprints that change if either of the two writers changes."""
    before = by_name(earlier)
    columns = tuple(_of_both(before.get(column.name, column), column) for column in later.columns)
    rows = later.rows if earlier.rows == later.rows else digest(earlier.rows, later.rows)
    return replace(later, columns=columns, rows=rows)


def _of_both(earlier: Column, later: Column) -> Column:
    if earlier.value == later.value:
        return later
    value = digest(earlier.value, later.value)
    if earlier.members is None and later.members is None:
        return replace(later, value=value)
    parts = [Value(one.value, members=one.members) for one in (earlier, later)]
    return replace(later, value=value, members=merged_members(value, parts))


def with_other_definition(relation: Relation, other: Relation) -> Relation:
    """An object that is defined twice, so that a change to either definition shows."""
    differing = {(f"other {name}", value) for name, value in other.options if relation.option(name) != value}
    return replace(
        combined(other, relation),
        options=tuple(sorted(differing.union(relation.options))),
        definitions=(*other.definitions, *relation.definitions),
    )
