"""What a source tree defines, in terms that do not depend on the tool that builds it.

Relation and column names are spelled by `model.spelling`; a relation may have fewer than three parts.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct, field

from callisto_dagster.model.cache import Cache
from callisto_dagster.model.graph import ConsumerKind
from callisto_dagster.model.tree import Tree

Kind = Literal[
    "script",  # a SQL file, templated or not, or the SQL literals of a Python file
    "migration",  # a script that runs once, in the order of `Definition.sequence`
    "model",  # a SELECT that its tool builds into `target`; dbt's snapshots too
    "seed",  # a table loaded from a file; `columns` lists all of its columns
    "source",  # a table that something else builds; `columns` lists only the documented ones
    "test",  # a SELECT that must keep binding; it builds nothing
    "avro",  # an `.avsc` file; its one variant holds the file's text
    "consumer",  # it reads tables and builds none, such as a dashboard; see `Consumer`
]
SCRIPT_KINDS: tuple[Kind, ...] = ("script", "migration")
Mode = Literal[
    "full",
    "incremental",
    "hook",  # runs before the build
    "post_hook",
    "check",  # a query that must bind for the build to succeed, such as a merge's predicate; it fills nothing
]
# Where a dialect comes from: `sql` if the repository's SQL proves it, `guess` if it only hints.
DialectSource = Literal["option", "catalog", "profile", "sql", "guess", "default"]


class DeclaredColumn(Struct, frozen=True):
    name: str
    type: str | None = None
    line: int | None = None


class Skipped(Struct, frozen=True, kw_only=True):
    """A piece of code that may shape data and that no fingerprint covers, such as a REVOKE.

    It is harmless while base and head hold the same piece. If only one side holds it, it counts as unread.
    """

    what: str  # a noun phrase with no literal in it: "the setting `target_lag`"
    digest: str  # of its content, blind to layout and comments
    line: int | None = None
    file: str = ""  # empty where the caller knows it
    remedy: str = "Review it yourself."
    # The only table that it can affect, if there is one. It needs no review when that table is new.
    table: str | None = None
    only_if_lost: bool = False  # gaining it is harmless, as with a GRANT
    # It counts only where both sides have a piece of this `what`, and only the head has this digest.
    only_if_changed: bool = False
    unless_defined: str | None = None  # an object; if its definition is known, the piece is read after all
    is_access: bool = False  # it gives or takes grants, which a review of a script compares by themselves


class Incremental(Struct, frozen=True):
    """How a table that keeps its earlier rows takes new ones."""

    unique_key: tuple[str, ...] = ()
    on_schema_change: str = "ignore"
    strategy: str | None = None  # its settings, as text to compare; None for the defaults
    setting: str = ""  # how its tool writes `on_schema_change`, if not as dbt does
    is_rebuilt: bool = False  # its tool builds the whole table again when its definition changes


class Contract(Struct, frozen=True):
    """The exact columns that a model must have, or its build fails."""

    file: str
    columns: tuple[DeclaredColumn, ...]


class Consumer(Struct, frozen=True):
    """What a definition of the kind `consumer` is. It is reported as the dataset `tool`/`Definition.name`."""

    tool: str  # such as looker, tableau or dbt
    kind: ConsumerKind
    # What else query history, the registry or an exposure may call it, such as a title or an id.
    other_names: tuple[str, ...] = ()
    url: str | None = None
    # The tool's name for the warehouse that it reads, such as a Looker connection or a server's host.
    connection: str | None = None
    namespace: str | None = None  # that warehouse's, if the config or the tool's own files state it
    # For each query that it sends, the sorted names of its columns, joined by commas.
    signatures: tuple[str, ...] = ()


class Definition(Struct, frozen=True, kw_only=True):
    """One thing that the tree defines, as far as can be told without rendering it."""

    id: str  # the same on both sides of a change
    kind: Kind
    name: str
    file: str
    fingerprint: str  # of the item and all that it calls: where it is equal, so is the rendering
    dialect: str
    line: int = 1
    target: str | None = None  # for a script, what a bare SELECT builds; its other statements name their own
    default_db: str | None = None
    default_schema: str | None = None
    depends_on: tuple[str, ...] = ()  # the relations that it declares it reads, known without rendering
    unique_id: str | None = None  # dbt's, which run events carry too
    materialization: str | None = None  # table, view, incremental, ephemeral, snapshot, or a custom one
    incremental: Incremental | None = None
    columns: tuple[DeclaredColumn, ...] = ()
    contract: Contract | None = None
    subject: str | None = None  # the relation that a test is about
    subject_column: str | None = None
    tested_key: tuple[str, ...] = ()  # the columns that a test requires to be unique in its subject
    unique_keys: tuple[tuple[str, ...], ...] = ()  # those that a model's constraints declare
    sequence: int | None = None  # a migration's place among the tree's migrations
    owners: tuple[str, ...] = ()
    dialect_source: DialectSource = "option"
    enabled_by: str | None = None  # it is built only where these variables or targets switch it on
    is_rewritten: bool = False  # its tool may replace an alias by its expression before the engine sees it
    grants: frozenset[tuple[str, str]] = frozenset()  # each privilege with its grantee
    skipped: tuple[Skipped, ...] = ()  # its settings that are neither modelled nor known to be harmless
    consumer: Consumer | None = None
    tags: tuple[tuple[str, str], ...] = ()  # each column, or "" for the whole table, with a tag on its data


class Unreadable(Struct, frozen=True):
    file: str
    reason: str
    remedy: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.reason}. {self.remedy}"


class Variant(Struct, frozen=True):
    """The SQL of one way in which a definition runs. It may hold several statements."""

    mode: Mode
    sql: str
    lines: tuple[int, ...] = ()  # the file's line for each line of `sql`; empty when they are the same
    is_shared: bool = False  # a hook that a whole folder of models has
    files: tuple[str, ...] = ()  # for each line of `sql`, its file if that is not the definition's own

    def file_line(self, line: int) -> int:
        """A line of the definition's own file. For code in another file, the next one that is its own."""
        if not self.lines:
            return line
        at = min(max(line, 1), len(self.lines)) - 1
        own = (later for later in range(at, len(self.files)) if not self.files[later])
        return self.lines[next(own, at)]

    def place(self, line: int) -> tuple[str, int]:
        """The file, if it is not the definition's own, and the line there."""
        at = min(max(line, 1), len(self.files)) - 1
        return (self.files[at], self.lines[at]) if self.files else ("", self.file_line(line))


class FieldUse(Struct, frozen=True, order=True):
    """A field of a consumer of the same tool."""

    consumer: str  # its `Definition.name`
    field: str
    is_shown: bool = True  # if not, it only decides which rows count, as a filter does


class ConsumerField(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A part of a consumer that fails or changes by itself: a dimension, a measure, a join or a tile."""

    name: str  # empty for the only field of a consumer that has no parts, such as a metric
    file: str
    line: int
    # One SELECT over the warehouse's tables and the shared queries, with the fields that it uses written
    # out. With `unreadable`, any text that holds its logic and names the tables and columns that it may read.
    sql: str = ""
    lines: tuple[int, ...] = ()  # the file's line for each line of `sql`; empty puts them all at `line`
    uses: tuple[FieldUse, ...] = ()  # the fields that it names, whether or not they exist
    settings: str = ""  # whatever else decides its values, as text to compare
    broken: Unreadable | None = None  # its tool refuses it, as when it names a field that does not exist
    unreadable: Unreadable | None = None
    guess: Unreadable | None = None  # why a failure of it would not be certain
    # Its SQL stands in for a template's, so only a missing table or column is a certain failure.
    is_templated: bool = False
    is_check: bool = False  # it must bind and shows no values, like a cache's trigger
    may_override: bool = False  # code that we do not have may define a field of this name too

    def file_line(self, line: int) -> int:
        return self.lines[min(max(line, 1), len(self.lines)) - 1] if self.lines else self.line


class ConsumerSql(Struct, frozen=True):
    fields: tuple[ConsumerField, ...]
    # Queries that fields read as tables, such as derived tables, each after those that it reads itself.
    # Each is named by `shared_table`. Such a name with no query here is a table of which nothing is known.
    shared: tuple[ConsumerField, ...] = ()


SHARED_SUFFIX = "__shared"
# Starts the name of each function that stands in a field's SQL for something that only its tool can do.
STAND_IN = "callisto_"


def shared_table(name: str) -> str:
    """The name by which SQL reads a shared query. It never hides a table of the warehouse.

    >>> shared_table("Custom SQL")
    'custom_sql__shared'
    """
    return re.sub(r"^(?=\d)|[^a-z0-9]", "_", name.lower()) + SHARED_SUFFIX


class TemplateBranch(Struct, frozen=True):
    """A part of a template that is rendered only under other variables, targets or adapters."""

    key: str  # of its condition
    value: bool  # what the condition would have to be
    settings: tuple[str, ...]  # the variables and the like that decide it
    digest: str  # of its own code and of the macros that it calls
    can_force: bool = True


class Rendering(Struct, frozen=True):
    """A definition's SQL. The `full` variant comes first; seeds and sources have none.

    With `unreadable` there is no variant: the definition keeps `depends_on` and its schema is open.
    With `broken` there is none either, and the definition provably cannot be built, such as a model
    whose `ref` names a deleted one.
    """

    variants: tuple[Variant, ...] = ()
    unreadable: Unreadable | None = None
    broken: Unreadable | None = None
    opaque: tuple[str, ...] = ()  # the SQL functions that stand for unknown macros: evidence is inferred
    # The tables, by their last word, whose rows pass through code that is not read: evidence is inferred.
    guessed_reads: tuple[str, ...] = ()
    from_manifest: bool = False
    seed_values: Mapping[str, str] = {}  # for each column of a seed, a hash of its values
    skipped: tuple[Skipped, ...] = ()
    # With no variant: a hash that ignores comments, layout and descriptions. Empty if not known.
    logic: str = ""
    # Settings outside the SQL that decide its rows: a description of a change to each, and its hash.
    rules: Mapping[str, str] = {}
    # The variables and target settings that it reads, each with whether the repository sets it.
    settings: Mapping[str, bool] = {}
    # The template branches that were not taken, and a function that renders with some of them taken.
    branches: tuple[TemplateBranch, ...] = ()
    force: "Callable[[tuple[TemplateBranch, ...]], Rendering] | None" = None
    dialect: str | None = None  # in place of the definition's, for a branch that another adapter takes
    # A consumer has this in place of variants.
    consumer: ConsumerSql | None = None


class Exposure(Struct, frozen=True, kw_only=True):
    """A consumer outside the warehouse that the tree declares, such as a dashboard."""

    id: str
    name: str
    kind: str  # dashboard, notebook, analysis, ml or application
    file: str
    depends_on: tuple[str, ...]  # relations, and consumers such as metrics by their `Definition.name`
    owners: tuple[str, ...] = ()
    url: str | None = None


class ChosenDialect(Struct, frozen=True, order=True):
    dialect: str
    source: DialectSource

    @property
    def is_guessed(self) -> bool:
        return self.source in ("guess", "default")


class KnownFile(Struct, frozen=True, kw_only=True):
    """What the catalog knows of the job that runs a file."""

    target: str | None = None
    dialect: str | None = None
    default_db: str | None = None
    default_schema: str | None = None


class LookerConnection(Struct, frozen=True, forbid_unknown_fields=True):
    """The warehouse behind a Looker connection, with the defaults of names that give none."""

    namespace: str
    database: str | None = None
    schema: str | None = None


class ReadOptions(Struct, frozen=True, kw_only=True):
    """Settings for reading a tree. They come from the config and the catalog, never from the tree."""

    dialect: str | None = None  # from the command line or config; beats the catalog and dbt's profile
    default_db: str | None = None  # also dbt's `target.database`
    default_schema: str | None = None  # also dbt's `target.schema`
    known_files: Mapping[str, KnownFile] = {}  # by path from the repository root
    known_models: Mapping[str, KnownFile] = {}  # by dbt's unique_id
    include: tuple[str, ...] = ()  # path patterns; empty means every file
    exclude: tuple[str, ...] = ()
    table_paths: tuple[str, ...] = ()  # such as `sql/{schema}/{table}/query.sql`
    is_known_table: Callable[[str], bool] = lambda name: False  # to the catalog
    dbt_target: str | None = None
    variables: Mapping[str, object] = {}  # dbt's --vars, Airflow's `params` and `var`, migration placeholders
    env: Mapping[str, str] = {}  # all that `env_var` can see
    packages: Tree | None = None  # a folder of dbt packages, laid out as `dbt deps` leaves it
    manifests: tuple[bytes, ...] = ()  # manifest.json files compiled from the head
    connections: Mapping[str, LookerConnection] = {}  # by Looker's name for each, in lower case
    # Works out every definition before any is asked for. A review gives the same report either way.
    reads_everything: bool = False
    dialect_of_table: Callable[[str], str | None] = lambda name: None  # by the catalog
    cache: Cache = field(default_factory=Cache)


# Asked while rendering macros such as `star`. None means that the columns are not all known.
# It may itself render other definitions.
ColumnsOf = Callable[[str], Sequence[DeclaredColumn] | None]
