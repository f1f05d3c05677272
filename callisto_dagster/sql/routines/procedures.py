"""Binds CALL.

A body is bound where the procedure is defined, so its faults are reported in its own file. Each CALL adds its
arguments to the relation `name (call)`, which the body reads.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_kind, object_name, plain_name
from callisto_dagster.model.spelling import last_part, name_parts, respell
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.expressions.values import COMPUTE, Rel, Value, opaque, rel_of
from callisto_dagster.sql.limits import MAX_CALL_DEPTH
from callisto_dagster.sql.objects.statement import (
    ObjectStatement,
    current_object,
    define_object,
)
from callisto_dagster.sql.queries.scope import BindContext, Scope
from callisto_dagster.sql.queries.table_names import constant_text
from callisto_dagster.sql.queries.table_names import name_parts as parts_of
from callisto_dagster.sql.records import ConstantCall, ObjectDefinition, Relation
from callisto_dagster.sql.routines.arguments import Arguments, bind_arguments, choose
from callisto_dagster.sql.routines.calls import parameter_values
from callisto_dagster.sql.routines.routine import Overload, Routine, find_routine
from callisto_dagster.sql.routines.scripting.variables import assign, evaluate
from callisto_dagster.sql.session import BindSession, Findings

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import Statement

# The value of a call's own column when nothing decides whether or when it runs. Adding it changes nothing.
UNCONDITIONAL = "0" * 16
_TABLE_NAME = re.compile(r"[A-Za-z_][\w$]*(?:\.[A-Za-z_][\w$]*){0,2}")


def _argument_column(parameter: str, number: int) -> str:
    return parameter if number == 1 else f"{parameter} of call {number}"


class ProcedureCall(ObjectStatement):
    def __init__(self, name: exp.Expr, arguments: list[exp.Expr]) -> None:
        self._name, self._arguments = name, arguments

    def bind(self, frame: BindContext) -> None:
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

    def _call(self, parts: list[str], given: Arguments, frame: BindContext) -> Value | None:
        session = frame.session
        errors = len(session.found.errors)
        if not session.traces:
            session.calls_made.append(_constant_call(parts[-1], given, session))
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

    def _run_here(self, overload: Overload, given: Arguments, frame: BindContext) -> None:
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

    def _as_columns(self, name: str, overload: Overload, given: Arguments, frame: BindContext) -> Relation:
        """A column for the call itself, typed by the overload's signature, then one for each parameter."""
        session, (definition, routine) = frame.session, overload
        earlier = current_object(name, session)
        number = 1 + sum(column.name.startswith("call ") for column in earlier.columns) if earlier else 1
        values = parameter_values(routine, given, Scope(frame), bind_expression)
        guard = session.flow.guard
        if any(one.text in session.calling for one in _with_called(definition, session)):
            session.unsupported("procedure", "a procedure that calls itself is not followed", self._name)
        context = [*([guard.fp] if guard else ()), *_what_it_follows(definition, values, session)]
        call = Value(digest(*context) if context else UNCONDITIONAL, [guard] if guard else ())
        call.declared = f"({definition.signature})"
        names = [f"call {number}", *(_argument_column(one.name, number) for one in routine.header.inputs)]
        relation = export(name, Rel(names, [call, *values], "", Value("")), session)
        # The body may use such a table through IDENTIFIER, so it must be bound again if the table differs.
        # One that is bound for each call reads and writes the table itself.
        is_followed = last_part(plain_name(name)) in session.bound_per_call
        is_followed |= _is_read_in_full(definition, session)
        named = [] if is_followed else sorted(_tables_named_by(given.values, session))
        definitions = tuple(ObjectDefinition("", "", digest=one) for one in named)
        texts = zip(names[1:], texts_given(values, routine, session), strict=True)
        options = tuple((column, text) for column, text in texts if text is not None)
        return replace(relation, definitions=definitions, options=options)


def _constant_call(procedure: str, given: Arguments, session: BindSession) -> ConstantCall:
    positional = tuple(constant_text(value, session) for value in given.positional)
    named = tuple((name, constant_text(value, session)) for name, value in given.named.items())
    return ConstantCall(procedure, positional, named)


def _add_call(name: str, call: Relation, session: BindSession) -> None:
    earlier = current_object(name, session) or Relation(name)
    columns, definitions = earlier.columns + call.columns, earlier.definitions + call.definitions
    # A fault in a CALL is the caller's, and so is not put on this write.
    found, session.found = (
        session.found,
        Findings(reads=[r for r in session.found.reads if not object_kind(r)]),
    )
    options = earlier.options + call.options
    every = Relation(name, columns, UNCONDITIONAL, definitions=definitions, options=options)
    define_object(name, session, every, "insert")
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


def _is_read_in_full(definition: ObjectDefinition, session: BindSession) -> bool:
    """Whether all the tables that a procedure uses are known, also through those that it calls."""
    every = [session.tables_of(one) for one in _with_called(definition, session)]
    called = {name for tables in every for name in tables.objects if object_kind(name) == "procedure"}
    known = {last_part(name) for name in called if current_object(name, session)}
    return all(tables.is_complete for tables in every) and known.issuperset(map(last_part, called))


def _tables_of(definition: ObjectDefinition, session: BindSession) -> tuple[set[str], set[str]]:
    """The own names of the tables that a procedure reads and writes, also through those that it calls."""
    every = [session.tables_of(one) for one in _with_called(definition, session)]
    reads = {last_part(name) for tables in every for name in tables.reads}
    return reads, {last_part(name) for tables in every for name in tables.writes if not object_kind(name)}


def _what_it_follows(definition: ObjectDefinition, arguments: list[Value], session: BindSession) -> list[str]:
    """What the script has done before this call that the procedure's result depends on.

    Files run in no stated order, and a table's writers are taken to come before its readers. So this holds
    only what departs from that order, or settles it.
    """
    reads, writes = _tables_of(definition, session)
    if not _is_read_in_full(definition, session):  # Its arguments may name further tables.
        texts = " ".join(constant_text(value, session) or "" for value in arguments)
        named = set(re.findall(r"[\w$]+", texts.lower()))
        reads, writes = reads | named, writes | named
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


class KnownCall(Struct):
    """One call, as the body sees it."""

    context: str
    """A fingerprint of whether and when it runs."""
    values: list[Value]
    texts: tuple[str | None, ...]
    """The value of each parameter that is given a constant string."""


def calls_in(calls: Relation | None, definition: ObjectDefinition, routine: Routine) -> list[KnownCall]:
    """The calls of one overload."""
    if calls is None:
        return []
    rel, texts, found = rel_of(calls), dict(calls.options), []
    for at, (name, call) in enumerate(zip(rel.names, rel.values, strict=True)):
        end = at + 1 + len(routine.header.inputs)
        if (
            name.startswith("call ")
            and call.declared == f"({definition.signature})"
            and end <= len(rel.names)
        ):
            constants = tuple(map(texts.get, rel.names[at + 1 : end]))
            found.append(KnownCall(call.fp, rel.values[at + 1 : end], constants))
    return found


def texts_given(values: Sequence[Value], routine: Routine, session: BindSession) -> tuple[str | None, ...]:
    pairs = zip(values, routine.header.inputs, strict=True)
    return tuple(constant_text(value, session) if one.type == "text" else None for value, one in pairs)


def run_body(
    routine: Routine, values: Sequence[Value], body: Sequence["Statement"], session: BindSession
) -> None:
    """Call it inside `session.inside`."""
    session.flow.is_routine, session.flow.results = True, []
    for at, (parameter, value) in enumerate(zip(routine.header.inputs, values, strict=True)):
        session.variables[parameter.name] = session.variables[str(at + 1)] = value
        session.variable_kinds[parameter.name] = parameter
    session.run(body)
