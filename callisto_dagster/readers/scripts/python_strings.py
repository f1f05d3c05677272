"""Works out the text of a Python string expression, without running it."""

import ast
import json
import re
from contextlib import suppress
from string import Formatter
from typing import Any

from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START

MAX_SQL_CHARS = 5_000_000
_PERCENT = re.compile(r"%(?:\((\w+)\))?[sdfr]|%%")
_SAME_TEXT = ("dedent", "strip", "lstrip", "rstrip", "text", "cleandoc", "SQL")


def _hole(label: str) -> str:
    return f"{HOLE_START}{label}{HOLE_END}"


class StringValues:
    """What it cannot know becomes a hole. `constants` are the names that are assigned only once."""

    def __init__(self, constants: dict[str, ast.expr]) -> None:
        self._constants = constants
        self._values: dict[str, str | None] = {}
        self.inlined: set[str] = set()

    def text(self, node: ast.expr) -> str | None:
        """None if the expression is not made from a string literal."""
        text = self._text(node)
        if text and len(text) > MAX_SQL_CHARS:
            raise ValueError(f"a string in it is longer than {MAX_SQL_CHARS:,} characters")
        return text

    def literal(self, node: ast.expr) -> Any:
        node = self._constants.get(node.id, node) if isinstance(node, ast.Name) else node
        if isinstance(node, ast.Dict):
            pairs = [
                (key and self.text(key), self.literal(value))
                for key, value in zip(node.keys, node.values, strict=True)
            ]
            return {key: value for key, value in pairs if key and value is not None}
        with suppress(ValueError, TypeError):
            return json.loads(json.dumps(ast.literal_eval(node)), parse_int=lambda digits: int(digits[:18]))
        return self.text(node)

    def _text(self, node: ast.expr) -> str | None:
        match node:
            case ast.Constant(value=str() as value):
                return value
            case ast.JoinedStr(values=values):
                return "".join(
                    self._piece(part.value if isinstance(part, ast.FormattedValue) else part)
                    for part in values
                )
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                sides = [self._known(left), self._known(right)]
                if sides != [None, None]:
                    return "".join(
                        _hole(ast.unparse(part)) if text is None else text
                        for part, text in zip((left, right), sides, strict=True)
                    )
            case ast.BinOp(op=ast.Mod(), left=left, right=right) if (
                pattern := self._known(left)
            ) is not None:
                return self._percent(pattern, right)
            case ast.Call(func=ast.Attribute(value=owner, attr="format")) if (
                pattern := self._known(owner)
            ) is not None:
                return self._format(pattern, node)
            case ast.Call(
                func=ast.Attribute(value=ast.Constant(value=str() as separator), attr="join"), args=[items]
            ):
                if isinstance(values := self.literal(items), list):
                    return separator.join(map(str, values))
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=args) if name in _SAME_TEXT:
                return self.text(args[0] if args else getattr(node.func, "value", node.func))
        return None

    def _known(self, node: ast.expr) -> str | None:
        if not (isinstance(node, ast.Name) and node.id in self._constants):
            return self.text(node)
        if node.id not in self._values:
            self._values[node.id] = None  # a name that is made from itself
            value = self._constants[node.id]
            is_number = isinstance(value, ast.Constant) and isinstance(value.value, int | float)
            self._values[node.id] = ast.unparse(value) if is_number else self._known(value)
        self.inlined.add(node.id)
        return self._values[node.id]

    def _piece(self, node: ast.expr) -> str:
        text = self._known(node)
        return _hole(ast.unparse(node)) if text is None else text

    def _percent(self, pattern: str, values: ast.expr) -> str:
        given = iter(values.elts if isinstance(values, ast.Tuple) else [values])
        named = self.literal(values)

        def fill(found: re.Match[str]) -> str:
            if found[0] == "%%":
                return "%"
            if found[1]:
                return (
                    str(named[found[1]]) if isinstance(named, dict) and found[1] in named else _hole(found[1])
                )
            return self._piece(next(given, values))

        return _PERCENT.sub(fill, pattern)

    def _format(self, pattern: str, call: ast.Call) -> str:
        given = {str(at): value for at, value in enumerate(call.args)} | {
            str(named.arg): named.value for named in call.keywords
        }
        pieces, position = [], 0
        with suppress(ValueError):
            for text, name, _, _ in Formatter().parse(pattern):
                if name == "":
                    name, position = str(position), position + 1
                pieces += [
                    text,
                    "" if name is None else self._piece(given[name]) if name in given else _hole(name),
                ]
            return "".join(pieces)
        return pattern
