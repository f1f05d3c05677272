"""The state of one script's binding: defaults, variables, the tables written, and what was found."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fetched import FetchedQuery
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import column_name, name_parts, split_name, table_part
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.declare import declare
from callisto_dagster.sql.dialects import Rules
from callisto_dagster.sql.expressions.values import Rel, Value, shared_rel_of
from callisto_dagster.sql.expressions.wording import SqlWording
from callisto_dagster.sql.limits import MAX_STEPS, LimitError
from callisto_dagster.sql.records import (
    Bound,
    Clause,
    Constraints,
    ErrorKind,
    Location,
    Lookup,
    NoteKind,
    ObjectDefinition,
    Reference,
    Relation,
    RestsOn,
    SchemaOrDatabase,
    SqlProblem,
    Tables,
    Write,
)
from callisto_dagster.sql.scripting.state import Flow

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import Statement
    from callisto_dagster.sql.routines.header import Parameter
    from callisto_dagster.sql.schema_objects import ObjectStatement

# The key of the session's settings in `BindSession.unread`. No variable can have this name.
SETTINGS = " settings"


class Findings(Struct, eq=False):
    """The reads and problems of one statement or CTE. Most engines never check a CTE that is not used."""

    reads: list[str] = []
    needs: list[str] = []
    """The reads that the script had not created by then."""
    objects: list[str] = []
    """The functions and other objects that it may use, and that the script had not created by then."""
    errors: list[SqlProblem] = []
    notes: list[SqlProblem] = []
    references: list[Reference] = []
    clauses: list[Clause] = []
    used: list["Findings"] = []

    def with_used(self) -> list["Findings"]:
        return list(reachable([self], lambda findings: findings.used))


class WrittenTable(Struct):
    """A table that the script has written."""

    contents: Rel | None
    """Set for a temporary table, so that lineage goes through it to the permanent tables behind."""
    relation: Relation | None = None
    findings: Findings | None = None
    unread: Callable[[], Write] | None = None
    is_temporary_object: bool = False


class BindSession:
    run: Callable[[Sequence["Statement"]], None]
    """Binds the statements of a body."""
    run_text: Callable[[str, int], None]
    """Binds SQL that stands in a string, from this line on."""
    tables_of: Callable[[ObjectDefinition], Tables]
    statement_of: Callable[[ObjectDefinition], "ObjectStatement | None"]
    """Parses a definition. These four are passed in, because statements and scripts contain each other."""

    def __init__(
        self, rules: Rules, lookup: Lookup, database: str | None, schema: str | None, explain: bool
    ) -> None:
        self.rules = rules
        self.dialect = rules.name
        self.explain = explain
        self.traces = True
        self.use(self._default(database), self._default(schema))
        self.bound = Bound()
        self.words = SqlWording(rules.name)
        self.stored: dict[str, WrittenTable] = {}
        self.location: Location | None = None
        """The files that the statement read last."""
        self.files: set[str] = set()
        """The stages and URLs that the script has read."""
        self.created: set[str] = set()
        self.all_written: list[str] = []
        self.known_as: dict[str, Relation] = {}
        """What the lookup has given, by canonical name."""
        self.in_lookup = False
        self.variables: dict[str, Value] = {}
        self.possible_variables: Container[str] = ()
        """The names that may be a procedure's parameters or a loop's variable."""
        self.evolves = False
        """Whether the table that the statement writes gains the columns that it is given."""
        self.variable_types: dict[str, exp.Expr] = {}
        self.unread: dict[str, Skipped] = {}
        """The variables and settings that nothing has used since they were set."""
        self.arguments: dict[str, Value] = {}
        """Inside a function: the parameters that hide columns of the same name."""
        self.calling: list[str] = []
        """The definitions whose bodies are being bound, outermost first."""
        self._call_site: tuple[int, int] | None = None
        self.owners: list[str] = []
        self.returns = ""
        self.flow = Flow()
        self.variable_kinds: dict[str, Parameter] = {}
        """The declared types of a block's variables."""
        self.called: list[tuple[set[str], set[str]]] = []
        """The tables that each procedure which the script has called reads and writes."""
        self.members: Mapping[SchemaOrDatabase, Sequence[str]] | None = None
        self.is_replay = False
        """See `Script` for these two."""
        self._outer_prefix = ""
        self.settings = ""
        """Fingerprint of the session settings that bear on results."""
        self._markers: dict[int, int] = {}
        self.unlisted_names: set[str] = set()
        """The names that have been read from open relations."""
        self.resolved: dict[int, Value] = {}
        self.fetched: dict[int, tuple[FetchedQuery, Rel]] = {}
        """The queries that a template ran to write this statement, by number."""
        self.generated: list[Value] = []
        """The columns that are named after their results."""
        self.selected_at: dict[str, int] = {}
        self._lookup = lookup
        self._known: dict[str, Relation | None] = {}
        self._is_paused = False
        self._steps = 0
        self.start(1, 0)

    def _default(self, name: str | None) -> str | None:
        return ".".join(table_part(*part, self.dialect) for part in split_name(name)) if name else None

    def start(self, line: int, line_shift: int) -> None:
        """Resets the state that belongs to one statement."""
        self.line = line
        self._line_shift = line_shift
        self._steps = self._steps if self._is_paused else 0
        self.found = Findings(used=[self.flow.needed]) if self.flow.needed else Findings()
        self.file_format = ""
        """A hash of the FILE_FORMAT that a COPY gives."""
        self.written: list[str] = []
        """The tables that the statement creates, changes or drops."""

    @contextmanager
    def pausing(self) -> Iterator[None]:
        """Keeps the state of the current statement while others are bound. Their steps count as its own."""
        state = (self.line, self._line_shift, self._is_paused, self.found, self.written)
        self._is_paused = True
        try:
            yield
        finally:
            self.line, self._line_shift, self._is_paused, self.found, self.written = state

    @contextmanager
    def inside(self, definition: ObjectDefinition, line_shift: int, call: exp.Expr | None) -> Iterator[None]:
        """Binds a body with its own defaults and variables. What it finds is placed at the call, if given."""
        defaults, place = (self.database, self.schema), (self._line_shift, self._call_site)
        names = (self.variables, self.variable_types, self.variable_kinds, self.arguments)
        flow, self.flow = self.flow, Flow()
        self._call_site = self.place(call) if call else self._call_site
        self._line_shift = line_shift
        self.use(definition.database, definition.schema)
        self.variables, self.variable_types, self.variable_kinds, self.arguments = {}, {}, {}, {}
        self.calling.append(definition.text)
        try:
            yield
        finally:
            self.calling.pop()
            self.use(*defaults)
            self._line_shift, self._call_site = place
            self.variables, self.variable_types, self.variable_kinds, self.arguments = names
            self.flow = flow

    @contextmanager
    def in_schema_of(self, name: str, unless_set: bool = False) -> Iterator[None]:
        """Completes names from an object's own database and schema, as far as its name gives them.

        A table that is known only in the session's schema is taken to be that one.
        """
        defaults, outer = (self.database, self.schema), self._outer_prefix
        self._outer_prefix = self._prefixes[0]
        *qualifiers, _ = name_parts(name)
        if qualifiers and not (unless_set and self.schema):
            self.use(qualifiers[-2] if qualifiers[1:] else self.database, qualifiers[-1])
        try:
            yield
        finally:
            self.use(*defaults)
            self._outer_prefix = outer

    def pass_argument(self, name: str, place: int, value: Value) -> None:
        """Gives a function's parameter its value. Some dialects also call the first one `$1`."""
        self.variables[name] = self.variables[str(place + 1)] = value
        if self.dialect in ("snowflake", "mysql"):
            self.arguments[name] = value

    def last_change(self) -> str:
        """A fingerprint of what the latest write did to its table."""
        stored = self.stored.get(self.all_written[-1]) if self.all_written else None
        if stored and stored.contents:
            return stored.contents.layout()
        return stored.relation.fingerprint if stored and stored.relation else ""

    def is_temporary_object(self, name: str) -> bool:
        return name in self.stored and self.stored[name].is_temporary_object

    def mark_unused(self, key: str, what: str, content: str) -> None:
        """Records a variable or a setting. It is reported as skipped unless a later statement uses it."""
        if key in self.unread:
            self.bound.skipped.append(self.unread[key])
        self.unread[key] = Skipped(what=what, digest=digest(key, content), line=self.line)

    def variable(self, name: str) -> Value | None:
        self.unread.pop(name, None)
        return self.variables.get(name)

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise LimitError(f"its columns take more than {MAX_STEPS:,} steps to follow")

    def name(self, node: exp.Expr) -> str:
        """Our spelling of a column's or an alias's name."""
        args = node.args
        text = args.get("this")
        if type(text) is not str:
            return self.name(text) if isinstance(text, exp.Expr) else ""
        return column_name(text, True, self.dialect) if args.get("quoted") else text.lower()

    def marker_number(self, node: exp.Expr) -> int:
        """Which of the script's unnamed bind markers this is, since they are filled by position."""
        if id(node) not in self._markers:
            for marker in node.root().find_all(exp.Placeholder, bfs=False):
                self._markers.setdefault(id(marker), len(self._markers))
        return self._markers[id(node)]

    def qualified(self, parts: Sequence[str]) -> str:
        """A table's dotted name, completed from the defaults."""
        if len(parts) == 3 and not parts[1]:
            parts = [parts[0], self.schema or ("public" if self.dialect == "snowflake" else "dbo"), parts[2]]
        if len(parts) > 2 or parts[0].startswith("#"):
            return ".".join(parts)
        name = self._prefixes[len(parts) - 1] + ".".join(parts)
        if self._outer_prefix and not parts[1:] and name not in self.stored and self.find(name) is None:
            return self._outer_prefix + parts[0] if self.find(self._outer_prefix + parts[0]) else name
        return name

    def use(self, database: str | None, schema: str | None) -> None:
        """Sets the defaults, and with them what goes before a name of one part and of two."""
        self.database, self.schema = database, schema
        both = "".join([f"{part}." for part in (database, schema) if part])
        has_catalog = database and (self.rules.name_parts == 3 or schema)
        self._prefixes = (both, f"{database}." if has_catalog else "")

    def find(self, name: str) -> Relation | None:
        """The relation that the caller knows by this name."""
        if name not in self._known:
            self.in_lookup = True
            known = self._known[name] = self._lookup(name)
            self.in_lookup = False
            if known is not None:
                self.known_as.setdefault(known.name, known)
                self._known.setdefault(known.name, known)
        return self._known[name]

    def canonical(self, name: str) -> str:
        known = None if name in self.stored else self.find(name)
        return known.name if known else name

    def _current(self, name: str) -> Relation:
        relation = self.stored[name].relation if name in self.stored else self.known_as.get(name)
        return relation or Relation(name)

    def constraints(self, name: str) -> Constraints:
        """Those of a permanent table, by its canonical name."""
        return self._current(name).constraints

    def options(self, name: str) -> tuple[tuple[str, str], ...]:
        """Those of a permanent table, by its canonical name."""
        return self._current(name).options

    def read(self, name: str, node: exp.Expr | None) -> Rel:
        """A table as a query sees it. One that is unknown or gone is open, so that binding goes on."""
        known = None if name in self.stored else self.find(name)
        name_now = known.name if known else name
        stored = self.stored.get(name_now)
        if stored and stored.contents and stored.findings:
            stored.unread = None
            self.found.used.append(stored.findings)
            return stored.contents
        relation = stored.relation if stored else known
        self.found.reads.append(name_now)
        if name_now not in self.created:
            self.found.needs.append(name_now)
        if relation is None:
            self.note("unknown_table", name, f"the columns of {name} are not known", node)
            relation = declare(name)
        elif relation.gone:
            self.error("missing_table", name_now, f"table {name_now} does not exist", node, (name_now,))
            relation = declare(name_now, seed=f"gone {name_now}")
        return shared_rel_of(relation)

    def read_location(self, location: Location) -> Relation:
        """Files are an open relation, unless the caller knows their schema."""
        relation = self.find(location.name) or declare(location.name)
        self.found.reads.append(relation.name)
        self.files.add(relation.name)
        return relation

    def place(self, node: exp.Expr | None) -> tuple[int, int]:
        """The line and column of a node's first name or literal, else of what surrounds it."""
        if self._call_site:
            return self._call_site
        while node is not None:
            start = node.parts[0] if isinstance(node, exp.Column | exp.Table) and node.parts else node
            for part in start.dfs():
                line = part.meta_get("line")
                if line is not None:
                    width = part.meta["end"] - part.meta["start"]
                    return line + self._line_shift, max(part.meta["col"] - width, 1)
            node = node.parent
        return self.line, 1

    def error(
        self,
        kind: ErrorKind,
        name: str,
        message: str,
        node: exp.Expr | None,
        tables: tuple[str, ...] = (),
        rests_on: RestsOn = "",
    ) -> None:
        rests_on = "dialect" if kind in ("type", "ungrouped_column") else rests_on
        self.found.errors.append(SqlProblem(*self.place(node), kind, name, message, tables, rests_on))

    def note(
        self, kind: NoteKind, name: str, message: str, node: exp.Expr | None, tables: tuple[str, ...] = ()
    ) -> None:
        self.found.notes.append(SqlProblem(*self.place(node), kind, name, message, tables))

    def unsupported(self, name: str, message: str, node: exp.Expr | None) -> None:
        self.note("unsupported", name, message, node)
