"""Binds CALL, and a procedure's body with the arguments of all its calls.

A body is bound once, where the procedure is defined, so its faults are reported in its own file. Each CALL
adds its arguments to the relation `name (call)`, which the body reads.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_kind, object_name, plain_name
from callisto_dagster.model.spelling import last_part, name_parts, respell
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.tracing import export, tables_behind
from callisto_dagster.sql.expressions.values import COMPUTE, Rel, Value, opaque, rel_of
from callisto_dagster.sql.limits import MAX_CALL_DEPTH
from callisto_dagster.sql.objects.statement import (
    ObjectBody,
    ObjectStatement,
    current_object,
    define_object,
    use_object,
)
from callisto_dagster.sql.queries.scope import Frame, Scope
from callisto_dagster.sql.queries.table_names import name_parts as parts_of
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.records import ObjectDefinition, Relation
from callisto_dagster.sql.routines.arguments import Arguments, bind_arguments, choose
from callisto_dagster.sql.routines.calls import parameter_values
from callisto_dagster.sql.routines.routine import Overload, Routine, find_routine
from callisto_dagster.sql.routines.scripting.control import Problems
from callisto_dagster.sql.routines.scripting.variables import as_value, assign, evaluate
from callisto_dagster.sql.session import BindSession, Findings
from callisto_dagster.sql.statements.writing import amend

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import Statement

# The value of a call's own column when nothing decides whether or when it runs. Adding it changes nothing.
_PLAIN = "0" * 16
_TABLE_NAME = re.compile(r"[A-Za-z_][\w$]*(?:\.[A-Za-z_][\w$]*){0,2}")


def _argument_column(parameter: str, number: int) -> str:
    return parameter if number == 1 else f"{parameter} of call {number}"


class Call(ObjectStatement):
    def __init__(self, name: exp.Expr, arguments: list[exp.Expr]) -> None:
        self._name, self._arguments = name, arguments

    def bind(self, frame: Frame) -> None:
        session = frame.session
        given = bind_arguments(self._arguments, Scope(frame), lambda node, _: evaluate(node, frame))
        parts = parts_of(self._name, session)
        result = Value(
            digest("call", *parts or (), *[value.fp for value in given.values]), given.values, COMPUTE
        )
        if parts is None:
            session.unsupported("", "a procedure's name is only known when the statement runs", self._name)
        elif not parts[-1].startswith("system$"):
            result = self._call(parts, given, frame) or result
        if session.flow.results is not None and session.dialect == "snowflake":
            session.flow.results.append(replace(opaque(result.fp, result), names=["_col0"], values=[result]))

    def _call(self, parts: list[str], given: Arguments, frame: Frame) -> Value | None:
        session = frame.session
        errors = len(session.found.errors)
        procedure = find_routine("procedure", parts, session, self._name)
        if procedure is None or not procedure.definitions:
            if len(session.found.errors) == errors:
                session.unsupported(
                    "call", f"what the procedure {'.'.join(parts)} does is not known", self._name
                )
            if not session.traces:
                _add_call(object_name("call", session.qualified(parts)), Relation(""), session)
            return None
        overloads = choose(procedure, given, session, self._name)
        name = object_name("call", plain_name(procedure.name))
        for overload in overloads:
            if session.is_temporary_object(procedure.name):
                self._run_here(overload, given, frame)
            else:
                _add_call(name, self._as_columns(name, overload, given, frame), session)
        digests = [session.tables_of(one).returns or one.digest for one, _ in overloads]
        for node, parameter in zip(
            self._arguments, overloads[0][1].header.inputs if overloads else (), strict=False
        ):
            if parameter.mode in ("OUT", "INOUT"):
                assign(
                    node.name.lower(), Value(digest(parameter.name, *digests), given.values, COMPUTE), session
                )
        return Value(digest(*digests, *[value.fp for value in given.values]), given.values, COMPUTE)

    def _run_here(self, overload: Overload, given: Arguments, frame: Frame) -> None:
        session, (definition, routine) = frame.session, overload
        if definition.text in session.calling or len(session.calling) > MAX_CALL_DEPTH:
            session.unsupported(
                "procedure", "a temporary procedure that calls itself is not followed", self._name
            )
            return
        values, guard = parameter_values(routine, given, Scope(frame), bind_expression), session.flow.guard
        with session.inside(definition, routine.line_shift, self._name):
            session.flow.conditions = [guard] if guard else []
            run_body(routine, values, routine.statements, session)

    def _as_columns(self, name: str, overload: Overload, given: Arguments, frame: Frame) -> Relation:
        """A column for the call itself, typed by the overload's signature, then one for each parameter."""
        session, (definition, routine) = frame.session, overload
        earlier = current_object(name, session)
        number = 1 + sum(column.name.startswith("call ") for column in earlier.columns) if earlier else 1
        values = parameter_values(routine, given, Scope(frame), bind_expression)
        guard = session.flow.guard
        if any(one.text in session.calling for one in _with_called(definition, session)):
            session.unsupported("procedure", "a procedure that calls itself is not followed", self._name)
        context = [*([guard.fp] if guard else ()), *_what_it_follows(definition, session)]
        call = Value(digest(*context) if context else _PLAIN, [guard] if guard else ())
        call.declared = f"({definition.signature})"
        names = [f"call {number}", *(_argument_column(one.name, number) for one in routine.header.inputs)]
        relation = export(name, Rel(names, [call, *values], "", Value("")), session)
        named = sorted(_tables_named_by(given.values, session))
        # The body may use such a table through IDENTIFIER, so it must be bound again if the table differs.
        return replace(relation, definitions=tuple(ObjectDefinition("", "", digest=one) for one in named))


def _add_call(name: str, call: Relation, session: BindSession) -> None:
    earlier = current_object(name, session) or Relation(name)
    columns, definitions = earlier.columns + call.columns, earlier.definitions + call.definitions
    # A fault in a CALL is the caller's, and so is not put on this write.
    found, session.found = (
        session.found,
        Findings(reads=[r for r in session.found.reads if not object_kind(r)]),
    )
    define_object(name, session, Relation(name, columns, _PLAIN, definitions=definitions), "insert")
    session.found = found


def _tables_named_by(arguments: Sequence[Value], session: BindSession) -> Iterator[str]:
    """The fingerprints of the tables whose names are among the arguments, or were among the caller's own."""
    for value in reachable(arguments, lambda one: one.inputs):
        if value.origin and (outer := session.known_as.get(value.origin.table)):
            yield from (one.digest for one in outer.definitions)
        elif value.node and value.node.is_string and _TABLE_NAME.fullmatch(value.node.name):
            name = respell(value.node.name, session.dialect)
            tables = map(session.find, {name, session.qualified(name_parts(name))})
            yield from (table.fingerprint for table in tables if table and (table.columns or table.gone))


def _with_called(definition: ObjectDefinition, session: BindSession) -> Iterator[ObjectDefinition]:
    """A procedure, and all that it calls in the end."""

    def called(one: ObjectDefinition) -> Iterator[ObjectDefinition]:
        for name in session.tables_of(one).objects:
            if object_kind(name) == "procedure" and (found := current_object(name, session)):
                yield from found.definitions

    return reachable([definition], called)


def _tables_of(definition: ObjectDefinition, session: BindSession) -> tuple[set[str], set[str]]:
    """The own names of the tables that a procedure reads and writes, also through those that it calls."""
    every = [session.tables_of(one) for one in _with_called(definition, session)]
    reads = {last_part(name) for tables in every for name in tables.reads}
    return reads, {last_part(name) for tables in every for name in tables.writes if not object_kind(name)}


def _what_it_follows(definition: ObjectDefinition, session: BindSession) -> list[str]:
    """What the script has done before this call that the procedure's result depends on.

    Files run in no stated order, and a table's writers are taken to come before its readers. So this holds
    only what departs from that order, or settles it.
    """
    reads, writes = _tables_of(definition, session)
    found = []
    for name, stored in session.stored.items():
        if last_part(name) in reads | writes:
            temporary = stored.contents
            found.append(digest(*temporary.names, temporary.layout()) if temporary else last_part(name))
    read_before = {last_part(name) for write in session.bound.writes for name in write.reads}
    for earlier_reads, earlier_writes in session.called:
        read_before |= earlier_reads
        if earlier_reads:  # A procedure that only logs may come at any point.
            found += [digest(name, *sorted(earlier_reads)) for name in earlier_writes & writes]
    session.called.append((reads, writes))
    return sorted([*found, *(f"read {name}" for name in read_before & writes)])


class ProcedureBody(ObjectBody):
    def __init__(self, routine: Routine) -> None:
        self._routine, self.text, self.digest = routine, routine.text, routine.digest

    def owner(self, session: BindSession) -> str | None:
        name = table_named(self._routine.header.name, session)
        return object_name(self._routine.header.kind, name) if name else None

    def bind(self, frame: Frame) -> None:
        session, routine = frame.session, self._routine
        plain = table_named(routine.header.name, session)
        if plain is None:
            return
        definition = routine.definition(plain, session)
        values, calls = _arguments_of(use_object(object_name("call", plain), session), definition, routine)
        written, temporaries = len(session.all_written), set(session.stored)
        with session.inside(definition, routine.line_shift, None):
            session.flow.needed = Findings(reads=list(session.found.reads))
            run_body(routine, values, routine.statements, session)
            for table in dict.fromkeys(session.all_written[written:]) if calls != _PLAIN else ():
                amend(table, calls, session)
            left = [
                one.contents for name, one in session.stored.items() if one.unread and name not in temporaries
            ]
            outcome = _outcome(session, [rel for rel in left if rel])
            session.returns = _returned(routine, session)
            session.found.used += filter(None, [session.flow.needed])
        if outcome and routine.header.kind == "procedure":
            define_object(object_name("run", object_name("procedure", plain)), session, outcome, "insert")


def run_body(
    routine: Routine, values: Sequence[Value], body: Sequence["Statement"], session: BindSession
) -> None:
    """Call it inside `session.inside`."""
    session.flow.is_routine, session.flow.results = True, []
    for at, (parameter, value) in enumerate(zip(routine.header.inputs, values, strict=True)):
        session.variables[parameter.name] = session.variables[str(at + 1)] = value
        session.variable_kinds[parameter.name] = parameter
    session.run(body)


def _arguments_of(
    calls: Relation | None, definition: ObjectDefinition, routine: Routine
) -> tuple[list[Value], str]:
    """Each parameter's value over all the calls, and a fingerprint of when they run."""
    inputs = routine.header.inputs
    rel = rel_of(calls) if calls else Rel([], [], "", Value(""))
    starts = [
        at
        for at, name in enumerate(rel.names)
        if name.startswith("call ") and rel.values[at].declared == f"({definition.signature})"
    ]
    rows = [rel.values[at : at + len(inputs) + 1] for at in starts if at + len(inputs) < len(rel.values)]
    if len(rows) == 1:
        return rows[0][1:], rows[0][0].fp
    values = []
    for at, parameter in enumerate(inputs):
        given = [row[at + 1] for row in rows]
        # Which arguments go together in one call matters too.
        fps = sorted(digest(row[at + 1].fp, *[value.fp for value in row[1:]]) for row in rows)
        fp = digest("argument", str(at), parameter.declared or "", *fps)
        values.append(Value(fp, given, COMPUTE, parameter.type, None, parameter.declared))
    return values, digest("calls", *sorted(row[0].fp for row in rows))


def _returned(routine: Routine, session: BindSession) -> str:
    """A fingerprint of all that a caller gets back, messages included."""
    parts = (part for pair in session.flow.returned for part in pair if part)
    values = [as_value(part) if isinstance(part, Rel) else part for part in parts]
    values += [
        session.variables[one.name] for one in routine.header.parameters if one.mode in ("OUT", "INOUT")
    ]
    is_followed = not any(isinstance(one.action, Problems) and one.action.notes for one in routine.statements)
    return digest("returns", *[value.fp for value in values]) if is_followed else ""


def _outcome(session: BindSession, temporaries: list[Rel]) -> Relation | None:
    """What a run gives besides its writes: the data that it returns or leaves behind, and when it raises.

    A returned message is left out, but for the data in it. So is a bare query in Snowflake.
    """
    flow = session.flow
    results = [] if session.dialect == "snowflake" else flow.results or []
    tables = [one for _, one in flow.returned if isinstance(one, Rel)] + results
    scalars = [part for pair in flow.returned for part in pair if isinstance(part, Value)]
    data = [part for one in scalars for part in _data_in(one, session)]
    others = [*data, *map(as_value, [*tables[1:], *temporaries])]
    guards = [guard for guard, one in flow.returned if guard and isinstance(one, Rel)]
    rel = tables[0] if tables else Rel([], [], "", Value(""))
    names, values = list(rel.names), list(rel.values)
    for name, parts in (("result", others), ("errors", flow.raised)):
        if parts:
            names.append(f"({name})")
            values.append(Value(digest(*[part.fp for part in parts]), parts, COMPUTE))
    if not (names or rel.unlisted):
        return None
    rows = digest(rel.rows, *[guard.fp for guard in guards])
    return export("", replace(rel.with_columns(names, values), rows=rows), session)


def _data_in(value: Value, session: BindSession) -> list[Value]:
    def parts(one: Value) -> Sequence[Value]:
        is_assembled = isinstance(
            one.node, exp.DPipe | exp.Concat | exp.Case | exp.If | exp.Tuple | exp.Struct
        )
        return one.inputs if is_assembled or not one.fp else ()

    if value.type in ("number", "boolean", "time"):
        return [value]
    leaves = (one for one in reachable([value], parts) if not parts(one))
    return [one for one in leaves if any(not object_kind(table) for table in tables_behind(one, session))]
