"""Follows a Python procedure to the SQL that it sends with `session.sql` and `session.call`."""

import ast
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.javascript.values import Unknown
from callisto_dagster.sql.routines.header import Parameter
from callisto_dagster.sql.routines.languages.foreign_code import python_tree
from callisto_dagster.sql.routines.languages.lowering import Lowering, TooLongError
from callisto_dagster.sql.routines.languages.python_values import (
    SESSION,
    Names,
    PythonExpressions,
    UnfollowedError,
    is_known,
    named,
)
from callisto_dagster.sql.routines.scripting.control import Raise

_MAX_DEPTH = 30


@dataclass(frozen=True)
class _Leave:
    """What a statement gives when it returns, raises, breaks or continues."""

    by: type
    value: Any = None


def follow_python(code: str, handler: str, parameters: list[Parameter], lowering: Lowering) -> None:
    module = python_tree(code)
    if module is None:
        lowering.give_up("its Python is not valid", 1)
        return
    follower = _Statements(lowering)
    try:
        follower.block(module.body, follower.globals)
        function = follower.globals.get(handler or _likely_handler(module))
        if not isinstance(function, ast.FunctionDef):
            raise UnfollowedError("its handler is not among its functions")
        result = follower.enter(function, [SESSION, *map(lowering.parameter, parameters)], {})
        lowering.finish(follower.result_of(result), function.lineno)
    except UnfollowedError as error:
        lowering.give_up(f"its Python cannot be followed: {error}", follower.line)
    except (TooLongError, RecursionError):
        lowering.give_up("its Python is too long to follow", 1)


def _likely_handler(module: ast.Module) -> str:
    """The last function that takes the session and that no other calls. The account does not name it."""
    called = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    functions = (node for node in reversed(module.body) if isinstance(node, ast.FunctionDef))
    return next((one.name for one in functions if one.args.args and one.name not in called), "")


def _skeleton(code: ast.AST, names: Names) -> str:
    """A hash of code without the names of its variables or the text of its strings.

    A string is compared where it ends up. A variable from outside stands for its value, unless that is text.
    """
    numbers: dict[str, int] = {}
    parts = []
    for node in ast.walk(code):
        if isinstance(node, ast.Name):
            value = names.get(node.id)
            known = named(value) if isinstance(value, Unknown | int | float) else ""
            parts.append(f"{numbers.setdefault(node.id, len(numbers))} {known}")
        elif not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            plain = (value for _, value in ast.iter_fields(node) if isinstance(value, str | int | float))
            parts += [type(node).__name__, *map(str, plain)]
    return digest(*parts)


class _Statements(PythonExpressions):
    def __init__(self, lowering: Lowering) -> None:
        super().__init__(lowering)
        self._depth = 0
        # The early returns of the function that is being followed, each with its condition.
        self._returns: list[tuple[Any, Any]] = []

    def enter(self, function: ast.FunctionDef, args: list[Any], keywords: dict[str, Any]) -> Any:
        given = function.args
        if self._depth > _MAX_DEPTH or given.vararg or given.kwarg or function.decorator_list:
            raise UnfollowedError(f"the calls of `{function.name}` are not followed")
        parameters = [one.arg for one in (*given.posonlyargs, *given.args)]
        defaults = [*zip(reversed(parameters), reversed(given.defaults), strict=False)]
        defaults += [
            (one.arg, value) for one, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if value
        ]
        names = dict(self.enclosing.get(function, {}))
        names |= {name: self.value(value, self.globals) for name, value in defaults}
        names |= dict(zip(parameters, args, strict=False)) | keywords
        around, self._returns, self._depth = self._returns, [], self._depth + 1
        with self.lowering.only_if():
            left = self.block(function.body, names)
        result = left.value if left else None
        for condition, value in reversed(self._returns):
            result = self.choice(condition, value, result)
        self._returns, self._depth = around, self._depth - 1
        return result

    def block(self, body: list[ast.stmt], names: Names) -> _Leave | None:
        return next(filter(None, (self._statement(one, names) for one in body)), None)

    def _statement(self, node: ast.stmt, names: Names) -> _Leave | None:
        self.line = node.lineno
        match node:
            case ast.Expr(value):
                self.value(value, names)
            case ast.Assign(targets, value):
                found = self.value(value, names)
                for target in targets:
                    self.assign(target, found, names)
            case ast.AnnAssign(target, _, value):
                self.assign(target, self.value(value, names) if value else None, names)
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.value(ast.BinOp(target, operator, value), names), names)
            case ast.FunctionDef(name):
                names[name] = node
                self.enclosing[node] = {} if names is self.globals else names
            case ast.Import() | ast.ImportFrom():
                module = getattr(node, "module", None)
                for one in node.names:
                    names[one.asname or one.name] = Unknown(f"{module}.{one.name}" if module else one.name)
            case _:
                return self._control(node, names)
        return None

    def _control(self, node: ast.stmt, names: Names) -> _Leave | None:
        match node:
            case ast.Return(value):
                return _Leave(ast.Return, self.value(value, names) if value else None)
            case ast.Raise():
                self.lowering.add(Raise(), node.lineno)
                return _Leave(ast.Raise)
            case ast.Break() | ast.Continue():
                return _Leave(type(node))
            case ast.Assert(test):
                return self._if(self.value(test, names), [], [ast.copy_location(ast.Raise(), node)], names)
            case ast.If(test, body, otherwise):
                return self._if(self.value(test, names), body, otherwise, names)
            case ast.For() | ast.While() if not node.orelse:
                return self._loop(node, names)
            case ast.Try():
                return self._try(node, names)
            case ast.With(items, body):
                for item in items:
                    self.assign(
                        item.optional_vars or ast.Name("_"), self.value(item.context_expr, names), names
                    )
                return self.block(body, names)
            case ast.Pass():
                pass
            case _:
                raise UnfollowedError(f"it has a statement of the kind `{type(node).__name__}`")
        return None

    def either(self, condition: Any, arms: list[Callable[[], Any]], names: Names) -> list[Any]:
        before = {
            name: copy(value) if isinstance(value, list | dict) else value for name, value in names.items()
        }
        ends, results, lasting = [before, before], [], []
        for at, arm in enumerate(arms):
            if at:
                names |= {
                    name: copy(one) if isinstance(one, list | dict) else one for name, one in before.items()
                }
            with self.lowering.only_if(self.lowering.condition(condition, holds=not at)):
                count = len(self.lowering.conditions)
                results.append(arm())
                lasting += self.lowering.conditions[count:]
            ends[at] = dict(names)
        for name, value in ends[0].items():
            if (other := ends[1].get(name, value)) != value:
                names[name] = self.choice(condition, value, other)
        self.lowering.conditions = [*self.lowering.conditions, *lasting]
        return results

    def _if(self, condition: Any, body: list[ast.stmt], other: list[ast.stmt], names: Names) -> _Leave | None:
        if is_known(condition):
            return self.block(body if condition else other, names)
        first, second = self.either(
            condition, [partial(self.block, one, names) for one in (body, other)], names
        )
        if first and second and first.by is second.by:
            return _Leave(first.by, self.choice(condition, first.value, second.value))
        for at, left in enumerate((first, second)):
            if left and left.by is not ast.Raise:  # What follows runs only if this arm was not taken.
                test = self.lowering.condition(condition, holds=bool(at))
                self.lowering.conditions = [*self.lowering.conditions, test]
            if left and left.by is ast.Return:
                self._returns.append((Unknown(f"{'not ' * at}{named(condition)}"), left.value))
        return None

    def _loop(self, node: ast.For | ast.While, names: Names) -> _Leave | None:
        """A loop over known items is unrolled. Any other is followed once, with a hash of its code."""
        over = self.value(node.iter if isinstance(node, ast.For) else node.test, names)
        if isinstance(node, ast.For) and isinstance(over, list | tuple | dict):
            for item in list(over):
                self.assign(node.target, item, names)
                with self.lowering.only_if():
                    left = self.block(node.body, names)
                if left and left.by is not ast.Continue:
                    return None if left.by is ast.Break else left
            return None
        rounds = Unknown(f"{named(over)} {_skeleton(node, names)}")
        for moved in (one.target for one in ast.walk(node) if isinstance(one, ast.AugAssign)):
            if isinstance(moved, ast.Name) and moved.id in names:
                names[moved.id] = Unknown(f"{named(names[moved.id])} after {rounds.name}")
        if isinstance(node, ast.For):
            self.assign(node.target, Unknown(f"an item of {named(over)}"), names)
        with self.lowering.only_if():
            self.either(rounds, [partial(self.block, node.body, names)], names)
        return None

    def _try(self, node: ast.Try, names: Names) -> _Leave | None:
        left = self.block([*node.body, *node.orelse], names)
        for handler in node.handlers:
            inner = names | {handler.name or "_": Unknown("error")}
            with self.lowering.handling(handler.lineno):
                self.block(handler.body, inner)
            for name, value in names.items():
                if inner[name] != value and name != handler.name:
                    names[name] = self.choice(Unknown("error"), inner[name], value)
        is_caught = left and left.by is ast.Raise and node.handlers
        return self.block(node.finalbody, names) or (None if is_caught else left)
