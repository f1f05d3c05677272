"""Finds the columns that a function reads from the row which `apply(axis=1)` hands it."""

import ast
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.names import Label
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.objects import PythonFunction

_MOST_NESTED = 5
# A row is a Series, so these are no columns.
_OF_A_ROW = functions.words(
    """
    name index values get loc iloc at iat items keys to_dict to_json to_list tolist copy drop dropna isna
    isnull notna notnull fillna astype apply map sum mean min max std count any all size str dt unique
    nunique idxmax idxmin rename median replace eq isin to_frame value_counts abs round sort_values
    """
)


def columns_read_by(function: Any, depth: int = 0) -> list[Label] | None:
    """None if the function may read any column."""
    if not isinstance(function, PythonFunction) or not function.parameters or depth > _MOST_NESTED:
        return None
    row = function.parameters[0].arg
    parents = {child: node for node in ast.walk(function.node) for child in ast.iter_child_nodes(node)}
    read: dict[Label, None] = {}
    for use in (node for node in parents if isinstance(node, ast.Name) and node.id == row):
        found = _read_by(parents[use], use, function, depth)
        if found is None or _is_guarded(use, parents):
            return None
        read |= dict.fromkeys(found)
    return sorted(read, key=str)


def _read_by(node: ast.AST, row: ast.Name, function: PythonFunction, depth: int) -> list[Label] | None:
    match node:
        case ast.Subscript(slice=ast.Constant(value=str() as name), ctx=ast.Load()):
            return [strings.literal(node.slice, name, function.place.file)]
        case ast.Attribute(attr=name, ctx=ast.Load()) if name not in _OF_A_ROW:
            return [name]
        case ast.Call(func=ast.Name(id=callee), args=[first, *_]) if first is row:
            return columns_read_by(function.namespace.find(callee), depth + 1)
    return None


def _is_guarded(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    """Under `try`, a missing column need not stop the job."""
    while node in parents:
        node = parents[node]
        if isinstance(node, ast.Try):
            return True
    return False
