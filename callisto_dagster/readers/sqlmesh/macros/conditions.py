"""Works out the conditions and arithmetic of macros, which SQLMesh evaluates as Python."""

import operator
from collections.abc import Callable
from typing import Any

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from callisto_dagster.sql.dialects import grammar_of

_BINARY: dict[type, Callable[[Any, Any], Any]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.Is: operator.eq,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.And: lambda left, right: left and right,
    exp.Or: lambda left, right: left or right,
    exp.Add: operator.add,
    exp.DPipe: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: lambda left, right: float(left) * right,
    exp.Div: operator.truediv,
    exp.Mod: lambda left, right: float(left) % right,
}
_UNARY: dict[type, Callable[[Any], Any]] = {
    exp.Paren: lambda value: value,
    exp.Not: operator.not_,
    exp.Neg: operator.neg,
    exp.Lower: str.lower,
    exp.Upper: str.upper,
    exp.Length: len,
}


def constant(sql: str, dialect: str) -> Any:
    """Raises ValueError if the expression is not a constant.

    >>> constant("'a' IN ('a', 'b') AND NOT 2 * 3 > 7", "duckdb")
    True
    """
    try:
        return _value(parse_one(sql, dialect=grammar_of(dialect)))
    except (SqlglotError, TypeError, ArithmeticError, RecursionError) as error:
        raise ValueError(sql) from error


def _value(node: exp.Expr) -> Any:
    if type(node) in _BINARY:
        result = _BINARY[type(node)](_value(node.this), _value(node.expression))
        return not result if node.args.get("negate") else result
    if type(node) in _UNARY:
        return _UNARY[type(node)](_value(node.this))
    match node:
        case exp.Literal():
            return node.name if node.is_string else float(node.name)
        case exp.Boolean() | exp.Null():
            return node.this
        case exp.Column():
            return node  # it equals only itself
        case exp.In() if node.expressions:
            return _value(node.this) in map(_value, node.expressions)
    raise ValueError(node.key)


def literal(value: object) -> str:
    """A variable's value as SQL.

    >>> literal(["it's", 2.0, None, True])
    "('it''s', 2, NULL, TRUE)"
    """
    if isinstance(value, list | tuple):
        return f"({', '.join(map(literal, value))})"
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).upper()
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    return "'" + str(value).replace("'", "''") + "'"
