"""Matches a call's arguments to the parameters of a routine, and chooses among its overloads."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_kind, plain_name
from callisto_dagster.sql.expressions.functions import is_string_literal
from callisto_dagster.sql.expressions.values import CARRY, COPY, Value
from callisto_dagster.sql.queries.scope import Scope
from callisto_dagster.sql.records import Relation
from callisto_dagster.sql.records.datatypes import plainest_name, read_type
from callisto_dagster.sql.routines.header import Parameter, RoutineHeader
from callisto_dagster.sql.routines.routine import Overload, overloads_of
from callisto_dagster.sql.session import BindSession

BindExpression = Callable[[exp.Expr, Scope], Value]

# These hold any value of their family as it is.
_WIDEST = frozenset({"varchar", "text", "boolean", "variant", "object", "array"})
_WIDEST_IN_BIGQUERY = ("bigint", "date", "timestamptz")
# No engine turns one of these into the other without a cast.
_NEVER_COERCED = ({"number", "time"}, {"boolean", "time"})


class Arguments(Struct):
    positional: list[Value]
    named: dict[str, Value]
    results: list[Value] | None = None
    """For a call of a procedural function: what its definition was found to give."""

    @property
    def values(self) -> list[Value]:
        return [*self.positional, *self.named.values()]

    def for_parameters(self, header: RoutineHeader) -> list[Value | None] | None:
        """The argument of each parameter, or None where it takes its default. None if they do not fit."""
        parameters, given = header.inputs, list(self.positional)
        if parameters and parameters[-1].mode == "VARIADIC" and len(given) >= len(parameters):
            rest = given[len(parameters) - 1 :]
            given[len(parameters) - 1 :] = [Value(digest(*[one.fp for one in rest]), rest, CARRY)]
        later = parameters[len(given) :]
        if len(given) > len(parameters) or not self.named.keys() <= {one.name for one in later}:
            return None
        if any(
            one.default is None and not one.may_have_default and one.name not in self.named for one in later
        ):
            return None
        return [*given, *(self.named.get(one.name) for one in later)]


def bind_arguments(nodes: Sequence[exp.Expr], scope: Scope, bind: BindExpression) -> Arguments:
    found = Arguments([], {})
    for node in nodes:
        if isinstance(node, exp.Kwarg | exp.PropertyEQ):
            found.named[scope.session.name(node.this)] = bind(node.expression, scope)
        else:
            found.positional.append(bind(node, scope))
    return found


def choose(
    relation: Relation, given: Arguments, session: BindSession, node: exp.Expr | None
) -> list[Overload]:
    """The overloads that the call may mean: several if the arguments' types do not tell. None is an error."""
    every = overloads_of(relation, session)
    fitting = [one for one in every if given.for_parameters(one[1].header) is not None]
    fitting = [one for one in fitting if one[1].header.required <= len(given.values)] or fitting
    routine = f"{object_kind(relation.name)} {plain_name(relation.name)}"
    if every and not fitting:
        message = f"{routine} {_misfit(given, [one.header for _, one in every])}"
        session.error("arity", relation.name, message, node, (relation.name,))
    scores = [_score(given, one.header, session.dialect) for _, one in fitting]
    if fitting and max(scores) < 0:
        message = f"{routine} does not take arguments of these types"
        session.error("arity", relation.name, message, node, (relation.name,))
    return [one for one, score in zip(fitting, scores, strict=True) if score == max(scores)]


def _misfit(given: Arguments, headers: list[RoutineHeader]) -> str:
    names = {one.name for header in headers for one in header.inputs}
    if unknown := [name for name in given.named if name not in names]:
        return f"has no parameter {unknown[0]}"
    counts = sorted({count for one in headers for count in range(one.required, len(one.inputs) + 1)})
    if len(given.values) in counts:
        return "needs an argument that the call does not give"
    noun = "argument" if counts == [1] else "arguments"
    return f"takes {' or '.join(map(str, counts))} {noun}, not {len(given.values)}"


def _score(given: Arguments, header: RoutineHeader, dialect: str) -> int:
    """How well the arguments' types fit the parameters'. Negative if one cannot be coerced."""
    score = 0
    for value, parameter in zip(given.for_parameters(header) or (), header.inputs, strict=True):
        if value is None or value.type == "unknown":
            continue
        if {value.type, parameter.type} in _NEVER_COERCED and dialect not in ("tsql", "fabric", "mysql"):
            return -1
        score += 2 * (value.type == parameter.type) + _has_type(value, parameter, dialect)
    return score


def _is_whole_number(value: Value) -> bool:
    return type(value.node) is exp.Literal and value.node.is_int


def _has_type(value: Value, parameter: Parameter, dialect: str) -> bool:
    if _is_whole_number(value):
        return parameter.declared in ("int", "bigint", "decimal")
    written = (value.declared or "").replace("number", "decimal").replace("string", "text").replace("_", "")
    written = "double" if (written, dialect) == ("float", "snowflake") else written
    return bool(written) and plainest_name(read_type(written)[1], dialect) == parameter.declared


def coerced(value: Value, to: Parameter | None, dialect: str, is_result: bool = False) -> Value:
    """A value as a parameter or a result of this type holds it. Only a real cast changes it."""
    if to is None or to.declared is None or type(value.node) is exp.Null:
        return value
    is_wide = to.declared in _WIDEST or (is_result and to.declared in ("double", "float"))
    is_wide |= dialect == "bigquery" and to.declared in _WIDEST_IN_BIGQUERY
    if dialect == "snowflake":  # It refuses text that is too long, and does not cut it.
        is_wide |= to.type == "text" or (to.type == "number" and _is_whole_number(value))
    if is_wide and is_string_literal(value) and to.type == "text":
        return value
    if _has_type(value, to, dialect) or (is_wide and value.type in (to.type, "unknown")):
        declared = to.declared if is_result else value.declared
        return Value(value.fp, (value,), COPY, to.type, None, declared, members=value.members)
    return Value(digest("cast", value.fp, to.declared), (value,), CARRY, to.type, None, to.declared)
