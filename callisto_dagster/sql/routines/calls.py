"""Binds a call of a user's function by binding its body with the arguments in place of the parameters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import split_name, table_part
from callisto_dagster.model.treatment import Treatment
from callisto_dagster.sql.expressions import treatments
from callisto_dagster.sql.expressions.columns import whole_row
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.values import (
    AGGREGATE,
    COMPUTE,
    COPY,
    JOIN,
    OUTER,
    Rel,
    Value,
    opaque,
    tagged,
)
from callisto_dagster.sql.limits import MAX_CALL_DEPTH, LimitError
from callisto_dagster.sql.queries.scope import BindContext, Scope
from callisto_dagster.sql.routines.arguments import Arguments, BindExpression, bind_arguments, choose, coerced
from callisto_dagster.sql.routines.routine import Overload, Routine, find_routine
from callisto_dagster.sql.session import BindSession

# What one nested call costs against the limit on a statement's steps: functions that each call the next twice
# would otherwise take exponential time.
_STEPS_PER_CALL = 1_000


def called_name(call: exp.Expr, session: BindSession) -> list[str] | None:
    """The parts of a function's name. sqlglot keeps its schema in the node around the call."""
    parent, before = call.parent, []
    if type(parent) is exp.Table:
        before = [parent.args[key] for key in ("catalog", "db") if parent.args.get(key)]
    elif type(parent) is exp.Dot and call.arg_key == "expression":
        before = list(parent.this.flatten()) if type(parent.this) is exp.Dot else [parent.this]
    if not all(type(part) is exp.Identifier for part in before):
        return None
    last = call.this
    written = [(part.name, part.quoted) for part in before]
    written.append(
        (last.rstrip(), False) if isinstance(last, str) else (last.name, bool(last.args.get("quoted")))
    )
    if session.dialect == "bigquery":
        written = [(piece, False) for text, _ in written for piece, _ in split_name(text)]
        written = written[1:] if written[1:] and written[0][0].lower() == "safe" else written
        if len(written) == 1:  # only a temporary function has no dataset, and its name has no case
            written = [(written[0][0].lower(), False)]
    return [table_part(*part, session.dialect) for part in written]


def _resolve(call: exp.Expr, scope: Scope, bind: BindExpression) -> tuple[list[Overload], Arguments] | None:
    session = scope.session
    parts = called_name(call, session)
    relation = find_routine("function", parts, session, call) if parts else None
    if relation is None or not relation.definitions:
        return None
    given = bind_arguments(call.expressions, scope, bind)
    overloads = choose(relation, given, session, call)
    if any(routine.statements for _, routine in overloads):
        given.results = [
            Value(column.value, [Value("", origin=one) for one in column.sources], COMPUTE)
            for column in relation.columns
        ]
    return overloads, given


def bind_function(call: exp.Expr, scope: Scope, bind: BindExpression) -> Value | None:
    """None if no function of this name is known."""
    resolved = _resolve(call, scope, bind)
    if resolved is None:
        return None
    overloads, given = resolved
    aggregates, whole = scope.aggregates, call.parent if type(call.parent) is exp.Dot else call
    results = [scalar_result(overload, given, scope, bind, call) for overload in overloads]
    if type(whole.parent) is exp.Window and whole.arg_key == "this":
        scope.aggregates = aggregates
    if len(results) == 1:
        (result,) = results
        treatment: Treatment = "plain" if overloads[0][1].result else treatments.by_name(call.name.lower())
        value = Value(result.fp, results, COPY, result.type, call, result.declared, treatment=treatment)
        return replace(value, members=result.members)
    inputs = results or given.values
    return Value(digest("overloads", *sorted(value.fp for value in inputs)), inputs, COMPUTE, node=call)


def bind_table_call(call: exp.Expr, scope: Scope, bind: BindExpression) -> Rel | None:
    """A function in FROM. None if no function of this name is known."""
    window = call if type(call) is exp.Window else None
    call = call.this if window else call
    call = call.expression if type(call) is exp.Dot else call
    if type(call) is exp.Anonymous and call.name.lower() == "result_scan" and scope.session.flow.blocks:
        return _earlier_result(call, scope, bind)
    resolved = _resolve(call, scope, bind) if type(call) is exp.Anonymous else None
    if resolved is None:
        return None
    overloads, given = resolved
    results = [table_result(overload, given, scope, bind, call) for overload in overloads]
    if len(results) != 1:
        inputs = [part for rel in results for part in (*rel.everything(), rel.control)] or given.values
        fp = digest(*[rel.layout() for rel in results], *[value.fp for value in given.values])
        return opaque(fp, Value(fp, inputs, COMPUTE))
    (rel,) = results
    if window:
        keys = [*(window.args.get("partition_by") or ()), *filter(None, [window.args.get("order")])]
        over = [bind(key, scope) for key in keys]
        rows = digest(rel.rows, scope.rows, *[value.fp for value in over])
        rel = replace(rel, rows=rows, control=Value("", (rel.control, *over), JOIN))
    return rel


def _earlier_result(call: exp.Expr, scope: Scope, bind: BindExpression) -> Rel:
    """Snowflake's RESULT_SCAN. It depends on every earlier result, since we do not tell which it means."""
    session = scope.session
    inputs = [bind(argument, scope) for argument in call.expressions]
    inputs += [value for rel in session.flow.results or () for value in (Value(rel.rows), *rel.everything())]
    earlier = [session.last_change(), *(one.fingerprint for one in session.bound.results)]
    fp = digest("result scan", *earlier, *[value.fp for value in inputs])
    return opaque(fp, Value(fp, inputs, COMPUTE))


def scalar_result(
    overload: Overload, given: Arguments, scope: Scope, bind: BindExpression, call: exp.Expr | None
) -> Value:
    routine = overload[1]
    with _inside(overload, given, scope, bind, call) as (inner, arguments):
        if routine.statements and inner and not routine.changes_tables:
            value = _of_procedural(routine, given, arguments, inner, bind)
        elif routine.result is None or inner is None:
            value = _by_its_text(routine, arguments, scope)
        else:
            value = bind(routine.result, inner)
            scope.aggregates |= inner.aggregates
            scope.windowed |= inner.windowed
            scope.generators += inner.generators
    if routine.header.options:
        fp = digest(routine.header.options, value.fp, *[argument.fp for argument in arguments])
        value = Value(fp, (value,), COPY, value.type)
    return coerced(value, routine.header.returns, scope.session.dialect, is_result=True)


def table_result(
    overload: Overload, given: Arguments, scope: Scope, bind: BindExpression, call: exp.Expr | None
) -> Rel:
    routine, session = overload[1], scope.session
    columns = routine.header.columns
    if columns is None:  # Postgres takes any function in FROM.
        value = scalar_result(overload, given, scope, bind, call)
        return replace(opaque(digest("rows", value.fp), value), element=value)
    with _inside(overload, given, scope, bind, call) as (inner, arguments):
        if routine.result is None or inner is None:
            is_followed = routine.statements and inner and not routine.changes_tables
            every = (
                _of_procedural(routine, given, arguments, inner, bind)
                if inner and is_followed
                else _by_its_text(routine, arguments, scope)
            )
            # The code of such a function gives its columns by position, or by name.
            values = [tagged(every, f"{at} {column.name}") for at, column in enumerate(columns)]
            rel = opaque(digest("rows", every.fp), every)
            rel = Rel([one.name for one in columns], values, rel.rows, rel.control) if columns else rel
        else:
            rel = inner.frame.query(routine.result, inner.frame)
        if columns and not rel.unlisted and len(columns) != len(rel.names):
            message = f"the function declares {len(columns)} columns, and its query gives {len(rel.names)}"
            session.error("arity", "", message, routine.result, tables_behind(rel.control, session))
    if columns:
        rel = _as_declared(rel, routine, session)
    rows = digest(routine.header.options, rel.rows) if routine.header.options else rel.rows
    return replace(rel, rows=rows, table=None, stars=(), order="")


def _as_declared(rel: Rel, routine: Routine, session: BindSession) -> Rel:
    """A table function's query gives the declared columns by position; in BigQuery, by name."""
    columns = routine.header.columns or []
    values = []
    for at, column in enumerate(columns):
        value = rel.get(column.name) if session.dialect == "bigquery" else None
        if value is None and at < rel.placed():
            value = rel.values[at]
        value = value or Value(digest(rel.layout(), str(at)), rel.everything(), COMPUTE)
        values.append(coerced(value, column, session.dialect, is_result=True))
    return replace(rel.with_columns([column.name for column in columns], values), unlisted=())


def _of_procedural(
    routine: Routine, given: Arguments, arguments: Sequence[Value], scope: Scope, bind: BindExpression
) -> Value:
    """A procedural body is bound only where it is defined. A call combines that result with its arguments."""
    session = scope.session
    if given.results is not None:
        inputs = [*given.results, *arguments]
        return Value(digest(*[value.fp for value in inputs]), inputs, COMPUTE)
    session.flow.is_routine, session.flow.results = True, None if routine.result else []
    session.variable_kinds = {one.name: one for one in routine.header.inputs}
    session.arguments = {}
    session.run(routine.statements)
    flow = session.flow
    session.found.used += filter(None, [flow.needed])
    inputs = [bind(routine.result, scope)] if routine.result else []
    for guard, one in [*flow.returned, *((None, rel) for rel in flow.results or ())]:
        parts = [Value(one.rows, (one.control,)), *one.everything()] if isinstance(one, Rel) else [one]
        inputs += [*filter(None, [guard]), *parts]
    inputs += [
        *flow.raised,
        *(session.variables[one.name] for one in routine.header.outputs if one.name in session.variables),
    ]
    return Value(digest(*[value.fp for value in inputs]), inputs, COMPUTE)


def _by_its_text(routine: Routine, arguments: Sequence[Value], scope: Scope) -> Value:
    """A function whose body is not followed gives the same values while its body and arguments stay."""
    fp = digest("function", routine.body_digest, *[argument.fp for argument in arguments])
    if "AGGREGATE" not in routine.header.flags:
        return Value(fp, arguments, COMPUTE)
    scope.aggregates = True
    return Value(digest(fp, scope.rows_aggregated or scope.rows), arguments, AGGREGATE)


@contextmanager
def _inside(
    overload: Overload, given: Arguments, scope: Scope, bind: BindExpression, call: exp.Expr | None
) -> Iterator[tuple[Scope | None, list[Value]]]:
    """The scope of a function's body, and its parameters' values. The scope is None in a recursive call."""
    (definition, routine), session = overload, scope.session
    if len(session.calling) > MAX_CALL_DEPTH:
        raise LimitError(f"its functions call each other more than {MAX_CALL_DEPTH} levels deep")
    session.spend(_STEPS_PER_CALL if session.calling else 0)
    is_recursive = definition.text in session.calling
    frame = BindContext(session, scope.frame.query, {})
    with session.inside(definition, routine.line_shift, call):
        arguments = parameter_values(routine, given, Scope(frame), bind)
        reads_tables = routine.result is not None and routine.result.find(exp.From) is not None
        for at, (parameter, value) in enumerate(zip(routine.header.inputs, arguments, strict=True)):
            # As in a correlated subquery, the caller's column is not the body's own of the same table.
            is_outer = reads_tables and _comes_from_a_table(value, session)
            session.pass_argument(parameter.name, at, tagged(value, OUTER) if is_outer else value)
        if session.dialect != "snowflake":  # A parameter may be written `function.parameter`.
            names = [one.name for one in routine.header.inputs]
            row = whole_row(names, [session.variables[str(at + 1)] for at in range(len(names))], None)
            session.variables.setdefault(routine.header.name.name.lower(), row)
        inner = Scope(frame)
        inner.rows, inner.rows_aggregated, inner.order = scope.rows, scope.rows_aggregated, scope.order
        yield None if is_recursive else inner, arguments


def _comes_from_a_table(value: Value, session: BindSession) -> bool:
    return bool(tables_behind(value, session))


def parameter_values(routine: Routine, given: Arguments, scope: Scope, bind: BindExpression) -> list[Value]:
    values = []
    for parameter, value in zip(
        routine.header.inputs, given.for_parameters(routine.header) or (), strict=True
    ):
        value = value or bind(parameter.default or exp.Null(), scope)
        values.append(coerced(value, parameter, scope.session.dialect))
    return values
