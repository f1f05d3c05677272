"""Lets through one query made of reading clauses. ladybug's read-only mode still reads and writes files."""

import re

from callisto_dagster.model.errors import InputError

MAX_CHARACTERS = 20_000

_BEGINNINGS = ("MATCH", "OPTIONAL", "UNWIND", "WITH", "RETURN")
# Every other kind of statement is known by its first word. These clauses can also follow a reading one.
_REFUSED = frozenset({"LOAD", "CALL", "CREATE", "MERGE", "SET", "REMOVE", "DELETE", "DETACH", "COPY"})
_TOKEN = re.compile(
    r"""(?P<space>\s+|//[^\n]*|/\*.*?\*/)
    |(?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`)
    |(?P<number>(?>\d+(?:\.\d+)?(?:[eE]-?\d+)?)(?!\w))
    |(?P<word>[A-Za-z_]\w*)
    |(?P<sign>(?!/[*/])[-+*/%^=<>!~|&.,:;()\[\]{}])""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ONLY_READING = "Use MATCH, OPTIONAL MATCH, WHERE, WITH, UNWIND, RETURN, ORDER BY, SKIP, LIMIT and UNION."


def reading_query(query: str) -> str:
    """Returns the query without its comments, so that ladybug sees only the tokens that were checked here."""
    if len(query) > MAX_CHARACTERS:
        raise InputError(f"the query is longer than {MAX_CHARACTERS:,} characters", next_step="Shorten it.")
    tokens, at = [], 0
    while at < len(query):
        if not (token := _TOKEN.match(query, at)):
            problem = f"the query cannot be read from character {at + 1} on: {query[at : at + 20]!r}"
            raise InputError(problem, next_step="Check its quotes; put an unusual name in backticks.")
        if token.lastgroup == "word" and token[0].upper() in _REFUSED:
            raise InputError(f"{token[0].upper()} is not allowed", next_step=_ONLY_READING)
        tokens.append(" " if token.lastgroup == "space" else token[0])
        at = token.end()
    while tokens and tokens[-1] in (" ", ";"):
        tokens.pop()
    if ";" in tokens:
        raise InputError("there is more than one statement", next_step="Send one at a time.")
    if next((token for token in tokens if token != " "), "").upper() not in _BEGINNINGS:
        raise InputError("the query must begin with a reading clause", next_step=_ONLY_READING)
    return "".join(tokens)
