"""The binder's entry points: `parse` a text once, then `bind` it against the known schemas."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from functools import lru_cache, partial

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_kind
from callisto_dagster.sql.dialects import dialect_name, rules_of
from callisto_dagster.sql.expressions.excerpts import Excerpts
from callisto_dagster.sql.expressions.values import Rel
from callisto_dagster.sql.limits import LimitError, ParserLimits, free_old_trees
from callisto_dagster.sql.objects.statement import ObjectBody, ObjectStatement
from callisto_dagster.sql.parser.parsing import ScriptParser, Statement
from callisto_dagster.sql.records import (
    BLIND_NOTES,
    Bound,
    ConstantCall,
    Lookup,
    ObjectDefinition,
    SchemaOrDatabase,
    SqlProblem,
    TableAccess,
    Tables,
)
from callisto_dagster.sql.routines.scripting.reading import with_numbered_markers
from callisto_dagster.sql.routines.scripting.variables import depend_on
from callisto_dagster.sql.rows.study import RowStudy
from callisto_dagster.sql.session import BindSession, Findings
from callisto_dagster.sql.statements.definitions import kind_of
from callisto_dagster.sql.statements.dispatch import bind_statement, frame_of, into_of, is_query
from callisto_dagster.sql.statements.writing import is_temporary

# sqlglot accepts more shapes of tree than any engine does. An odd one must not end a whole report.
_FAILURES = (LimitError, RecursionError, AttributeError, LookupError, TypeError, ValueError, StopIteration)


@dataclass(eq=False)
class Script:
    """Parsed SQL. Binding never changes it, so one script serves both sides of a pull request."""

    dialect: str
    statements: Sequence[Statement]
    notes: Sequence[SqlProblem] = ()
    """Why statements could not be parsed. `bind` includes these in its result."""
    errors: Sequence[SqlProblem] = ()
    skipped: Sequence[Skipped] = ()
    possible_variables: Container[str] = ()
    members: Mapping[SchemaOrDatabase, Sequence[str]] | None = None
    """The tables and objects in each of `Bound.containers`. Without it, such a statement is skipped."""
    is_replay: bool = False
    """It is an object that exists already, bound again to see what a change does to it."""
    calls: Sequence[ConstantCall] = ()
    """For a procedure's body: the calls whose arguments may name its tables."""
    _tables: dict[tuple[str | None, ...], Tables] = field(default_factory=dict)

    def tables(
        self, *, database: str | None = None, schema: str | None = None, target: str | None = None
    ) -> Tables:
        key = (database, schema, target)
        if key not in self._tables:
            session, found = self._bind_names(database, schema, target)
            needs = {name for findings in found for name in findings.needs}
            objects = {name for findings in found for name in findings.objects}
            writes = tuple(session.bound.relations)
            self._tables[key] = Tables(
                tuple(sorted(needs)),
                writes,
                tuple(sorted(objects)),
                tuple(session.owners),
                session.returns,
                tuple(session.calls_made),
                all(note.name == "call" for note in _blind_spots(found)),
            )
        return self._tables[key]

    def table_access(self) -> TableAccess:
        """The pass behind `tables`, for callers that ask what the SQL did and not what it needs first."""
        session, found = self._bind_names(None, None, None)
        kinds = {write.name: write.kind for write in session.bound.writes}
        queried = [name for findings in found for name in findings.reads if name not in session.files]
        written = [name for name in session.all_written if kinds.get(name) not in ("drop", "unload")]
        return TableAccess(
            queried=tuple(name for name in dict.fromkeys(queried) if not object_kind(name)),
            written=tuple(name for name in dict.fromkeys(written) if not object_kind(name)),
            dropped=tuple(name for name, kind in kinds.items() if kind == "drop" and not object_kind(name)),
            complete=bool(self.statements) and not _blind_spots(found),
        )

    def _bind_names(
        self, database: str | None, schema: str | None, target: str | None
    ) -> tuple[BindSession, list[Findings]]:
        """Binds with no schemas and without tracing columns, which is enough to resolve table names."""
        session = BindSession(rules_of(self.dialect), lambda name: None, database, schema, explain=False)
        session.traces = False
        return session, _run(self, session, target)

    def views(self) -> list["Script"]:
        """A script for each statement whose result goes on reading tables, such as a view or a function."""
        return self._each(lambda one: one.action.lasts if one.action else _is_permanent_view(one.tree))

    def bodies(self) -> list["Script"]:
        """A script for the body of each task, procedure or the like."""
        return self._each(lambda one: isinstance(one.action, ObjectBody))

    def without_bodies(self) -> "Script":
        """What runs when the script itself does."""
        kept = [one for one in self.statements if not isinstance(one.action, ObjectBody)]
        return changed(self, statements=kept, _tables={}) if len(kept) < len(self.statements) else self

    def _each(self, is_wanted: Callable[[Statement], bool]) -> list["Script"]:
        """These statements, each by itself with the settings before it."""
        settings: list[Statement] = []
        found = []
        for statement in self.statements:
            if isinstance(statement.tree, exp.Use | exp.Set) or (
                statement.action and statement.action.is_setting
            ):
                settings.append(statement)
            elif is_wanted(statement):
                variables = self.possible_variables
                found.append(Script(self.dialect, [*settings, statement], possible_variables=variables))
        return found


def _blind_spots(found: list[Findings]) -> list[SqlProblem]:
    return [note for findings in found for note in findings.notes if note.kind in BLIND_NOTES]


def _is_permanent_view(tree: exp.Expr) -> bool:
    if isinstance(tree, exp.Alter):
        return any(isinstance(action, exp.Query) for action in tree.actions)
    is_view = isinstance(tree, exp.Create) and kind_of(tree) in ("view", "materialized_view", "dynamic_table")
    return is_view and not tree.find(exp.TemporaryProperty)


def parse(
    text: str,
    dialect: str,
    *,
    first_line: int = 1,
    functions: frozenset[str] = frozenset(),
    lists_skipped: bool = True,
) -> Script:
    """Raises InputError for an unknown dialect, and never for bad SQL. `functions`: see `shadowed_names`.

    A caller that wants only lineage turns off `lists_skipped`, and must then not rely on `Bound.skipped`.
    """
    dialect = dialect_name(dialect)
    free_old_trees()
    with ParserLimits(0):
        reader = ScriptParser(text.removeprefix("\ufeff"), dialect, first_line - 1, 0, functions)
        reader.lists_skipped = lists_skipped
        reader.read()
    return Script(
        dialect, reader.statements, reader.notes, reader.errors, reader.skipped, reader.possible_variables
    )


def bind(
    script: Script,
    lookup: Lookup,
    *,
    database: str | None = None,
    schema: str | None = None,
    target: str | None = None,
    explain: bool = False,
    word_sources: bool = False,
    bound_per_call: Container[str] = (),
    excerpts: Excerpts | None = None,
    study: RowStudy | None = None,
) -> Bound:
    """`bound_per_call` has the last part of the name of each procedure whose body gets `Script.calls`."""
    session = BindSession(rules_of(script.dialect), lookup, database, schema, explain)
    session.bound_per_call, session.words_sources = bound_per_call, word_sources
    session.study = study
    if excerpts:
        session.excerpts, excerpts.dialect = excerpts, script.dialect
    found = _run(script, session, target)
    bound = session.bound
    for stored in session.stored.values():
        if stored.unread and stored.findings:
            try:
                bound.unread_temporaries.append(stored.unread())
            except _FAILURES as error:
                stored.findings.notes.append(_failure(error, session))
    bound.reads = list(dict.fromkeys(name for findings in found for name in findings.reads))
    bound.errors = sorted({error for findings in found for error in findings.errors})
    bound.notes = sorted({note for findings in found for note in findings.notes})
    if session.explain:
        bound.references = sorted({reference for findings in found for reference in findings.references})
        clauses = dict.fromkeys(clause for findings in found for clause in findings.clauses)
        bound.clauses = sorted(clauses, key=lambda clause: clause.line)
    return bound


def _run(script: Script, session: BindSession, target: str | None) -> list[Findings]:
    every = Findings(notes=list(script.notes), errors=list(script.errors))
    session.bound.skipped += script.skipped
    session.possible_variables = script.possible_variables
    session.members, session.is_replay = script.members, script.is_replay
    session.calls_foreseen = script.calls
    session.statement_of = _statement_of
    session.tables_of = tables_of
    session.run = partial(_run_inside, session, every)
    session.run_text = partial(_run_text, session)
    _run_statements(script.statements, session, every, target)
    del session.run, session.run_text  # or the session would keep itself alive
    session.bound.skipped += session.unread.values()
    return every.with_used()


def _run_inside(session: BindSession, every: Findings, statements: Sequence[Statement]) -> None:
    """Binds a body's statements, then goes on with the statement that holds them."""
    with session.pausing():
        _run_statements(statements, session, every, None)


def _run_text(session: BindSession, text: str, line: int) -> None:
    script = _parsed_string(text, session.dialect, line)
    session.found.notes += script.notes
    session.found.errors += script.errors
    session.bound.skipped += script.skipped
    session.run(script.statements)


@lru_cache(maxsize=1024)
def _parsed_string(text: str, dialect: str, line: int) -> Script:
    """SQL that is sent as text, whose `?` are filled by position."""
    parser = ScriptParser("", dialect, 0)
    inner, tokens = parser.within(text, line)
    statements = inner.statements_in(with_numbered_markers(tokens))
    return Script(dialect, statements, parser.notes, parser.errors, parser.skipped)


@lru_cache(maxsize=1024)
def _parsed_definition(definition: ObjectDefinition) -> Script:
    return parse(definition.text, definition.dialect, functions=definition.functions)


def _statement_of(definition: ObjectDefinition) -> ObjectStatement | None:
    return next((one.action for one in _parsed_definition(definition).statements), None)


def tables_of(definition: ObjectDefinition) -> Tables:
    script = _parsed_definition(definition)
    return script.tables(database=definition.database, schema=definition.schema)


def _run_statements(
    statements: Sequence[Statement], session: BindSession, every: Findings, target: str | None
) -> None:
    scratch = _scratch_tables(statements) if len(statements) > 1 else set()
    results = (each for each in reversed(statements) if is_query(each.tree) and not into_of(each.tree))
    last_result = next(results, None) if target else None
    for at, statement in enumerate(statements):
        session.start(statement.line, statement.line_shift)
        every.used.append(session.found)
        session.found.errors += statement.errors
        session.evolves = statement.evolves
        fills_target = statement is last_result
        try:
            with ParserLimits(statement.nesting):
                if statement.action:
                    _bind_action(statement.action, session)
                elif (
                    session.flow.results is not None
                    and is_query(statement.tree)
                    and not into_of(statement.tree)
                ):
                    _collect_result(statement.tree, session, session.flow.results)
                else:
                    bind_statement(statement.tree, session, target if fills_target else None, at in scratch)
        except _FAILURES as error:
            if session.in_lookup:
                raise
            every.notes.append(_failure(error, session))
        session.all_written += session.written
        if statement.skipped:
            session.bound.skipped += _attributed(statement, session)


def _collect_result(query: exp.Expr, session: BindSession, results: list[Rel]) -> None:
    frame = frame_of(session)
    results.append(frame.query(query, frame))
    depend_on(session.found, session)


def _bind_action(action: ObjectStatement, session: BindSession) -> None:
    if isinstance(action, ObjectBody) and (owner := action.owner(session)):
        session.owners.append(owner)
    action.bind(frame_of(session))


def _attributed(statement: Statement, session: BindSession) -> list[Skipped]:
    """A statement's skipped parts, attributed to the permanent table that it writes if there is just one."""
    tables = set(session.written)
    if len(tables) != 1:
        return statement.skipped
    (table,) = tables
    if is_temporary(table, session):
        return [each for each in statement.skipped if not each.only_if_lost]
    return [replace(each, table=table, digest=digest(table, each.digest)) for each in statement.skipped]


def _failure(error: Exception, session: BindSession) -> SqlProblem:
    if isinstance(error, LimitError):
        return SqlProblem(session.line, 1, "limit", "", f"the statement is too large: {error}")
    if isinstance(error, RecursionError):
        return SqlProblem(session.line, 1, "limit", "", "the statement nests too deeply")
    message = "the statement has a form that is not understood"
    return SqlProblem(session.line, 1, "unsupported", type(error).__name__, message)


def _last_name(table: exp.Expr | None) -> str:
    table = table.this if isinstance(table, exp.Schema) else table
    return table.name.lower() if table else ""


def _schema_name(table: exp.Expr) -> str:
    return (table.this if isinstance(table, exp.Schema) else table).text("db").lower()


def _scratch_tables(statements: Sequence[Statement]) -> set[int]:
    """The statements that create a table which the script later drops or renames."""
    made: dict[str, list[tuple[int, str]]] = {}
    scratch: set[int] = set()
    for at, statement in enumerate(statements):
        tree = statement.tree
        creator = tree if isinstance(tree, exp.Create) else into_of(tree)
        if creator is not None and creator.this is not None:
            made.setdefault(_last_name(creator.this), []).append((at, _schema_name(creator.this)))
        renames = isinstance(tree, exp.Alter) and any(isinstance(a, exp.AlterRename) for a in tree.actions)
        dropped = tree.args.get("tables") if isinstance(tree, exp.Drop) else None
        for table in [tree.this] if renames else dropped or ():
            earlier = made.get(_last_name(table), [])
            scratch.update(place for place, schema in earlier if schema == _schema_name(table))
            earlier[:] = [entry for entry in earlier if entry[0] not in scratch]
    return scratch
