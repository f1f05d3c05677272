"""Edits one token of a script at a time, and tells which edits the binder does not notice."""

from random import Random

from sqlglot.tokens import TokenType

from callisto_dagster.sql.dialects import tokenizer_of
from callisto_dagster.sql.parser.tokens import opened, split
from callisto_dagster_tests.sql.estate import bound

_ALIKE = """= <> < > <= >=; + - * /; and or; left right full; asc desc; first last; true false; all distinct
    union except intersect; preceding following; rows range; ignore respect; cast try_cast; grant revoke
    min max sum; int date; day month; set unset; add drop; like ilike; rollup cube; suspend resume"""
_OTHERS = {
    word: [other for other in group.split() if other != word]
    for group in _ALIKE.replace("\n", ";").split(";")
    for word in group.split()
}


def outcome(sql, dialect):
    """All that a comparison of two sides looks at. None where no proof is possible."""
    result = bound(sql, dialect)
    if result.blind_spots:
        return None
    return (
        [(write.kind, write.name, write.relation.fingerprint, write.location) for write in result.writes],
        [relation.fingerprint for relation in result.results],
        [(write.name, write.relation.fingerprint) for write in result.unread_temporaries],
        sorted((error.kind, error.name) for error in result.errors),
        sorted(skipped.digest for skipped in result.skipped),
    )


def _replacements(kind, text, random):
    if kind is TokenType.NUMBER:
        return ["", f"{text}{random.randint(1, 9)}"]
    if text[-1] in "'\"`" and len(text) > 1:
        return ["", f"{text[:-1]}{random.choice('xyz')}{text[-1]}"]
    if text.lower() in _OTHERS:
        return ["", random.choice(_OTHERS[text.lower()])]
    return ["", f"{text}_{random.choice('xyz')}"] if text.isidentifier() else [""]


def unnoticed(sql, dialect, seed=0):
    """Each token that can be removed or replaced with no effect, as its text and the edited script."""
    random, before, tokenizer = Random(seed), outcome(sql, dialect), tokenizer_of(dialect)
    for statement in list(split(tokenizer.tokenize(sql))) if before else ():
        for token in opened(statement, sql, tokenizer):
            text = sql[token.start : token.end + 1]
            for other in _replacements(token.token_type, text, random):
                edited = f"{sql[: token.start]} {other} {sql[token.end + 1 :]}"
                if outcome(edited, dialect) == before:
                    yield text.lower().split()[0], edited
