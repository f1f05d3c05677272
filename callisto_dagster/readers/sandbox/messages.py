"""What passes between us and the sandbox: length-prefixed MessagePack, so a reply is only ever data."""

import re
from datetime import datetime
from fnmatch import fnmatchcase
from typing import IO, Any

from msgspec import Struct, field

from callisto_dagster.model.code import DeclaredColumn
from callisto_dagster.model.fetched import has_affixes
from callisto_dagster.model.spelling import table_name

# Stands for `target.database` when no profile or setting names it. It never appears in a relation's name.
UNKNOWN_DATABASE = "default_database"
OPAQUE_PREFIX = "macro__"
# These surround a hole: the place of a parameter whose value only the scheduler knows.
HOLE_START, HOLE_END = "\ue000", "\ue001"
HOLE = re.compile(f"{HOLE_START}([^{HOLE_END}]*+){HOLE_END}")
# What decides a branch, where that is no variable or target.
FETCHED_VALUE = "a query's result"
HAS_ROWS = "whether a query has rows"
MISSING_COLUMNS = "which columns a table has"
USE_MANIFEST = "Give Callisto the manifest.json that `dbt compile` writes."
PROVIDE_PACKAGE = (
    "Put its package in the folder named by `dbt_packages`, or give Callisto a compiled manifest.json."
)
SET_VARIABLE = "Set it under `variables` for this repository."
# Stands for any name. It has no letter, so that a change of case leaves it as it is.
HIDDEN_NAME = "7295810364"
# The names through which a dbt template can learn the date.
CLOCKS = ("run_started_at", "modules")
# What Airflow derives from the run's date. These are values, never names of columns or tables.
_RUN_TIME = re.compile(
    r"macros\b|(prev_|next_|yesterday_|tomorrow_)?(ds|ts)(_nodash\w*)?\b|\w*(_date|data_interval_\w+)\b|run_id\b"
)


class Name(Struct, frozen=True):
    """A relation's name in dbt's three parts, with whether each is quoted."""

    database: str | None
    schema: str | None
    identifier: str | None
    quoted: tuple[bool, bool, bool] = (False, False, False)

    def parts(self) -> list[tuple[str, bool]]:
        pairs = zip((self.database, self.schema, self.identifier), self.quoted, strict=True)
        return [(text, quoted) for text, quoted in pairs if text and text.lower() != UNKNOWN_DATABASE]

    def spelled(self, dialect: str) -> str:
        parts = [
            (text[1:-1], True) if text[0] in '"`' and len(text) > 2 else (text, quoted)
            for text, quoted in self.parts()
        ]
        return table_name(parts, dialect)


class Project(Struct, kw_only=True):
    """What every template of one dbt project can see."""

    name: str
    dialect: str
    target: dict[str, Any]
    quoted: tuple[bool, bool, bool]
    macros: dict[str, dict[str, str]] = {}  # package, then name, to the macro's text
    dispatch: dict[str, list[str]] = {}
    variables: dict[str, dict[str, Any]] = {}  # as each package sees them
    env: dict[str, str] = {}
    fixed_variables: frozenset[str] = frozenset()  # the operator has said what production sets these to
    package_versions: dict[str, str] = {}
    versions: dict[str, str] = {}  # of the packages at hand
    functions: dict[str, str] = {}  # by name, what to write in a call
    graph: bytes = b""
    # What the base of a change defined and its head does not: using one of these is an error, not a gap.
    retired_macros: frozenset[str] = frozenset()
    retired_functions: frozenset[str] = frozenset()
    retired_variables: frozenset[str] = frozenset()

    def is_like(self, name: Name, schema: str, table: str, exclude: str) -> bool:
        """Whether LIKE patterns fit. With no profile the schema is our guess, so the table's name decides."""
        is_guessed = self.target["schema"] == self.name and str(name.schema).startswith(self.name)
        is_in_schema = fits(name.schema, schema) or (is_guessed and bool(table.strip("%")))
        return is_in_schema and fits(name.identifier, table) and not fits(name.identifier, exclude)


class TableShape(Struct, frozen=True):
    """What is known of a table's columns. By default, nothing."""

    columns: list[DeclaredColumn] = []
    others: list[tuple[str, str]] = field(default_factory=lambda: [("", "")])  # how their names start and end
    lacks: list[str] = []

    @property
    def is_open(self) -> bool:
        return bool(self.others)

    def may_have(self, name: str) -> bool:
        return name not in self.lacks and any(has_affixes(name, *affixes) for affixes in self.others)


class GraphSearch(Struct, frozen=True, array_like=True):
    """A call of a macro that used nothing but its arguments and dbt's `graph`."""

    macro: str  # its text
    parsing: bool
    args: tuple[str, ...]
    kwargs: tuple[tuple[str, str], ...]


class DbtJob(Struct, kw_only=True, tag=True):
    project: str  # the key under which its Project was sent
    text: str
    package: str
    node: dict[str, Any] = {}  # dbt's `model`
    this: Name | None = None
    relations: dict[str, Name] = {}  # by `ref_key` and `source_key`; any other key gets a stand-in
    parsing: bool = False  # dbt's first pass, which only collects config and refs
    incremental: bool = False
    wants_text: bool = True
    hides_names: bool = False  # it fails if the template looks into a text that holds `HIDDEN_NAME`
    columns: dict[str, TableShape] = {}
    sought: dict[str, list[str]] = {}  # as an earlier rendering found them, which saves a pass
    results: dict[str, list[str] | None] = {}  # the columns of each query, if all are known
    is_conditional: bool = False  # disabled by default; whoever enables it also sets its variables
    forced: dict[str, bool] = {}  # the value to take for a condition, by the key of its `Untaken`
    search: GraphSearch | None = None  # one to repeat on this project's graph; `text` is then empty


class ScriptJob(Struct, kw_only=True, tag=True):
    """A template of Airflow or schemachange."""

    text: str
    variables: dict[str, Any] = {}
    env: dict[str, str] = {}
    includes: dict[str, str] = {}
    assumed: tuple[str, ...] = ()  # the conditions on unknown parameters to take as true
    fixed_variables: frozenset[str] = frozenset()


class RenderRequest(Struct):
    job: DbtJob | ScriptJob
    clock: datetime
    cpu_seconds: float
    project: Project | None = None  # sent with the first job that needs it


class Failure(Struct, frozen=True):
    reason: str
    remedy: str
    line: int | None = None
    certain: bool = False  # dbt itself would fail here, whatever the warehouse holds
    stopped: bool = False  # by a limit
    is_syntax: bool = False
    is_raised: bool = False  # the template itself calls for the error


class Untaken(Struct, frozen=True):
    """A branch that the template would take under other settings."""

    key: str  # of its condition, the same wherever that is written
    value: bool  # what the condition would have to be
    settings: tuple[str, ...]  # the variables and the like that decide it
    code: str  # a hash of the branch, then the names that it reads; empty for the whole template
    line: int | None = None
    is_undecided: bool = False  # an unknown parameter decides it
    can_force: bool = True


class Conditional(Struct, frozen=True):
    digest: str  # of the expression
    settings: tuple[str, ...]


class Query(Struct, frozen=True):
    """SQL that a template sends to the warehouse."""

    name: str  # of the CTE that is to hold it
    sql: str
    line: int | None
    is_tested: bool = False  # what the template writes depends on the values


class RenderResult(Struct, kw_only=True, omit_defaults=True):
    text: str = ""
    lines: list[int] = []
    failure: Failure | None = None
    configs: list[dict[str, Any]] = []
    keys: list[str] = []  # of the refs and sources that it used
    opaque: list[str] = []
    wanted: list[str] = []  # relations whose columns the job lacked: ask again with them
    undecided: list[str] = []  # the conditions on unknown parameters that it met
    untaken: list[Untaken] = []
    wanted_queries: list[str] = []  # likewise
    queries: list[Query] = []  # whose results are the placeholders in `text`
    statements: list[Query] = []  # that it ran for their effect
    patterns: list[tuple[str, str, str]] = []  # for the schemas, the tables and the exceptions that it listed
    settings: list[str] = []  # the variables and the like that it read
    variables: list[str] = []  # every variable that it looked up
    names: list[str] = []  # every macro or other global name that it looked up
    # Each search with a hash of what it found, if the template read `graph` in no other way.
    searches: list[tuple[GraphSearch, str]] | None = None
    sought: dict[str, list[str]] = {}  # by relation, the names that it looked for among unknown columns
    conditional: dict[str, Conditional] = {}  # the arguments of `config` that depend on settings


def fits(text: str | None, pattern: str) -> bool:
    """SQL's ILIKE."""
    return fnmatchcase(str(text).lower(), pattern.lower().replace("%", "*").replace("_", "?"))


def ref_key(name: object, package: object = None, version: object = None) -> str:
    return f"ref:{package or ''}:{name}:{'' if version is None else version}"


def source_key(source: object, table: object) -> str:
    return f"source:{source}:{table}"


def opaque_function(macro: str) -> str:
    return OPAQUE_PREFIX + macro.replace(".", "__")


def is_run_time(expression: str) -> bool:
    return _RUN_TIME.match(expression) is not None


def send(stream: IO[bytes], payload: bytes) -> None:
    stream.write(len(payload).to_bytes(4) + payload)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    """The next payload; empty once the other side has gone."""
    return stream.read(int.from_bytes(stream.read(4)))
