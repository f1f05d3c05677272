"""Snowflake's pipe operator, `a ->> b`, in which `$1` is the result of the statement before."""

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.parser.tokens import (
    STARTERS,
    T,
    Tokens,
    between,
    spelling,
    token_like,
    tokens_for,
    top_level,
    word,
)

_FOLLOWERS = STARTERS | {"SHOW", "CALL", "DESC", "DESCRIBE", "GRANT", "REVOKE", "EXECUTE"}
_CLAUSES = ("SELECT", "FROM", "WHERE", "ON", "GROUP BY", "ORDER BY", "HAVING", "QUALIFY")
# A query that is used twice is written out twice, so a long chain could grow without end.
_MAX_TOKENS = 100_000


def unpiped(tokens: Tokens) -> list[Tokens]:
    """The statements of a chain. A query that a later one reads becomes its subquery."""
    marks = [
        at for at in top_level(tokens) if word(tokens, at) == "->>" and word(tokens, at + 1) in _FOLLOWERS
    ]
    if any(token.token_type is T.SEMICOLON for token in tokens):  # a block, whose statements come later
        return [tokens]
    statements: list[Tokens] = []
    used: set[int] = set()
    for part in between(tokens, marks) if marks else ():
        written: Tokens = []
        at = 0
        while at < len(part):
            earlier = _earlier(part, at, len(statements))
            if earlier is None or len(written) + len(statements[earlier]) > _MAX_TOKENS:
                written.append(part[at])
            else:
                written += _result_of(statements[earlier])
                used.add(earlier)
                at += 1
            at += 1
        statements.append(written)
    kept = [one for place, one in enumerate(statements) if not (place in used and _is_query(one))]
    return kept or [tokens]


def _is_query(tokens: Tokens) -> bool:
    return word(tokens, 0) in ("SELECT", "WITH", "(")


def _earlier(tokens: Tokens, at: int, count: int) -> int | None:
    """Which statement the `$n` here stands for. Anywhere but in the place of a table, it is a column."""
    number = word(tokens, at + 1)
    if word(tokens, at) != "$" or not (number.isdecimal() and len(number) < 6 and 0 < int(number) <= count):
        return None
    before = word(tokens, at - 1)
    if before == ",":
        earlier = (word(tokens, place) for place in reversed(range(at)))
        before = next((found for found in earlier if found in _CLAUSES), "")
    return count - int(number) if before in ("FROM", "JOIN", "USING") else None


def _result_of(statement: Tokens) -> Tokens:
    like = statement[0]
    if _is_query(statement):
        return [*tokens_for("(", like), *statement, *tokens_for(")", like)]
    content = token_like(T.STRING, digest(*spelling(statement)), like)
    return [*tokens_for("TABLE ( RESULT_SCAN (", like), content, *tokens_for(") )", like)]
