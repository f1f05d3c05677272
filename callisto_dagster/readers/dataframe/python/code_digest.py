"""A hash of a function's code that ignores its name, its variables' names, docstrings, types and logging."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.scripts.python_sql import does_nothing

_IGNORED_FIELDS = frozenset({"ctx", "annotation", "returns", "type_comment", "type_params", "kind"})


class CodeDigest(NamedTuple):
    hash: str
    free_names: tuple[str, ...]  # what it reads from outside, in the order in which the hash counts them
    free_attributes: dict[str, list[str]]  # for those, the attributes that it reads
    imports: tuple[ast.Import | ast.ImportFrom, ...]  # inside it


@lru_cache(maxsize=4096)
def code_digest(function: ast.AST) -> CodeDigest:
    nodes = list(ast.walk(function))
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    local -= {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    numbers: dict[str, int] = {}
    attributes: set[tuple[str, str]] = set()

    def tokens(node: object) -> Iterator[str]:
        if isinstance(node, list):
            yield "["
            for item in node:
                yield from () if isinstance(item, ast.AST) and does_nothing(item) else tokens(item)
            yield "]"
        elif isinstance(node, ast.Name | ast.arg):
            name = node.id if isinstance(node, ast.Name) else node.arg
            yield f"{name in local}{numbers.setdefault(name, len(numbers))}"
        elif isinstance(node, ast.AST):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                attributes.add((node.value.id, node.attr))
            yield type(node).__name__
            for field, value in ast.iter_fields(node):
                is_heading = node is function and field in ("name", "decorator_list")
                yield from () if field in _IGNORED_FIELDS or is_heading else tokens(value)
        else:
            yield repr(node)

    hashed = digest(*tokens(function))
    imports = tuple(node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))
    free = tuple(name for name in numbers if name not in local)
    return CodeDigest(hashed, free, dict(grouped(sorted(attributes))), imports)
