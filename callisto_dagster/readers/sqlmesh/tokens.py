"""Splits SQLMesh's SQL into tokens and bracketed groups, which is all that its macros need to know of it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from callisto_dagster.model.code import Variant

MAX_DEPTH = 100

_WORD = r"(?:@\{\w++\}|[\w$@])++"
_ALWAYS = (
    r"(?P<space>\s++|--[^\n]*+|/\*(?!\+).*?(?:\*/|\Z){comment})"
    r"|(?P<jinja>(?i:JINJA_(?:QUERY|STATEMENT)_BEGIN)\s*+;.*?(?:(?i:JINJA_END)\b|\Z))"
    r"|(?P<quoted>@?(?:{strings}|\"(?:[^\"]|\"\")*+\"|`[^`]*+`))|(?P<word>{word})|:=|::|->>?|[<>!=]=|<>|\|\||."
)
_ESCAPING = r"'(?:[^'\\]|\\.|'')*+'"
# How each dialect writes comments and strings, where that differs from the standard.
_STYLES = {
    "": ("", r"\$\$.*?\$\$|'(?:[^']|'')*+'"),
    "snowflake": (r"|//[^\n]*+", rf"\$\$.*?\$\$|{_ESCAPING}"),
    "bigquery": (r"|\#[^\n]*+", rf"'''.*?'''|\"\"\".*?\"\"\"|{_ESCAPING}|\"(?:[^\"\\]|\\.)*+\""),
    **dict.fromkeys(("mysql", "clickhouse", "spark", "databricks", "hive", "redshift"), ("", _ESCAPING)),
}
_PATTERNS = {
    dialect: _ALWAYS.format(comment=comment, strings=strings, word=_WORD)
    for dialect, (comment, strings) in _STYLES.items()
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class SqlMeshError(Exception):
    """The code cannot be read. With `is_refused`, SQLMesh itself would stop here."""

    def __init__(
        self, reason: str, line: int | None, remedy: str = "Review it yourself.", *, is_refused: bool = False
    ) -> None:
        super().__init__(reason)
        self.reason, self.line, self.remedy, self.is_refused = reason, line, remedy, is_refused


class SqlMeshToken(NamedTuple):
    """A word, a literal or a sign; or, with `inner`, an opening bracket and all up to its closing one."""

    text: str
    line: int
    kind: str = "word"  # or quoted, jinja, sign
    is_spaced: bool = True  # white space stands before it
    inner: "Sequence[SqlMeshToken] | None" = None

    @property
    def word(self) -> str:
        """A bare word in lower case, or else nothing."""
        return self.text.lower() if self.kind == "word" else ""


Tokens = Sequence[SqlMeshToken]


def tokenize(source: Variant, dialect: str) -> list[SqlMeshToken]:
    open_groups: list[list[SqlMeshToken]] = [[]]
    line, is_spaced = 1, True
    for found in re.finditer(_PATTERNS.get(dialect, _PATTERNS[""]), source.sql, re.DOTALL):
        text, kind = found[0], found.lastgroup or "sign"
        if kind != "space":
            token = SqlMeshToken(text, source.file_line(line), kind, is_spaced)
            if text in _CLOSERS:
                inner: list[SqlMeshToken] = []
                open_groups[-1].append(token._replace(inner=inner))
                open_groups.append(inner)
                if len(open_groups) > MAX_DEPTH:
                    raise SqlMeshError(f"its brackets are nested more than {MAX_DEPTH} deep", token.line)
            elif text not in (")", "]", "}"):
                open_groups[-1].append(token)
            elif len(open_groups) > 1 and _CLOSERS[open_groups[-2][-1].text] == text:
                open_groups.pop()
            else:
                raise SqlMeshError(f"a `{text}` closes nothing", token.line, "Remove it.", is_refused=True)
        line, is_spaced = line + text.count("\n"), kind == "space"
    if len(open_groups) > 1:
        opening = open_groups[-2][-1]
        raise SqlMeshError(f"a `{opening.text}` is never closed", opening.line, "Close it.", is_refused=True)
    return open_groups[0]


def flattened(tokens: Tokens) -> Iterator[SqlMeshToken]:
    """Every token in order. A closing bracket has line 0."""
    for token in tokens:
        yield token
        if token.inner is not None:
            yield from flattened(token.inner)
            yield SqlMeshToken(_CLOSERS[token.text], 0, "sign", False)


def as_sql(tokens: Tokens) -> Variant:
    """The tokens as text, with a new line wherever the next one comes from another line."""
    pieces: list[str] = []
    lines: list[int] = []
    for token in flattened(tokens):
        if not lines or (token.is_spaced and token.line != lines[-1]):
            pieces.append("\n" if lines else "")
            lines.append(token.line)
        elif token.is_spaced:
            pieces.append(" ")
        pieces.append(token.text)
        lines += range(lines[-1] + 1, lines[-1] + 1 + token.text.count("\n"))
    return Variant("full", "".join(pieces), tuple(lines))


def text_of(tokens: Tokens) -> str:
    return "".join(" " * token.is_spaced + token.text for token in flattened(tokens)).strip()


def name_of(tokens: Tokens) -> str:
    """The text of a name or of a string, without its quotes."""
    if len(tokens) == 1 and tokens[0].kind == "quoted":
        quote = tokens[0].text[-1]
        return tokens[0].text.lstrip("@")[1:-1].replace(quote * 2, quote)
    return text_of(tokens)


def split(tokens: Tokens, separator: str = ",") -> list[Tokens]:
    """What stands between the separators, unless it is empty."""
    parts: list[list[SqlMeshToken]] = [[]]
    for token in tokens:
        if token.text == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def joined(parts: Iterable[Tokens], separator: str = ",") -> list[SqlMeshToken]:
    tokens: list[SqlMeshToken] = []
    for part in filter(None, parts):
        tokens += [SqlMeshToken(separator, tokens[-1].line, "sign", False)] if tokens else []
        tokens += [part[0]._replace(is_spaced=True), *part[1:]]
    return tokens


def items(tokens: Tokens) -> list[Tokens]:
    """The members of `(a, b)`, `[a, b]`, `ARRAY[a, b]` or `a, b`."""
    listed = tokens[1:] if len(tokens) == 2 and tokens[0].word == "array" else tokens
    return split(listed[0].inner if len(listed) == 1 and listed[0].inner is not None else tokens)


def arguments(tokens: Tokens, signs: Sequence[str] = (":=",)) -> tuple[list[Tokens], dict[str, Tokens]]:
    """The arguments of a call: those by position, and those by name."""
    by_position, by_name = [], {}
    for part in split(tokens):
        if len(part) > 2 and part[1].text in signs:
            by_name[name_of(part[:1]).lower()] = part[2:]
        else:
            by_position.append(part)
    return by_position, by_name
