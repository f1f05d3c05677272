"""The sqlglot expressions that a Python macro takes and builds. Only a closed list of builders is applied."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from sqlglot import exp, parse_one
from sqlglot.errors import ErrorLevel, SqlglotError

from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.libraries import Library
from callisto_dagster.readers.dataframe.python.values import Builtin, CannotFollowError, PythonValue
from callisto_dagster.readers.sandbox.messages import HOLE_START
from callisto_dagster.sql.dialects import grammar_of

_BUILDERS = (
    "func", "cast", "column", "and_", "or_", "not_", "case", "null", "true", "false", "convert", "alias_",
    "paren", "to_identifier", "to_column", "to_table", "table_", "maybe_parse", "select", "tuple_", "array",
    "var",
)  # fmt: skip
_METHODS = frozenset({
    "as_", "eq", "neq", "is_", "isin", "like", "ilike", "between", "when", "else_", "and_", "or_", "not_",
    "asc", "desc", "copy", "select", "from_", "where", "group_by", "subquery",
})  # fmt: skip
_ATTRIBUTES = frozenset({
    "name", "this", "expression", "expressions", "alias", "alias_or_name", "output_name", "table",
    "is_string",
})  # fmt: skip
_OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": operator.mod, "<":
    operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "&": operator.and_, "|":
    operator.or_,
}  # fmt: skip


class SyntaxTree(PythonValue):
    def __init__(self, py: Evaluator, node: exp.Expr, written: str | None = None) -> None:
        super().__init__(py)
        self.node, self._written = node, written
        py.spend(sum(1 for _ in node.walk()))

    @classmethod
    def parsed(cls, py: Evaluator, sql: str) -> "SyntaxTree":
        try:
            return cls(py, parse_one(sql, dialect=grammar_of(py.environment.dialect)), sql)
        except SqlglotError as error:
            raise CannotFollowError from error

    @property
    def as_text(self) -> str:
        grammar = grammar_of(self.py.environment.dialect)
        return self._written or self.node.sql(grammar, unsupported_level=ErrorLevel.IGNORE)

    def describe(self, inner: Callable[[Any], str]) -> str:
        return self.as_text

    def is_instance_of(self, name: str) -> bool:
        return name in _KNOWN and any(one is _KNOWN[name] for one in type(self.node).__mro__)

    def items(self) -> list[Any] | None:
        return (
            list(_wrapped(self.py, self.node.expressions)) if "expressions" in self.node.arg_types else None
        )

    def other_attribute(self, name: str) -> Any:
        if name in _ATTRIBUTES:
            return _wrapped(self.py, getattr(self.node, name))
        if name == "sql":
            return Builtin(self.py, name, lambda *_, **__: self.as_text)
        if name in _METHODS:
            return Builtin(self.py, name, partial(_apply, getattr(self.node.copy(), name), self.py))
        return super().other_attribute(name)

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if symbol not in _OPERATORS:
            return NotImplemented
        return _apply(_OPERATORS[symbol], self.py, *((other, self) if reflected else (self, other)))


def _wrapped(py: Evaluator, value: Any) -> Any:
    if isinstance(value, list):
        return [_wrapped(py, one) for one in value]
    if not isinstance(value, exp.Expr | str | bool | None):
        raise CannotFollowError
    return SyntaxTree(py, value) if isinstance(value, exp.Expr) else value


def _unwrapped(py: Evaluator, value: Any) -> Any:
    py.spend(1 + len(value) // 10 if isinstance(value, str) else 1)
    if isinstance(value, SyntaxTree):
        return SyntaxTree(py, value.node.copy()).node
    if isinstance(value, list | tuple):
        return [_unwrapped(py, one) for one in value]
    if isinstance(value, str) and HOLE_START not in value:
        return str(value)
    if isinstance(value, int | float | None):
        return value
    raise CannotFollowError


def _apply(builder: Callable[..., Any], py: Evaluator, /, *args: Any, **keywords: Any) -> Any:
    given = {name: _unwrapped(py, one) for name, one in keywords.items() if name not in ("dialect", "read")}
    if given.keys() != keywords.keys():
        given["dialect"] = grammar_of(py.environment.dialect)
    try:
        return _wrapped(py, builder(*_unwrapped(py, args), **given))
    except SqlglotError as error:
        raise CannotFollowError from error


_KNOWN: dict[str, Callable[..., Any]] = {
    **{name: one for name, one in vars(exp).items() if isinstance(one, type) and issubclass(one, exp.Expr)},
    **{name: getattr(exp, name) for name in _BUILDERS},
    "Literal.string": exp.Literal.string,
    "Literal.number": exp.Literal.number,
    "DataType.build": exp.DataType.build,
    "parse_one": parse_one,
}


def _canonical(dotted: str) -> str:
    name = dotted.removeprefix("sqlglot.").removeprefix("expressions.").removeprefix("exp.")
    return f"sqlglot.exp.{name}" if name in _KNOWN else dotted


LIBRARY = Library(
    {f"sqlglot.exp.{name}": partial(_apply, one) for name, one in _KNOWN.items()}, canonical=_canonical
)
