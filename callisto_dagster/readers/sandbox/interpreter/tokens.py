"""Gives the tokens of an ordinary template, three times as fast as Jinja's lexer."""

import re
from collections.abc import Callable

from jinja2.lexer import Token, operators

_OPENING = re.compile(r"\{([{%#])([-+]?)")
_RAW = re.compile(r"\s*+raw\b")
_SPACE = re.compile(r"\s*+")
_INNER = (
    r"""(?P<name>[A-Za-z_][A-Za-z0-9_]*+)|(?P<string>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""
    r"|(?P<integer>(?:0|[1-9][0-9]*+)(?![\w.]))|(?P<float>(?<!\.)[0-9]++\.[0-9]++(?!\w))"
    r"|(?P<operator>//|\*\*|[=!<>]=|[-+/*%~\[\](){}<>=.:|,;])"
)
_IN_BRACKETS = re.compile(rf"\s*+(?:{_INNER})", re.DOTALL)
_IN_TAG = {
    "variable": re.compile(rf"\s*+(?:(?P<end>-\}}\}}\s*+|\}}\}})|{_INNER})", re.DOTALL),
    "block": re.compile(rf"\s*+(?:(?P<end>-%\}}\s*+|\+?%\}})|{_INNER})", re.DOTALL),
}
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def tokens_of(text: str) -> list[Token]:
    """Raises ValueError for a text that Jinja's lexer must read: a faulty one, or one with `raw`."""
    if "\r" in text:
        raise ValueError("a carriage return")
    text = text.removesuffix("\n")
    tokens: list[Token] = []
    at, line = 0, 1
    while opening := _OPENING.search(text, at):
        start, (kind, sign) = opening.start(), opening.groups()
        if data := text[at:start].rstrip() if sign == "-" else text[at:start]:
            tokens.append(Token(line, "data", data))
        line += text.count("\n", at, start)
        if kind == "#":
            at = _after_comment(text, opening.end())
        else:
            at = _read_tag(text, opening.end(), line, "variable" if kind == "{" else "block", tokens)
        line += text.count("\n", start, at)
    if at < len(text):
        tokens.append(Token(line, "data", text[at:]))
    return tokens


def _after_comment(text: str, start: int) -> int:
    end = text.index("#}", start)
    space = _SPACE.match(text, end + 2) if text.endswith("-", start, end) else None
    return space.end() if space else end + 2


def _read_tag(text: str, at: int, line: int, tag: str, tokens: list[Token]) -> int:
    """Adds the tokens of the tag whose content starts here, and gives the place after it."""
    if tag == "block" and _RAW.match(text, at):
        raise ValueError("a raw block")
    tokens.append(Token(line, f"{tag}_begin", ""))
    in_tag, depth, counted = _IN_TAG[tag], 0, at
    while found := (_IN_BRACKETS if depth else in_tag).match(text, at):
        kind = found.lastgroup or ""
        start, at = found.span(kind)
        line += text.count("\n", counted, start)
        counted, written = start, text[start:at]
        if kind == "name":
            tokens.append(Token(line, kind, written))
        elif kind == "operator":
            tokens.append(Token(line, operators[written], written))
            depth += _DEPTHS.get(written, 0)
        elif kind == "end":
            tokens.append(Token(line, f"{tag}_end", written))
            return at
        else:
            tokens.append(Token(line, kind, _VALUES[kind](written)))  # type: ignore[arg-type]
    raise ValueError("an unusual token")


def _unquoted(string: str) -> str:
    inner = string[1:-1]
    return inner.encode("ascii", "backslashreplace").decode("unicode-escape") if "\\" in inner else inner


_VALUES: dict[str, Callable[[str], object]] = {"string": _unquoted, "integer": int, "float": float}
