"""SQL for the functions of pandas, polars and numpy.

A few are SQL's own, so that the binder knows their types and their equal forms. Each other one is a call
under its own quoted name, such as "str.zfill"(code, 5), whose fingerprint covers all of its arguments.
"""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import plain_value
from callisto_dagster.readers.dataframe.python.values import Arguments, Keywords, Unknown, describe

# These follow a call whose window is not known yet. An aggregate's may turn out to be none.
AGGREGATE_WINDOW, ROW_WINDOW = "\ue01c", "\ue01d"

Operand = Callable[[Any], str]

_MISSING_VALUES = ("numpy.nan", "numpy.NaN", "pandas.NA", "pandas.NaT", "math.nan")
_AGGREGATES = {
    "sum": "sum({})", "mean": "avg({})", "min": "min({})", "max": "max({})", "count": "count({})",
    "median": "median({})", "std": "stddev_samp({})", "var": "variance({})", "nunique": "count(DISTINCT {})",
    "size": "count(*)", "list": "array_agg({})",
}  # fmt: skip
# An aggregate that SQL lacks is a call over a list, and so depends on the order, unless it is one of these.
_ORDER_BLIND = {
    "any": "max({})",
    "all": "min({})",
    "quantile": "median({})",
    "n_unique": "count(DISTINCT {})",
}
_OPERATORS = {
    "==": "=",
    "!=": "<>",
    "&": "AND",
    "|": "OR",
    **{one: one for one in ["+", "-", "*", "/", "<", "<=", ">", ">="]},
}
_OPERATOR_NAMES = {"//": "floordiv", "%": "mod", "**": "pow", "^": "xor"}
OPERATOR_METHODS = {
    "add": "+", "sub": "-", "subtract": "-", "mul": "*", "multiply": "*", "div": "/", "divide": "/",
    "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "eq": "==", "ne": "!=", "lt": "<", "le": "<=",
    "gt": ">", "ge": ">=",
}  # fmt: skip


def call(name: str, *arguments: str) -> str:
    return f"{fragments.name(name)}({', '.join(arguments)})"


def has_window(sql: str) -> bool:
    return " OVER (" in sql


def over(sql: str, partition: Sequence[str] = (), order: str = "") -> str:
    """Gives each call that waits for its window this one."""
    clauses = [f"PARTITION BY {', '.join(partition)}" if partition else "", order]
    window = f" OVER ({' '.join(filter(None, clauses))})"
    return sql.replace(AGGREGATE_WINDOW, window).replace(ROW_WINDOW, window)


def grouped(sql: str) -> str:
    """The same SQL for a SELECT that aggregates."""
    return over(sql.replace(AGGREGATE_WINDOW, ""))


def aggregate(owner: str, name: str, sql: str, options: Sequence[str] = ()) -> str:
    """`owner` is the class that has the method."""
    inner = (_AGGREGATES.get(name) or _ORDER_BLIND.get(name) or "array_agg({})").format(
        sql
    ) + AGGREGATE_WINDOW
    return inner if name in _AGGREGATES and not options else call(f"{owner}.{name}", inner, *options)


def operator(symbol: str, left: str, right: str) -> str:
    if symbol in _OPERATORS:
        return f"({left} {_OPERATORS[symbol]} {right})"
    return call(f"operator.{_OPERATOR_NAMES[symbol]}", left, right)


def choice(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    cases = " ".join(f"WHEN {test} THEN {result}" for test, result in branches)
    return f"CASE {cases} ELSE {otherwise} END" if cases else otherwise


def first_row(keys: Sequence[str]) -> str:
    return over(f"row_number(){ROW_WINDOW}", keys)


def constant(py: Evaluator, value: Any) -> str:
    """Any value that is not a column. One that only a run knows gets no type, and a mapping no order."""
    py.spend()
    if isinstance(value, dict):
        value = dict(sorted(value.items(), key=lambda pair: describe(pair[0])))
    if isinstance(value, list | tuple | set):
        return call("builtins.list", *(constant(py, item) for item in py.items(value) or ()))
    if isinstance(value, Unknown) and value.text in _MISSING_VALUES:
        return "NULL"
    if isinstance(value, fragments.Scalar) or isinstance(plain_value(value), str | int | float | None):
        return fragments.literal(py, value)
    return f"python({fragments.constant(py, value)})"


def membership(py: Evaluator, sql: str, values: Any) -> str:
    if isinstance(values, fragments.Scalar):
        return f"({sql} IN {getattr(values, 'members', '') or values.sql})"
    items = py.items(values) if isinstance(values, list | tuple | set | dict) else [values]
    return f"({sql} IN ({', '.join(constant(py, one) for one in items)}))" if items else "FALSE"


@cache
def _parameters(signature: str) -> dict[str, Any]:
    pairs = (parameter.partition("=") for parameter in signature.split())
    return {name: ast.literal_eval(default) if default else ... for name, _, default in pairs}


def options(signature: str, args: Arguments, keywords: Keywords, operand: Operand) -> list[str]:
    """A call's arguments, the same whether they are given by position, by name, or left at their default.

    `signature` lists the first parameters, as in `decimals=0 mode`.
    """
    defaults = _parameters(signature)
    given = {**dict(zip(defaults, args, strict=False)), **keywords}
    parts = [operand(one) for one in args[len(defaults) :]]
    for name, value in sorted(given.items()):
        default = defaults.get(name, ...)
        is_default = isinstance(value, type(default)) and value == default
        parts += [] if is_default else [fragments.string(name), operand(value)]
    return parts


def named_options(py: Evaluator, keywords: Mapping[str, Any], signature: str = "") -> list[str]:
    return options(signature, (), keywords, lambda value: constant(py, value))


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def signatures(text: str) -> dict[str, str]:
    """Reads a list of methods such as `abs round(decimals=0)`."""
    found: dict[str, str] = {}
    for group in text.split(")"):
        names, _, signature = group.partition("(")
        found |= dict.fromkeys(names.split(), "")
        found |= {names.split()[-1]: signature} if signature else {}
    return found
