"""Procedural SQL around plain statements: blocks, control flow, variables and session settings."""

import re

from callisto_dagster.sql.tokens import STARTERS, T, Tokens, spelled, top_level, word

_CONDITIONS = frozenset({"IF", "ELSEIF", "ELSIF", "WHEN", "WHILE", "FOR"})
_BRANCHES = frozenset({"ELSE", "EXCEPTION", "LOOP", "REPEAT"})
_IN_A_BLOCK = STARTERS | _CONDITIONS | _BRANCHES | {"LET", "CALL", "EXECUTE", "RETURN", "RAISE"}
# The settings under which the same SQL gives other values or rows.
_SETTING = re.compile(
    r"TIME_?ZONE|ZONE|WEEK_\w+|DATEFIRST|DATE(FORMAT|STYLE)|\w+PUT_FORMAT|TIMESTAMP_\w+|TWO_DIGIT_\w+"
    r"|DEFAULT_NULL_ORDERING|ANSI|LEGACY|SQL_MODE|PARTITIONOVERWRITEMODE"
)


def without_control(tokens: Tokens) -> tuple[Tokens, bool]:
    """The statement behind BEGIN, IF ... THEN and the like, and whether it only runs sometimes."""
    sometimes = False
    while tokens:
        first, second = word(tokens, 0), word(tokens, 1)
        if first == "BEGIN" and second in ("TRY", "CATCH"):
            tokens, sometimes = tokens[2:], sometimes or second == "CATCH"
        elif first == "BEGIN" and (second in _IN_A_BLOCK or word(tokens, 2) == ":="):
            tokens = tokens[1:]
        elif first in _BRANCHES:
            tokens, sometimes = tokens[1:], True
        elif first in _CONDITIONS:
            ends = (at for at in top_level(tokens) if word(tokens, at) in ("THEN", "DO", "LOOP"))
            tokens, sometimes = tokens[next(ends, len(tokens)) + 1 :], True
        else:
            break
    return tokens, sometimes


def as_assignment(tokens: Tokens, declaring: bool) -> Tokens | None:
    """`LET a INT := 1`, `a := 1` or a line of a DECLARE section, as `SET a = 1`."""
    marked = word(tokens, 0) in ("LET", "DECLARE")
    if not (marked or declaring or word(tokens, 1) == ":="):
        return None
    rest = tokens[marked:]
    if not rest or word(rest, 1) == "CURSOR":
        return None
    sign = next((at for at in top_level(rest) if word(rest, at) in (":=", "DEFAULT", "=")), len(rest))
    name = rest[0]
    return [*spelled("SET", name), name, *spelled("=", name), *(rest[sign + 1 :] or spelled("NULL", name))]


def settings_in(tokens: Tokens, dialect: str) -> list[str]:
    """What a SET or an ALTER SESSION sets, where that bears on results."""
    plain = word(tokens, 0) == "SET" and dialect != "snowflake"  # there, SET names a variable
    if not (plain or (word(tokens, 0), word(tokens, 1)) == ("ALTER", "SESSION")):
        return []
    items: list[Tokens] = [[]]
    for token in tokens[1 if plain else 3 :]:
        if token.token_type is T.COMMA:
            items.append([])
        else:
            items[-1].append(token)
    chosen = (item for item in items if any(_SETTING.fullmatch(word(item, at)) for at in range(len(item))))
    return sorted(" ".join(word(item, at) or item[at].text for at in range(len(item))) for item in chosen)


def procedure_body(tokens: Tokens) -> int | None:
    """The place of a Snowflake procedure's quoted body, if its language is SQL."""
    words = [word(tokens, at) for at in range(len(tokens))]
    if words[0] != "CREATE" or "PROCEDURE" not in words[:5] or words[-2:] != ["AS", ""]:
        return None
    language = words[words.index("LANGUAGE") + 1] if "LANGUAGE" in words else "SQL"
    return len(tokens) - 1 if language == "SQL" else None
