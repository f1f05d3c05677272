"""Binds a procedure's body with the arguments of its calls.

It is bound once for all of them, unless their constant arguments name its tables. Then it is bound for each.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_kind, object_name
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.tracing import export, tables_behind
from callisto_dagster.sql.expressions.values import COMPUTE, Rel, Value
from callisto_dagster.sql.objects.statement import (
    ObjectBody,
    define_object,
    use_object,
)
from callisto_dagster.sql.queries.scope import BindContext, Scope
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.records import ObjectDefinition, Relation
from callisto_dagster.sql.routines.arguments import Arguments
from callisto_dagster.sql.routines.calls import parameter_values
from callisto_dagster.sql.routines.procedures import UNCONDITIONAL, KnownCall, calls_in, run_body, texts_given
from callisto_dagster.sql.routines.routine import Routine
from callisto_dagster.sql.routines.scripting.control import Problems
from callisto_dagster.sql.routines.scripting.state import ConstantArgument
from callisto_dagster.sql.routines.scripting.variables import as_value
from callisto_dagster.sql.session import BindSession, Findings
from callisto_dagster.sql.statements.writing import amend


class ProcedureBody(ObjectBody):
    def __init__(self, routine: Routine) -> None:
        self._routine, self.text, self.digest = routine, routine.text, routine.digest

    def owner(self, session: BindSession) -> str | None:
        name = table_named(self._routine.header.name, session)
        return object_name(self._routine.header.kind, name) if name else None

    def bind(self, frame: BindContext) -> None:
        session, routine = frame.session, self._routine
        plain = table_named(routine.header.name, session)
        if plain is None:
            return
        definition, name = routine.definition(plain, session), object_name("call", plain)
        calls = calls_in(use_object(name, session), definition, routine)
        foreseen = list(_foreseen_calls(routine, frame))
        if foreseen and session.find(name) is None:  # With no schemas at hand, these tell what it may touch.
            calls = foreseen
        groups = [calls]
        if calls and {one.texts for one in calls} <= {one.texts for one in foreseen}:
            ordered = sorted(calls, key=lambda one: ([value.fp for value in one.values], one.context))
            groups = [[_with_literals(one)] for one in ordered]
        outcomes = [found for group in groups if (found := self._run(definition, group, session))]
        if outcomes and routine.header.kind == "procedure":
            first, *others = outcomes
            rows = digest(first.rows, *[one.fingerprint for one in others]) if others else first.rows
            run = object_name("run", object_name("procedure", plain))
            define_object(run, session, replace(first, rows=rows), "insert")

    def _run(
        self, definition: ObjectDefinition, calls: list[KnownCall], session: BindSession
    ) -> Relation | None:
        routine = self._routine
        values = calls[0].values if len(calls) == 1 else _arguments_of_all(calls, routine)
        contexts = sorted(call.context for call in calls)
        context = contexts[0] if len(calls) == 1 else digest("calls", *contexts)
        written, temporaries = len(session.all_written), set(session.stored)
        with session.inside(definition, routine.line_shift, None):
            session.flow.needed = Findings(reads=list(session.found.reads))
            session.flow.constants = _constants(calls, values)
            run_body(routine, values, routine.statements, session)
            for table in dict.fromkeys(session.all_written[written:]) if context != UNCONDITIONAL else ():
                amend(table, context, session)
            left = [
                one.contents for name, one in session.stored.items() if one.unread and name not in temporaries
            ]
            outcome = _outcome(session, [rel for rel in left if rel])
            session.returns = _returned(routine, session)
            session.found.used += filter(None, [session.flow.needed])
        return outcome


def _foreseen_calls(routine: Routine, frame: BindContext) -> Iterator[KnownCall]:
    """Those of `Script.calls` that fit the routine's parameters."""
    scope = Scope(frame)

    def value_of(text: str | None) -> Value:
        return Value(digest("argument")) if text is None else bind_expression(exp.Literal.string(text), scope)

    for call in frame.session.calls_foreseen:
        named = {name: value_of(text) for name, text in call.named}
        given = Arguments(list(map(value_of, call.positional)), named)
        if given.for_parameters(routine.header) is not None:
            values = parameter_values(routine, given, scope, bind_expression)
            yield KnownCall(UNCONDITIONAL, values, texts_given(values, routine, frame.session))


def _with_literals(call: KnownCall) -> KnownCall:
    """The call with arguments that IDENTIFIER and EXECUTE IMMEDIATE can read."""
    values = [
        value if text is None else replace(value, inputs=(), node=exp.Literal.string(text))
        for value, text in zip(call.values, call.texts, strict=True)
    ]
    return replace(call, values=values)


def _arguments_of_all(calls: list[KnownCall], routine: Routine) -> list[Value]:
    """Each parameter's value over all the calls."""
    # Which arguments go together, and under which condition, matters too.
    fps = sorted(digest(call.context, *[value.fp for value in call.values]) for call in calls)
    values = []
    for at, parameter in enumerate(routine.header.inputs):
        fp = digest("argument", str(at), parameter.declared or "", *fps)
        given = [call.values[at] for call in calls]
        values.append(Value(fp, given, COMPUTE, parameter.type, None, parameter.declared))
    return values


def _constants(calls: list[KnownCall], values: list[Value]) -> dict[str, ConstantArgument]:
    found = {}
    for at, value in enumerate(values):
        given = [(text, call.context) for call in calls if (text := call.texts[at]) is not None]
        if given and len(given) == len(calls):
            found[value.fp] = ConstantArgument(at, given)
    return found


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
