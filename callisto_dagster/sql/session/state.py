"""The state of one script's binding: its variables, its control flow and its current statement."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fetched import FetchedQuery
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import column_name
from callisto_dagster.sql.dialects import Rules
from callisto_dagster.sql.expressions.excerpts import Excerpts
from callisto_dagster.sql.expressions.values import Rel, Value
from callisto_dagster.sql.expressions.wording import SqlWording
from callisto_dagster.sql.limits import MAX_STEPS, LimitError
from callisto_dagster.sql.records import (
    Bound,
    ConstantCall,
    Location,
    Lookup,
    ObjectDefinition,
    SchemaOrDatabase,
    Tables,
)
from callisto_dagster.sql.routines.scripting.state import Flow
from callisto_dagster.sql.session.findings import Findings
from callisto_dagster.sql.session.tables import KnownTables

if TYPE_CHECKING:
    from callisto_dagster.sql.objects.statement import ObjectStatement
    from callisto_dagster.sql.parser.parsing import Statement
    from callisto_dagster.sql.routines.header import Parameter
    from callisto_dagster.sql.rows.study import RowStudy

# The key of the session's settings in `BindSession.unread`. No variable can have this name.
SETTINGS = " settings"


class BindSession(KnownTables):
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
        super().__init__(rules, lookup, database, schema)
        self.explain = explain
        self.traces = True
        self.study: RowStudy | None = None
        self.words_sources = False
        """Whether each `Source` gets its `expression`."""
        self.bound = Bound()
        self.words = SqlWording(rules.name)
        self.excerpts: Excerpts | None = None
        self.location: Location | None = None
        """The files that the statement read last."""
        self.all_written: list[str] = []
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
        self.owners: list[str] = []
        self.returns = ""
        self.flow = Flow()
        self.variable_kinds: dict[str, Parameter] = {}
        """The declared types of a block's variables."""
        self.called: list[tuple[set[str], set[str]]] = []
        """The tables that each procedure which the script has called reads and writes."""
        self.calls_made: list[ConstantCall] = []
        self.bound_per_call: Container[str] = ()
        self.calls_foreseen: Sequence[ConstantCall] = ()
        self.members: Mapping[SchemaOrDatabase, Sequence[str]] | None = None
        self.is_replay = False
        """See `Script` for these three."""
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
        self._is_paused = False
        self._steps = 0
        self.start(1, 0)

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
