"""Follows the macros that a project writes in Python, as far as they put text or syntax trees together."""

import ast
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.control import STOPS
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator, JobEnvironment
from callisto_dagster.readers.dataframe.python.libraries import Libraries
from callisto_dagster.readers.dataframe.python.objects import PythonFunction
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dataframe.python.trace import RunTrace
from callisto_dagster.readers.dataframe.python.values import (
    NOT_FOLLOWED,
    PythonValue,
    describe,
    operation,
)
from callisto_dagster.readers.sandbox.messages import HOLE_START
from callisto_dagster.readers.sqlmesh.macros.conditions import constant, literal
from callisto_dagster.readers.sqlmesh.macros.syntax_trees import SyntaxTree
from callisto_dagster.readers.sqlmesh.macros.variables import Variables
from callisto_dagster.readers.sqlmesh.tokens import SqlMeshError, Tokens, items, name_of, text_of

_LIBRARIES = Libraries({"sqlglot": SyntaxTree.__module__})
_LIST_OF = re.compile(r"(?:\w+\.)?(?:[Ll]ist|[Tt]uple|Sequence)\[(.*?)(?:, \.\.\.)?\]")
_OPTIONAL = re.compile(r"(?:\w+\.)?Optional\[(.*)\]|(.*) \| None")


class _MacroEvaluator(PythonValue):
    """A macro's first argument."""

    def __init__(self, py: Evaluator, variables: Variables) -> None:
        super().__init__(py)
        self._variables = variables

    @operation("var")
    def _var(self, var_name: str, default: Any = None) -> Any:
        self._variables.note(var_name.lower())
        return self._variables.configured.get(var_name.lower(), default)

    @operation("blueprint_var")
    def _blueprint_var(self, var_name: str, default: Any = None) -> Any:
        found = self._variables.local.get(var_name.lower())
        return SyntaxTree.parsed(self.py, text_of(found.tokens)) if found else default

    @operation("parse_one")
    def _parse_one(self, sql: Any) -> SyntaxTree:
        return SyntaxTree.parsed(self.py, _sql_of(sql))

    def other_attribute(self, name: str) -> Any:
        if name in ("gateway", "runtime_stage"):
            return self._var(name)
        return self._variables.dialect if name == "dialect" else super().other_attribute(name)

    def describe(self, inner: Callable[[Any], str]) -> str:
        return "evaluator"


class PythonMacros:
    def __init__(self, tree: Tree, paths: list[str], problems: list[Unreadable]) -> None:
        self._sources = PythonSources(tree)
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

    def _load(self, name: str, dialect: str = "ansi") -> tuple[Evaluator, Any]:
        py = Evaluator(JobEnvironment(self._sources, _LIBRARIES, dialect=dialect))
        function = py.run_module(self.files[name], as_main=False).namespace.find(self._functions[name])
        return py, function

    def _logic(self, name: str) -> str:
        """A hash of the macro and of all that it uses."""
        try:
            py, function = self._load(name)
            hints = (
                [ast.dump(one) for one in function.parameters] if isinstance(function, PythonFunction) else []
            )
            return repr_digest(describe(function), hints, [one.text for one in py.trace.decisions.values()])
        except STOPS:
            return self._sources.tree.files[self.files[name]]

    def call(
        self, name: str, args: list[Tokens], keywords: dict[str, Tokens], variables: Variables, line: int
    ) -> list[str]:
        try:
            py, function = self._load(name, variables.dialect)
            if not isinstance(function, PythonFunction) or py.trace.decisions:
                raise ValueError(name)
            py.trace = RunTrace()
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
                _sql_of(one)
                for one in (result if isinstance(result, list | tuple) else [result])
                if one is not None
            ]
        except (*STOPS, *NOT_FOLLOWED) as error:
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
        return SyntaxTree.parsed(
            py, name_of(value) if is_parsed and value[0].text[0] == "'" else text_of(value)
        )

    return convert(tokens, ast.unparse(parameter.annotation) if parameter and parameter.annotation else "")


def _sql_of(value: Any) -> str:
    """Raises ValueError if any part of the value is not known."""
    if isinstance(value, SyntaxTree):
        return value.as_text
    if isinstance(value, str) and HOLE_START not in value:
        return str(value)
    if isinstance(value, bool | int | float):
        return literal(value)
    raise ValueError(type(value).__name__)
