"""What passes between us and the sandbox: length-prefixed MessagePack, so a reply is only ever data."""

import re
from datetime import datetime
from functools import cached_property
from typing import IO, Any

from msgspec import Struct

from callisto_dagster.model.code import DeclaredColumn
from callisto_dagster.model.spelling import table_name

# Stands for `target.database` when no profile or setting names it. It never appears in a relation's name.
UNKNOWN_DATABASE = "default_database"
OPAQUE_PREFIX = "macro__"
# These surround a hole: the place of a parameter whose value only the scheduler knows.
HOLE_START, HOLE_END = "\ue000", "\ue001"
HOLE = re.compile(f"{HOLE_START}([^{HOLE_END}]*+){HOLE_END}")
# Stands for a value that a template fetches from the warehouse in order to loop over it.
SAMPLE = "fetched_value_"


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


class Project(Struct, kw_only=True, dict=True):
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
    relations: dict[str, Name] = {}  # by `ref_key` and `source_key`
    versions: dict[str, str] = {}  # of the packages at hand
    functions: dict[str, str] = {}  # by name, what to write in a call
    graph: bytes = b""
    # What the base of a change defined and its head does not: using one of these is an error, not a gap.
    retired_macros: frozenset[str] = frozenset()
    retired_functions: frozenset[str] = frozenset()
    retired_variables: frozenset[str] = frozenset()

    @cached_property
    def declared(self) -> set[str]:
        return {name.spelled(self.dialect) for name in self.relations.values()}


class DbtJob(Struct, kw_only=True, tag=True):
    project: str  # the key under which its Project was sent
    text: str
    package: str
    node: dict[str, Any] = {}  # dbt's `model`
    this: Name | None = None
    parsing: bool = False  # dbt's first pass, which only collects config and refs
    incremental: bool = False
    logic: str = ""  # a hash of its Jinja and of what that calls
    columns: dict[str, list[DeclaredColumn] | None] = {}
    is_conditional: bool = False  # disabled by default; whoever enables it also sets its variables
    forced: dict[str, bool] = {}  # the value to take for a condition, by the key of its `Untaken`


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
    code: str  # a hash of the branch, then the names that it reads
    line: int | None = None
    is_undecided: bool = False  # an unknown parameter decides it
    can_force: bool = True


class Conditional(Struct, frozen=True):
    digest: str  # of the expression
    settings: tuple[str, ...]


class RenderResult(Struct, kw_only=True):
    text: str = ""
    lines: list[int] = []
    failure: Failure | None = None
    configs: list[dict[str, Any]] = []
    keys: list[str] = []  # of the refs and sources that it used
    opaque: list[str] = []
    wanted: list[str] = []  # relations whose columns the job lacked: ask again with them
    undecided: list[str] = []  # the conditions on unknown parameters that it met
    untaken: list[Untaken] = []
    sampled: list[str] = []  # the queries whose results it looped over, with a `SAMPLE` for each value
    settings: list[str] = []  # the variables and the like that it read
    conditional: dict[str, Conditional] = {}  # the arguments of `config` that depend on settings


def ref_key(name: object, package: object = None, version: object = None) -> str:
    return f"ref:{package or ''}:{name}:{'' if version is None else version}"


def source_key(source: object, table: object) -> str:
    return f"source:{source}:{table}"


def send(stream: IO[bytes], payload: bytes) -> None:
    stream.write(len(payload).to_bytes(4) + payload)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    """The next payload; empty once the other side has gone."""
    return stream.read(int.from_bytes(stream.read(4)))
