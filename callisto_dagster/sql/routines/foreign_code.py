"""Hashes the body of a routine that is not SQL, ignoring its layout and comments."""

import ast
import re
from functools import cache
from textwrap import dedent
from typing import TYPE_CHECKING

from callisto_dagster.model.fingerprint import digest

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_C_LIKE_TOKEN = re.compile(r"""//[^\n]*+|/\*.*?\*/|("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\w++|\S)""", re.S)


def code_digest(code: str, language: str) -> str:
    code = code.replace("\r\n", "\n")
    if language in ("JAVASCRIPT", "JS") and (root := javascript_tree(code)):
        return digest(*javascript_tokens(root))
    if language.startswith(("PYTHON", "PLPYTHON")) and (module := python_tree(code)):
        return digest(ast.dump(module))
    if language in ("JAVA", "SCALA"):
        return digest(*filter(None, _C_LIKE_TOKEN.findall(code)))
    return digest(code.strip())


@cache
def _javascript() -> "Language":
    import tree_sitter_javascript
    from tree_sitter import Language

    return Language(tree_sitter_javascript.language())


def javascript_tree(code: str) -> "Node | None":
    """None if the code has a syntax error."""
    from tree_sitter import Parser

    root = Parser(_javascript()).parse(code.encode(errors="replace")).root_node
    return None if root.has_error else root


def source_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def javascript_tokens(root: "Node") -> list[str]:
    """The tree's nodes in order, without comments, semicolons and the choice of quotes."""
    found, pending = [], [root]
    while pending:
        node = pending.pop()
        if node.type in ("comment", ";", "empty_statement"):
            continue
        if node.type == "string":
            found.append(f"string {source_of(node)[1:-1]}")
        elif node.children:
            found.append(f"{node.type} {sum(child.type not in ('comment', ';') for child in node.children)}")
            pending += reversed(node.children)
        else:
            found.append(source_of(node))
    return found


def python_tree(code: str) -> ast.Module | None:
    """The code without its docstrings. None if it has a syntax error."""
    try:
        module = ast.parse(dedent(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in ast.walk(module):
        if (
            isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef)
            and ast.get_docstring(node) is not None
        ):
            node.body = node.body[1:]
    return module
