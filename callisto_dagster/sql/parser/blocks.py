"""Session settings, and the plain statements inside procedural SQL that `scripting` does not read."""

import re
from collections.abc import Iterator

from callisto_dagster.sql.parser.tokens import (
    STARTERS,
    T,
    Tokens,
    spelling,
    top_level,
    word,
)

_CONDITIONS = frozenset({"IF", "ELSEIF", "ELSIF", "WHEN", "WHILE", "FOR"})
_BRANCHES = frozenset({"ELSE", "EXCEPTION", "LOOP", "REPEAT"})
_IN_A_BLOCK = STARTERS | _CONDITIONS | _BRANCHES | {"LET", "CALL", "EXECUTE", "RETURN", "RAISE"}
# The settings under which the same SQL gives other values or rows.
_SETTING = re.compile(
    r"TIME_?ZONE|ZONE|WEEK_\w+|DATEFIRST|DATE(FORMAT|STYLE)|\w+PUT_FORMAT|TIMESTAMP_\w+|TWO_DIGIT_\w+"
    r"|DEFAULT_NULL_ORDERING|ANSI|LEGACY|SQL_MODE|PARTITIONOVERWRITEMODE"
)
_TRINO_TUNING = re.compile(
    r"(?i)SESSION(\w*writer\w*|join_(distribution_type|reordering_strategy)|query_max_\w+|task_concurrency)"
)
_HARMLESS_SETTING = re.compile(
    r"QUERY_(TAG|GROUP)|@@QUERY_LABEL|APPLICATION_NAME|USE_CACHED_RESULT|(MAINTENANCE_)?WORK_MEM|THREADS"
    r"|SPARK\.SQL\.(SHUFFLE\.PARTITIONS|ADAPTIVE\..*|AUTOBROADCASTJOINTHRESHOLD)"
    r"|NOCOUNTO(N|FF)|(STATEMENT|LOCK)_TIMEOUT(_IN_SECONDS)?"
)
_VARIABLE_MARKS = frozenset({"@", "(", "VAR", "VARIABLE", "HIVEVAR", "SEARCH_PATH"})
# Assigning to a variable of one of these types needs no cast in the value's fingerprint.
PLAIN_TYPES = frozenset({"INT", "INTEGER", "BIGINT", "INT64", "STRING", "TEXT", "VARCHAR", "BOOL", "BOOLEAN"})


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


def settings_in(tokens: Tokens, dialect: str) -> tuple[list[Tokens], list[Tokens]] | None:
    """What a SET or an ALTER SESSION sets: the settings known to bear on results, and the others.

    None for any other statement, and for a SET that the binder follows: a variable's, or the schema's.
    """
    if (word(tokens, 0), word(tokens, 1), word(tokens, 2)) == ("ALTER", "SESSION", "SET"):
        rest = [token for token in tokens[3:] if token.token_type is not T.COMMA]
        starts = [0, *(at for at in range(1, len(rest)) if word(rest, at + 1) == "=")]
        given = [rest[start:end] for start, end in zip(starts, [*starts[1:], len(rest)], strict=True)]
    elif word(tokens, 0) == "SET" and not _sets_a_variable(tokens, dialect):
        given = [tokens[1:]]
    else:
        return None
    known: list[Tokens] = []
    others: list[Tokens] = []
    for item in filter(None, given):
        name = spelling(item[: next((at for at in range(len(item)) if word(item, at) == "="), len(item))])
        if any(map(_SETTING.fullmatch, name)):
            known.append(item)
        elif not (_HARMLESS_SETTING.fullmatch("".join(name)) or _TRINO_TUNING.fullmatch("".join(name))):
            others.append(item)
    return known, others


def _sets_a_variable(tokens: Tokens, dialect: str) -> bool:
    first, second = word(tokens, 1), word(tokens, 2)
    if first == "@@" or (first, second) == ("@", "@"):
        return False
    if dialect in ("snowflake", "bigquery") or first in _VARIABLE_MARKS or second == "SEARCH_PATH":
        return True
    return second == "=" and not (_SETTING.fullmatch(first) or _HARMLESS_SETTING.fullmatch(first))


def creates_function(tokens: Tokens) -> bool:
    return word(tokens, 0) in ("CREATE", "ALTER") and "FUNCTION" in (word(tokens, 1), word(tokens, 3))


def with_whole_functions(chunks: list[Tokens], every: Tokens) -> Iterator[Tokens]:
    """T-SQL's statements, with the BEGIN ... END of a function in one piece."""
    semicolons = [[token] for token in every if token.token_type is T.SEMICOLON]
    whole: Tokens = []
    depth = 0
    for chunk, mark in zip(chunks, [*semicolons, []], strict=False):
        if whole or creates_function(chunk):
            words = spelling(chunk)
            depth += words.count("BEGIN") + words.count("CASE") - words.count("END")
        if depth > 0:
            whole += [*chunk, *mark]
        else:
            yield [*whole, *chunk]
            whole, depth = [], 0
    yield whole


def variables_in(tokens: Tokens) -> list[str]:
    """The names that a loop or a block may bring in, where its structure is not read."""
    declared = (at for at in range(1, len(tokens)) if word(tokens, at - 1) in ("FOR", "DECLARE"))
    return [tokens[at].text.lower() for at in declared]
