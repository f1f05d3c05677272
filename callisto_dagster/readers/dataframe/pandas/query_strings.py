"""`df.query` and `df.eval`, whose strings are Python with a few other rules."""

import ast
import re
from functools import reduce
from typing import Any

from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame, masked
from callisto_dagster.readers.dataframe.pandas.series import Series
from callisto_dagster.readers.dataframe.python.expressions import evaluate
from callisto_dagster.readers.dataframe.python.objects import PythonNamespace
from callisto_dagster.readers.dataframe.python.values import CannotFollowError
from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START

_HOLE = f"{HOLE_START}([^{HOLE_END}]*+){HOLE_END}"
_TOKEN = re.compile(
    rf"""'(?:{HOLE_START}[^{HOLE_END}]*+|[^'])*+'|"[^"]*+"|`([^`]*+)`|@(\w+)|{_HOLE}|([&|])"""
)
_MOST_CHARS = 20_000


class _Translation(ast.NodeTransformer):
    """Rewrites a string's syntax tree as the Python that does the same with Series."""

    def __init__(self, df: DataFrame, text: str) -> None:
        self._df, self._names = df, PythonNamespace(df.py.place.file)
        self._columns: dict[str, str] = {}
        if len(text) > _MOST_CHARS:
            raise CannotFollowError
        self.text = _TOKEN.sub(self._token, text)

    def _token(self, found: re.Match[str]) -> str:
        py, name = self._df.py, f"_{len(self._names.names) + len(self._columns)}_"
        if found[4]:
            return {"&": " and ", "|": " or "}[found[4]]  # Here they bind as loosely as these do.
        if found[1]:
            self._columns[name] = found[1]
        elif found[2] or found[3]:
            self._names.store(name, py.lookup(found[2], py.namespace) if found[2] else py.holes[found[3]])
        return name if any(found.groups()) else found[0]

    def column_named(self, name: str) -> str:
        return self._columns.get(name, name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        state = self._df.state
        if node.id not in self._columns and node.id in self._names.names:
            return node
        is_index = node.id == "index" and state.has("index") is not True
        column = (
            Series.of_index(state)
            if is_index
            else Series.of_column(state, self.column_named(node.id), in_index=True)
        )
        self._names.store(f"column {node.id}", column)
        return ast.Name(f"column {node.id}", ast.Load())

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        """A string keeps the holes that an f-string has put in it."""
        name = f"constant {len(self._names.names)}"
        self._names.store(name, node.value)
        return ast.Name(name, ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id not in self._names.names:
            self._names.store(node.func.id, self._df.py.external(f"numpy.{node.func.id}"))
        return self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return _joined(
            [self.visit(one) for one in node.values],
            ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr(),
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return ast.UnaryOp(
            ast.Invert() if isinstance(node.op, ast.Not) else node.op, self.visit(node.operand)
        )

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        operands = [self.visit(one) for one in (node.left, *node.comparators)]
        return _joined(
            [self._test(*step) for step in zip(operands, node.ops, operands[1:], strict=False)], ast.BitAnd()
        )

    def _test(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
        is_list = isinstance(right, ast.List) or isinstance(
            self._names.names.get(getattr(right, "id", "")), list
        )
        if not (isinstance(op, ast.In | ast.NotIn) or (is_list and isinstance(op, ast.Eq | ast.NotEq))):
            return ast.Compare(left, [op], [right])
        among = ast.Call(ast.Attribute(left, "isin", ast.Load()), [right], [])
        return among if isinstance(op, ast.In | ast.Eq) else ast.UnaryOp(ast.Invert(), among)

    def value(self, node: ast.expr) -> Any:
        py, place = self._df.py, self._df.py.place
        tree = self.visit(node)
        for part in ast.walk(tree):
            vars(part).update(lineno=place.line, end_lineno=place.line)
        return evaluate(py, tree, self._names)


def _joined(tests: list[ast.expr], op: ast.operator) -> ast.expr:
    return reduce(lambda left, right: ast.BinOp(left, op, right), tests)


def _parsed(text: str) -> list[ast.stmt]:
    try:
        return ast.parse("\n".join(line.strip() for line in text.splitlines())).body
    except (SyntaxError, MemoryError, RecursionError) as error:
        raise CannotFollowError from error


@DataFrame.method("query")
def query(df: DataFrame, expr: str, engine: Any = None) -> FrameState:
    translation = _Translation(df, expr)
    (statement,) = _parsed(f"({translation.text})")
    mask = translation.value(statement.value)  # type: ignore[attr-defined]
    if not isinstance(mask, Series):
        raise CannotFollowError
    return masked(df.state, mask)


@DataFrame.method("eval")
def evaluated(df: DataFrame, expr: str, engine: Any = None) -> Any:
    result = DataFrame(df.state)
    translation = _Translation(result, expr)
    for statement in _parsed(translation.text):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                result.set_item(translation.column_named(name), translation.value(value))
            case ast.Expr(value=value):
                return translation.value(value)
            case _:
                raise CannotFollowError
    return result
