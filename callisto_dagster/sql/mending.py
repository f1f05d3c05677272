"""Rewrites SQL that engines accept and sqlglot does not into SQL with the same lineage."""

import re
from collections.abc import Iterator

from sqlglot.tokens import Token, TokenType

from callisto_dagster.sql.tokens import T, Tokens, body_start, top_level, word

_OPERANDS = frozenset({T.VAR, T.IDENTIFIER, T.NUMBER, T.R_PAREN, T.R_BRACKET})
_UNLOAD = re.compile(r"\(\s*(?:'((?:[^'\\]|''|\\.)*)'|\$\$(.*?)\$\$)\s*\)\s*TO\s+('[^']*')", re.I | re.S)
_QUOTED_BODY = re.compile(r"(?:IMMEDIATE\s+)?(?:'((?:[^'\\]|'')*)'|\$\$(.*)\$\$)$", re.I | re.S)
_RENAME = re.compile(r"(?<!\S)(\S+)\s+TO\s+([^\s,]+)", re.I)
_KINDS = {
    "SELECT": T.SELECT, "FROM": T.FROM, "SET": T.SET, "WITH": T.WITH, "RECURSIVE": T.RECURSIVE, "AS": T.ALIAS,
    "*": T.STAR, "(": T.L_PAREN, ")": T.R_PAREN, "=": T.EQ,
}  # fmt: skip


def made(kind: TokenType, text: str, like: Token) -> Token:
    return Token(kind, text, like.line, like.col, like.start, like.end)


def with_plain_markers(tokens: Tokens) -> Tokens:
    """Python's `%(day)s` and `%s` become `:day` and `:s`, which every dialect reads."""
    percent = T.MOD
    if not any(token.token_type is percent for token in tokens):
        return tokens
    mended: Tokens = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        width = 0
        if token.token_type is percent:
            if [word(tokens, at + n) for n in (1, 3, 4)] in (["(", ")", "S"], ["(", ")", "D"]):
                width = 5
            elif word(tokens, at + 1) in ("S", "D") and tokens[at + 1].start == token.end + 1:
                width = 0 if mended and mended[-1].token_type in _OPERANDS else 2
        if width:
            name = tokens[at + (2 if width == 5 else 1)]
            marker = [made(T.COLON, ":", token), made(T.VAR, name.text, name)]
            needs_list = word(mended, -1) == "IN"
            mended += (
                [made(T.L_PAREN, "(", token), *marker, made(T.R_PAREN, ")", name)] if needs_list else marker
            )
        else:
            mended.append(token)
        at += width or 1
    return mended


def without_options(tokens: Tokens) -> Tokens | None:
    """A CREATE TABLE or VIEW, less what stands between its name or columns and its query."""
    kind = next((at for at in range(1, 12) if word(tokens, at) in ("TABLE", "VIEW")), None)
    if kind is None:
        return None
    kept = {"OR", "REPLACE", "TEMP", "TEMPORARY", "MATERIALIZED", "DYNAMIC"}
    head = [tokens[0], *(tokens[at] for at in range(1, kind) if word(tokens, at) in kept)]
    end = kind + (5 if word(tokens, kind + 1) == "IF" else 2)
    while word(tokens, end) in (".", "-"):
        end += 2
    head += tokens[kind:end]
    body = body_start(tokens)
    if word(tokens, end) == "(":
        close = next((at for at in top_level(tokens) if at > end), len(tokens))
        head += _bare_columns(tokens[end:close]) if body else tokens[end:close]
    elif body is None:
        return None
    if body is None:
        return head
    query = tokens[body - 1 :]
    options = (at for at in top_level(query) if at > 1 and word(query, at) == "WITH")
    last = next(
        (at for at in options if word(query, at + 1) in ("NO", "DATA", "CHECK", "CASCADED", "LOCAL", "READ")),
        len(query),
    )
    return head + query[:last]


def _bare_columns(listed: Tokens) -> Tokens:
    """`(a INT WITH TAG (...), b)` as `(a, b)`."""
    inside = listed[1:-1]
    commas = [at for at in top_level(inside) if inside[at].token_type is T.COMMA]
    return [listed[0], *inside[:1], *(token for at in commas for token in inside[at : at + 2]), listed[-1]]


def _spelled(words: str, like: Token) -> Tokens:
    return [made(_KINDS[text], text, like) for text in words.split()]


def _with_common_phrases(tokens: Tokens) -> Tokens:
    mended: Tokens = []
    skip = 0
    for at, token in enumerate(tokens):
        before, current, after = word(tokens, at - 1), word(tokens, at), word(tokens, at + 1)
        if skip:
            skip -= 1
        elif current == "ALL" and before in ("UPDATE", "INSERT") and after == "BY":
            mended, skip = mended + _spelled("SET *" if before == "UPDATE" else "*", token), 2
        elif current == "DEEP" and after == "CLONE":
            continue
        elif current == "TABLE" and (at == 0 or before in ("AS", "ALL", "UNION", "EXCEPT")):
            mended += _spelled("SELECT * FROM", token)
        elif current in ("+", "-", "*", "/") and after == "=" and at:
            start = at - (3 if word(tokens, at - 2) == "." else 1)
            mended += [*_spelled("=", token), *tokens[start:at], token]
            skip = 1
        else:
            mended.append(token)
    return mended


def _recursive_view(tokens: Tokens, at: int, body: int) -> Tokens:
    """The view as a recursive CTE of the same name. `at` is the place of RECURSIVE."""
    columns = next((place for place in range(at, body) if word(tokens, place) == "("), body - 1)
    like, name = tokens[body], tokens[columns - 1]
    cte = [*_spelled("AS WITH RECURSIVE", like), *tokens[columns - 1 : body], *_spelled("(", like)]
    return [
        *tokens[:at],
        *tokens[at + 1 : columns],
        *cte,
        *tokens[body:],
        *_spelled(") SELECT * FROM", like),
        name,
    ]


def variants(tokens: Tokens) -> Iterator[Tokens]:
    """Other ways to write a statement that could not be parsed, to be tried in turn."""
    common = _with_common_phrases(tokens)
    if common != tokens:
        yield common
    opening = [word(common, at) for at in range(5)]
    body = body_start(common)
    if opening[0] == "CREATE" and "RECURSIVE" in opening and body:
        yield _recursive_view(common, opening.index("RECURSIVE"), body)
    elif opening[0] == "CREATE" and (plain := without_options(common)):
        yield plain
    elif opening[:2] == ["DELETE", "FROM"]:
        yield [common[0], *common[2:]]
    elif opening[0] == "INSERT" and "DIRECTORY" in opening:
        query = next((at for at in top_level(common) if word(common, at) in ("SELECT", "WITH")), 0)
        yield [*common[: opening.index("DIRECTORY") + 2], *common[query:]]


def in_plain_sql(verb: str, rest: str) -> str | None:
    """The statements behind a command that sqlglot keeps as text."""
    if verb == "UNLOAD" and (found := _UNLOAD.match(rest)):
        query = found.group(2) or re.sub(r"'{2}|\\'", "'", found.group(1) or "")
        return f"COPY ({query}) TO {found.group(3)}"
    if verb in ("EXECUTE", "DO") and (found := _QUOTED_BODY.match(rest)):
        return found.group(2) or (found.group(1) or "").replace("'" * 2, "'")
    if verb == "RENAME" and rest.upper().startswith("TABLE"):
        return (
            ";".join(f"ALTER TABLE {old} RENAME TO {new}" for old, new in _RENAME.findall(rest[5:])) or None
        )
    if verb == "SET" and (found := re.match(r"search_path\s*(?:to|=)\s*([\w\"]+)", rest, re.I)):
        return f"SET search_path = {found.group(1)}"
    return f"INSERT OR REPLACE {rest}" if verb == "REPLACE" else None
