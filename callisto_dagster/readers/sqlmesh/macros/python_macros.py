"""Follows the macros that a project writes in Python, as far as they put text together."""

import ast
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.control import ControlFlow
from callisto_dagster.readers.dataframe.python.evaluator import Environment, Evaluator
from callisto_dagster.readers.dataframe.python.limits import EvaluationLimitError
from callisto_dagster.readers.dataframe.python.objects import Function
from callisto_dagster.readers.dataframe.python.sources import Sources
from callisto_dagster.readers.dataframe.python.trace import Trace
from callisto_dagster.readers.dataframe.python.values import Value, attribute, describe, operation
from callisto_dagster.readers.sandbox.messages import HOLE, HOLE_END, HOLE_START
from callisto_dagster.readers.sqlmesh.macros.conditions import constant, literal
from callisto_dagster.readers.sqlmesh.macros.variables import Variables
from callisto_dagster.readers.sqlmesh.tokens import SqlMeshError, Tokens, items, name_of, text_of

_STOPS = (ControlFlow, EvaluationLimitError, RecursionError)
_LIST_OF = re.compile(r"(?:\w+\.)?(?:[Ll]ist|[Tt]uple|Sequence)\[(.*?)(?:, \.\.\.)?\]")
_OPTIONAL = re.compile(r"(?:\w+\.)?Optional\[(.*)\]|(.*) \| None")


class _Expression(Value):
    """An argument, which SQLMesh hands over as a syntax tree. In a string it stands as a numbered hole."""

    def __init__(self, py: Evaluator, sql: str, tokens: Tokens = ()) -> None:
        super().__init__(py)
        self.sql, self._tokens = sql, tokens
        self._number = len(py.state.setdefault("expressions", {}))
        py.state["expressions"][self.describe(str)] = sql

    def describe(self, inner: Callable[[Any], str]) -> str:
        return f"expression {self._number}"

    @attribute("name", "this", "alias_or_name")
    def _name(self) -> str:
        (*qualifiers, own) = self._tokens
        if own.inner is not None or any(one.kind == "sign" and one.text != "." for one in qualifiers):
            raise ValueError("it is no name")
        return name_of([own])

    @attribute("expressions")
    def _members(self) -> list["_Expression"]:
        return [_Expression(self.py, text_of(one), one) for one in items(self._tokens)]

    @operation("sql", "__str__")
    def _sql(self, dialect: object = None) -> str:
        return self.sql

    @operation("as_")
    def _aliased(self, alias: str) -> "_Expression":
        return _Expression(self.py, f"{self.sql} AS {_sql_of(self.py, alias)}")

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if symbol not in ("+", "-", "*", "/", "<", "<=", ">", ">=") or isinstance(other, str):
            return NotImplemented
        left, right = [self.sql, _sql_of(self.py, other)][:: -1 if reflected else 1]
        return _Expression(self.py, f"({left}) {symbol} ({right})")


class _MacroEvaluator(Value):
    """A macro's first argument."""

    def __init__(self, py: Evaluator, variables: Variables) -> None:
        super().__init__(py)
        self._variables = variables

    @operation("var")
    def _var(self, var_name: str, default: Any = None) -> Any:
        self._variables.note(var_name.lower())
        return self._variables.configured.get(var_name.lower(), default)

    def other_attribute(self, name: str) -> Any:
        if name in ("gateway", "runtime_stage"):
            return self._var(name)
        return self._variables.dialect if name == "dialect" else super().other_attribute(name)

    def describe(self, inner: Callable[[Any], str]) -> str:
        return "evaluator"


class PythonMacros:
    def __init__(self, tree: Tree, paths: list[str], problems: list[Unreadable]) -> None:
        self._sources = Sources(tree) if paths else Sources(tree, ())
        self.files: dict[str, str] = {}  # by the macro's name in lower case
        self._functions: dict[str, str] = {}
        self.logic = cache(self._logic)
        for path in paths:
            module = self._sources.module(path)
            if module is None:
                problems.append(Unreadable(path, "it is not valid Python", "Fix it."))
            for node in module.body if module else ():
                if isinstance(node, ast.FunctionDef) and (name := _macro_name(node)):
                    self.files[name], self._functions[name] = path, node.name

    def _load(self, name: str) -> tuple[Evaluator, Any]:
        py = Evaluator(Environment(self._sources))
        function = py.run_module(self.files[name], as_main=False).namespace.find(self._functions[name])
        return py, function

    def _logic(self, name: str) -> str:
        """A hash of the macro and of all that it uses."""
        try:
            py, function = self._load(name)
            hints = [ast.dump(one) for one in function.parameters] if isinstance(function, Function) else []
            return repr_digest(describe(function), hints, [one.text for one in py.trace.decisions.values()])
        except _STOPS:
            return self._sources.tree.files[self.files[name]]

    def call(
        self, name: str, args: list[Tokens], keywords: dict[str, Tokens], variables: Variables, line: int
    ) -> list[str]:
        try:
            py, function = self._load(name)
            if not isinstance(function, Function) or py.trace.decisions:
                raise ValueError(name)
            py.trace = Trace()
            signature = function.node.args
            by_position = [*signature.args[1:], *[signature.vararg] * len(args)]
            by_name = {one.arg: one for one in function.parameters}
            result = py.call(
                function,
                [
                    _MacroEvaluator(py, variables),
                    *(_coerced(py, one, to, variables) for one, to in zip(args, by_position, strict=False)),
                ],
                {key: _coerced(py, one, by_name.get(key), variables) for key, one in keywords.items()},
            )
            if py.trace.events or py.trace.decisions:
                raise ValueError(name)
            return [
                _sql_of(py, one)
                for one in (result if isinstance(result, list | tuple) else [result])
                if one is not None
            ]
        except (*_STOPS, ValueError, KeyError) as error:
            reason = f"the macro {code('@' + name)} is Python that cannot be followed"
            raise SqlMeshError(reason, line) from error


def _macro_name(function: ast.FunctionDef) -> str | None:
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call) and ast.unparse(decorator.func).rpartition(".")[2] == "macro":
            given = [*decorator.args, *(one.value for one in decorator.keywords if one.arg == "name")]
            return str(getattr(given[0], "value", "") if given else function.name).lower()
    return None


def _coerced(py: Evaluator, tokens: Tokens, parameter: ast.arg | None, variables: Variables) -> Any:
    """SQLMesh converts an argument to the type that its parameter is annotated with."""

    def convert(value: Tokens, hint: str) -> Any:
        if optional := _OPTIONAL.fullmatch(hint):
            return convert(value, optional[1] or optional[2])
        if listed := _LIST_OF.fullmatch(hint):
            return [convert(one, listed[1]) for one in items(value)]
        if hint in ("int", "float", "bool"):
            return {"int": int, "float": float, "bool": bool}[hint](
                constant(name_of(value), variables.dialect)
            )
        if hint == "SQL" or (hint == "str" and len(value) == 1):
            return text_of(value) if hint == "SQL" else name_of(value)
        is_parsed = hint.startswith("exp.") and not hint.endswith(("Literal", "Expression", "Expr"))
        return _Expression(
            py, name_of(value) if is_parsed and value[0].text[0] == "'" else text_of(value), value
        )

    return convert(tokens, ast.unparse(parameter.annotation) if parameter and parameter.annotation else "")


def _sql_of(py: Evaluator, value: Any) -> str:
    """Raises ValueError or KeyError if any part of the value is not known."""
    if isinstance(value, _Expression):
        value = f"{HOLE_START}{value.describe(str)}{HOLE_END}"
    if isinstance(value, str):
        return HOLE.sub(lambda found: py.state.get("expressions", {})[found[1]], value)
    if isinstance(value, bool | int | float):
        return literal(value)
    raise ValueError(type(value).__name__)
