"""The rules of pandas and polars, which hold in their steps whatever the dialect of the SQL around them."""

from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.sql.expressions.functions import classes, is_string_literal
from callisto_dagster.sql.expressions.values import Value

# The reader names a step's CTE with this prefix.
PYTHON_STEP = "__python"
# As the alias of a step in a subquery: its column is taken row by row, and all of our rows are among its own.
SAME_ROWS = "same_rows"

_REFUSED: dict[type, tuple[str, ...]] = {
    **dict.fromkeys(classes("Year Quarter Month Day Hour Minute Second"), ("text", "number")),
    **dict.fromkeys(classes("Upper Lower Trim Length"), ("number",)),
    **dict.fromkeys(classes("Sub Div Abs"), ("text",)),
}


def is_python_step(select: exp.Expr | None) -> bool:
    step = select.parent if select else None
    return type(step) is exp.CTE and step.alias.startswith(PYTHON_STEP)


def in_python_step(node: exp.Expr) -> bool:
    step = node.find_ancestor(exp.CTE)
    return step is not None and step.alias.startswith(PYTHON_STEP)


def step_read_by(subquery: exp.Expr) -> exp.Table | None:
    """The step that a subquery reads. Such a subquery cannot see the query around it."""
    source = subquery.unnest().args.get("from_")
    table = source.this if source else None
    return table if isinstance(table, exp.Table) and table.name.startswith(PYTHON_STEP) else None


def refused_in_python(node: exp.Expr, inputs: Sequence[Value]) -> list[Value]:
    """The arguments for which both libraries raise. Text can be added to text, and repeated."""
    if type(node) not in _REFUSED and type(node) not in (exp.Add, exp.Mul):
        return []
    inputs = [value for value in inputs if type(node) is exp.Add or not is_string_literal(value)]
    types = {value.type for value in inputs}
    if type(node) is exp.Add:
        return list(inputs) if types == {"text", "number"} else []
    if type(node) is exp.Mul:
        has_fraction = any(type(value.node) is exp.Literal and not value.node.is_int for value in inputs)
        return list(inputs) if types == {"text", "number"} and has_fraction else []
    return [value for value in inputs if value.type in _REFUSED.get(type(node), ())]
