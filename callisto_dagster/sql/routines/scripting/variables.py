"""Binds the statements that give variables, cursors and RESULTSETs their values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.columns import whole_row
from callisto_dagster.sql.expressions.tracing import sources_of
from callisto_dagster.sql.expressions.values import COMPUTE, COPY, Rel, Value, opaque
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.queries.scope import BindContext, Input, Scope
from callisto_dagster.sql.routines.arguments import coerced
from callisto_dagster.sql.routines.header import Parameter
from callisto_dagster.sql.session import BindSession, Findings

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import Statement

# The engine sets these after each statement, or in a handler.
STATUS_VARIABLES = frozenset({
    "sqlrowcount", "sqlfound", "sqlnotfound", "sqlid", "activity_count", "found", "row_count",
    "sqlcode", "sqlerrm", "sqlstate",
})  # fmt: skip
_ERROR_VARIABLES = ("sqlcode", "sqlerrm", "sqlstate")


def evaluate(node: exp.Expr, frame: BindContext) -> Value:
    """An expression of the script itself, where a variable needs no colon."""
    session = frame.session
    scope = Scope(frame)
    names = {column.name.lower() for column in node.find_all(exp.Column)}
    status = {name: _status(name, session) for name in names & STATUS_VARIABLES}
    scope.parameters = status | {
        name: value for name, value in session.variables.items() if name not in session.flow.rows
    }
    for name, rel in session.flow.rows.items():
        scope.by_alias[name] = [Input(rel, name)]
    for name in names:
        session.variable(name)
    value = bind_expression(node, scope)
    depend_on(session.found, session)
    return value


def depend_on(found: Findings, session: BindSession) -> None:
    """Makes the statements after this one fail with it, and wait for the tables that it reads."""
    needed = session.flow.needed
    if found.reads or found.errors or any(one is not needed for one in found.used):
        session.flow.needed = Findings(used=[found, *filter(None, [needed])])


def _status(name: str, session: BindSession) -> Value:
    return Value(digest("status", name, "" if name in _ERROR_VARIABLES else session.last_change()))


def result_of(statements: Sequence["Statement"], session: BindSession) -> Rel:
    """Binds statements, and gives the rows that the last of them returns."""
    flow = session.flow
    around, flow.results = flow.results, []
    try:
        session.run(statements)
        results = flow.results
    finally:
        flow.results = around
    if len(results) == 1:
        return _fetched(results[0], session)
    inputs = [value for rel in results for value in (*rel.everything(), rel.control)]
    fp = digest("results", *[rel.layout() for rel in results] or [session.last_change()])
    return opaque(fp, Value(fp, inputs, COMPUTE))


def _fetched(rel: Rel, session: BindSession) -> Rel:
    """A result whose values keep their sources, but are no table's columns to a later query."""

    def fetched(value: Value) -> Value:
        sources = [Value("", origin=one) for one in sources_of(value, session)] if session.traces else []
        return Value(value.fp, sources, COPY, value.type, None, value.declared)

    return rel.with_columns(rel.names, list(map(fetched, rel.values)))


def as_value(rel: Rel) -> Value:
    """A whole result as one value."""
    row = whole_row(rel.names, rel.everything(), None)
    return Value(digest(rel.rows, rel.order, row.fp), (row, Value("", (rel.control,))), COPY)


def assign(name: str, value: Value, session: BindSession) -> None:
    kind = session.variable_kinds.get(name)
    session.variables[name] = coerced(value, kind, session.dialect)


def assign_row(names: Sequence[str], rel: Rel, session: BindSession, node: exp.Expr | None = None) -> None:
    """SELECT INTO and FETCH. Each variable gets the fingerprint that a scalar subquery would give it."""
    if len(names) == 1 and len(rel.names) > 1 and session.dialect != "snowflake":  # a record
        session.flow.rows[names[0]], session.variables[names[0]] = rel, as_value(rel)
        return
    if not rel.unlisted and len(rel.names) < len(names):
        message = f"{len(rel.names)} values are put into {len(names)} variables"
        session.error("arity", "", message, node, (), "dialect")
    for at, name in enumerate(names):
        is_placed = at < rel.placed()
        value = (
            rel.values[at] if is_placed else Value(digest(rel.layout(), str(at)), rel.everything(), COMPUTE)
        )
        fp = digest("subquery", rel.rows, "", value.fp)
        assign(name, Value(fp, (value, Value("", (rel.control,))), COPY, value.type), session)


def pass_by_position(values: Sequence[Value], session: BindSession) -> None:
    """Fills `?`, which the parser has numbered, and `:1` or `$1`."""
    for number, value in enumerate(values, 1):
        session.variables[f"_{number}"] = session.variables[str(number)] = value


class Assign(ObjectStatement):
    """`kind` is given by a declaration."""

    is_setting = True

    def __init__(self, name: str, value: exp.Expr, kind: Parameter | None = None) -> None:
        self._name, self._value, self._kind = name, value, kind

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        value = evaluate(self._value, frame)
        if self._kind:
            session.variable_kinds[self._name] = self._kind
        assign(self._name, value, session)


class AssignInto(ObjectStatement):
    """The first row of a query, a CALL or an EXECUTE IMMEDIATE goes into variables."""

    def __init__(self, names: list[str], source: list["Statement"]) -> None:
        self._names, self._source = names, source

    def bind(self, frame: BindContext) -> None:
        assign_row(self._names, result_of(self._source, frame.session), frame.session)


class AssignRows(ObjectStatement):
    """A RESULTSET, whose statement runs when it is assigned."""

    def __init__(self, name: str, source: list["Statement"]) -> None:
        self._name, self._source = name, source

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        rel = result_of(self._source, session)
        session.flow.rows[self._name], session.variables[self._name] = rel, as_value(rel)


class DeclareCursor(ObjectStatement):
    """A cursor's query runs when it is opened. `over` names a RESULTSET in its place."""

    def __init__(self, name: str, query: list["Statement"], over: str | None = None) -> None:
        self._name, self._query, self._over = name, query, over

    def bind(self, frame: BindContext) -> None:
        flow = frame.session.flow
        flow.rows.pop(self._name, None)
        if self._over:
            flow.rows[self._name] = rows_named(self._over, frame.session)
        else:
            flow.cursors[self._name] = self._query


class OpenCursor(ObjectStatement):
    def __init__(self, name: str, using: list[exp.Expr]) -> None:
        self._name, self._using = name, using

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        pass_by_position([evaluate(one, frame) for one in self._using], session)
        if query := session.flow.cursors.get(self._name):
            session.flow.rows[self._name] = result_of(query, session)


class CursorFetch(ObjectStatement):
    def __init__(self, cursor: str, names: list[str]) -> None:
        self._cursor, self._names = cursor, names

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        rel = rows_named(self._cursor, session)
        assign_row(self._names, rel, session)
        # The next FETCH gives another row.
        session.flow.rows[self._cursor] = Rel(
            rel.names, rel.values, digest("next", rel.rows, rel.order), rel.control, unlisted=rel.unlisted
        )


def rows_named(name: str, session: BindSession) -> Rel:
    """The rows of a RESULTSET or a cursor."""
    flow = session.flow
    if name not in flow.rows and name in flow.cursors:
        return result_of(flow.cursors[name], session)
    if name in flow.rows:
        return flow.rows[name]
    value = session.variables.get(name) or Value(digest("rows of", name))
    return opaque(digest("rows", value.fp), value)
