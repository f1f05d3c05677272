"""Resolves a name against the earlier steps of a DataFrame, as Spark does.

There `trips.fare` keeps its meaning after `trips` is joined or filtered, and a filter may use a column that
an earlier `select` left out. The reader lowers each step to a CTE, and names it so that it is known here.
"""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from callisto_dagster.sql.expressions.values import Value
from callisto_dagster.sql.queries.scope import Input, Scope

VISIBLE_STEP, PLAIN_STEP = "__frame", "__step"

Route = tuple[Input, ...]
"""An input of the query, then its own input, and so on down to an earlier step."""


def is_step(alias: str) -> bool:
    return alias.startswith((VISIBLE_STEP, PLAIN_STEP))


def visible_inputs(select: exp.Expr, scope: Scope) -> Sequence[Input]:
    """The inputs of this SELECT, if later steps may see them."""
    step = select.parent
    return scope.inputs if type(step) is exp.CTE and step.alias.startswith(VISIBLE_STEP) else ()


def _routes(scope: Scope) -> Iterator[Route]:
    """Nearest first."""
    routes: list[Route] = [(source,) for source in scope.inputs if source.rel.inputs]
    seen: set[Input] = set()
    for route in routes:
        for source in route[-1].rel.inputs:
            if source not in seen:
                seen.add(source)
                scope.session.spend(len(route))
                routes.append((*route, source))
                yield routes[-1]


def _through(route: Route, name: str, scope: Scope, node: exp.Expr) -> Value | None:
    value = route[-1].get(name)
    if value is None:
        return None
    if name not in route[-1].rel.index():
        scope.session.unlisted_names.add(name)
    for source in reversed(route[:-1]):
        value = source.with_tags(value)
    same = route[0].get(name)
    value = same if same and same.fp == value.fp else value
    scope.owners[value] = (route[0], node)
    return value


def in_named_step(alias: str, name: str, scope: Scope, node: exp.Expr) -> tuple[Input, Value | None] | None:
    """The earlier step of this alias, and its column if it has one."""
    route = next((route for route in _routes(scope) if route[-1].alias == alias), None)
    return (route[-1], _through(route, name, scope, node)) if route else None


def named_step(alias: str, scope: Scope) -> Input | None:
    """The earlier step of this alias, with its columns as they are by now."""
    route = next((route for route in _routes(scope) if route[-1].alias == alias), None)
    if route is None:
        return None
    return Input(route[-1].rel, alias, tuple(tag for source in reversed(route) for tag in source.tags))


def left_out_earlier(name: str, scope: Scope, node: exp.Expr) -> Value | None:
    if len(scope.inputs) != 1 or not scope.inputs[0].rel.inputs:
        return None
    clause = node.find_ancestor(exp.Where, exp.Order, exp.Select)
    if clause is None or type(clause) is exp.Select or type(clause.parent) is not exp.Select:
        return None
    for route in _routes(scope):
        # Spark looks through projections, filters and sorts, but not into a join or behind a grouping.
        step = route[-2].rel
        if len(step.inputs) > 1 or (
            step.keys and step.keys != route[-1].rel.keys and step.rows != route[-1].rel.rows
        ):
            return None
        if value := _through(route, name, scope, node):
            return value
    return None
