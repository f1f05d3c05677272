"""Hashes the body of a routine that is not SQL, ignoring its layout and comments."""

import ast
import re
from contextlib import suppress
from textwrap import dedent
from warnings import catch_warnings

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.javascript.syntax import SyntaxNode, parse_javascript
from callisto_dagster.sql.javascript.values import JavaScriptError

_C_LIKE_TOKEN = re.compile(r"""//[^\n]*+|/\*.*?\*/|("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\w++|\S)""", re.S)


def code_digest(code: str, language: str) -> str:
    code = code.replace("\r\n", "\n")
    if language in ("JAVASCRIPT", "JS"):
        with suppress(JavaScriptError):
            return _javascript_digest(parse_javascript(code))
    if language.startswith(("PYTHON", "PLPYTHON")) and (module := python_tree(code)):
        return digest(ast.dump(module))
    if language in ("JAVA", "SCALA"):
        return digest(*filter(None, _C_LIKE_TOKEN.findall(code)))
    return digest(code.strip())


def _javascript_digest(node: SyntaxNode) -> str:
    """Also ignores semicolons and the choice of quotes."""
    parts = node.children if node.kind == "string" else node.tokens
    return digest(node.kind, node.text, *(_javascript_digest(part) for part in parts if part.kind != ";"))


def python_tree(code: str) -> ast.Module | None:
    """The code without its docstrings. None if it has a syntax error."""
    try:
        with catch_warnings(action="ignore"):
            module = ast.parse(code if code.lstrip("\r\n")[:1].strip() else dedent(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in ast.walk(module):
        if (
            isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef)
            and ast.get_docstring(node) is not None
        ):
            node.body = node.body[1:]
    return module
