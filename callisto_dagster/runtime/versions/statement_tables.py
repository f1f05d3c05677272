"""The tables that a statement reads and writes, from the binder, which is asked once for each shape of SQL.

Where the binder cannot follow a statement, such as one that query history has cut short, the names that
`outline` marked are used as well.
"""

import re

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.runtime.versions.outline import Outline, TableName, TableNames

_NAMES_IN_LITERALS = re.compile(r"(?i)^(?:execute|unload|do) |identifier \(|table \( '")
_LITERAL_LIST = re.compile(r"(?i)\?(?:(?: ,| \) , \() (?:\?|null\b))+")
_WRITING_WORDS = frozenset({"into", "insert", "update", "delete", "merge"})
_MAY_NAME_TABLES = _WRITING_WORDS | {"select", "table"}
_MAX_SHAPES = 65_536
# By shape: the tables that the binder found, and whether it understood the whole statement.
_KNOWN: dict[str, tuple[TableNames, bool]] = {}


def target_of(statement: Outline) -> TableName | None:
    """The first table that a statement writes. Asked of every query, so it parses only up to the SELECT."""
    tokens, end = statement.tokens, None
    if statement.verb in ("select", "with", "(") and _WRITING_WORDS.isdisjoint(tokens):
        return None
    if statement.verb in ("create", "insert"):
        end = next((at for at in range(1, len(tokens)) if _starts_query(tokens, at)), None)
    return next(iter(tables_of(statement, end).writes), None)


def _starts_query(tokens: list[str], at: int) -> bool:
    opens_cte = tokens[at] == "with" and (tokens[0] == "insert" or tokens[at - 1] in ("as", "("))
    return opens_cte or tokens[at] in ("select", "values")


def tables_of(statement: Outline, end: int | None = None) -> TableNames:
    """With `end`, the query that starts at that word is left out."""
    shape = digest(statement.dialect or "", _without_literals(statement.words[:end]))
    if (known := _KNOWN.get(shape)) is None:
        if len(_KNOWN) >= _MAX_SHAPES:
            _KNOWN.clear()
        known = _KNOWN[shape] = _ask_binder(_shortened(statement, end), statement.dialect)
    found, complete = known
    return TableNames(*(_merged(*pair, complete) for pair in zip(statement.marked, found, strict=True)))


def _shortened(statement: Outline, end: int | None) -> str:
    """The SQL with `*` for each select list that can name no table. Such lists take most of the parsing."""
    text, offsets = statement.text, statement.offsets(end)
    tokens = [word.lower() for word in statement.words[:end]]
    if end:
        return text[: offsets[end]] + "select 1" + ")" * (tokens.count("(") - tokens.count(")"))
    for start in reversed([at for at, token in enumerate(tokens) if token == "select"]):
        if stop := _end_of_plain_list(tokens, start):
            text = f"{text[: offsets[start]]}select * {text[offsets[stop] :]}"
    return text


def _end_of_plain_list(tokens: list[str], select: int) -> int | None:
    depth = 0
    for at in range(select + 1, len(tokens) - 1):
        token = tokens[at]
        depth += (token == "(") - (token == ")")
        if depth < 0 or token in _MAY_NAME_TABLES:
            break
        if token == "from" and not depth and tokens[at - 1] != "distinct":
            return None if tokens[at + 1] in ("first", "last") else at  # NTH_VALUE's FROM FIRST
    return None


def _without_literals(words: list[str]) -> str:
    if _NAMES_IN_LITERALS.search(whole := " ".join(words)):
        return whole
    return _LITERAL_LIST.sub("?", " ".join(["?" if word[0] in "'0123456789" else word for word in words]))


def _ask_binder(text: str, dialect: str | None) -> tuple[TableNames, bool]:
    from callisto_dagster.sql import (
        parse,  # Slow to load, and most commands never get here.
    )

    try:
        access = parse(text, dialect or "ansi", lists_skipped=False).table_access()
    except InputError:  # A producer may name any dialect.
        return _ask_binder(text, None)
    sides = (access.queried, access.written, access.dropped)
    return TableNames(*([TableName.of(name) for name in side] for side in sides)), access.complete


def _merged(marked: list[TableName], found: list[TableName], complete: bool) -> list[TableName]:
    """A table that was also marked keeps its place and its spelling, since job names are made from it."""
    found_tokens, marked_tokens = ({name.token for name in names} for names in (found, marked))
    kept = [name for name in marked if name.token in found_tokens or not complete]
    return kept + [name for name in found if name.token not in marked_tokens]
