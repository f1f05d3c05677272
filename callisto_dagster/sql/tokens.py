"""Cuts a script into statements, and finds places in them without parsing."""

import re
from collections.abc import Iterator

from sqlglot.tokens import Token, Tokenizer, TokenType

T = TokenType
Tokens = list[Token]

_OPENERS = frozenset({T.L_PAREN, T.L_BRACKET, T.L_BRACE, T.CASE})
_CLOSERS = frozenset({T.R_PAREN, T.R_BRACKET, T.R_BRACE, T.END})
# A run of these nests without any bracket.
_PREFIXES = frozenset({T.NOT, T.DASH, T.PLUS, T.TILDE, T.LT, T.ARRAY, T.STRUCT, T.BEGIN, T.INTERVAL})
_QUOTED = frozenset({T.STRING, T.IDENTIFIER, T.RAW_STRING, T.HEREDOC_STRING, T.NATIONAL_STRING})
STARTERS = frozenset({
    "SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "ALTER", "DROP", "TRUNCATE", "DECLARE",
    "SET", "COPY", "USE", "BEGIN",
})  # fmt: skip
_KINDS = Tokenizer.SINGLE_TOKENS | Tokenizer.KEYWORDS
_BATCH_END = re.compile(r"^[ \t]*GO(?=[ \t]*\d*[ \t]*;?[ \t]*\r?$)", re.I | re.M)


def word(tokens: Tokens, at: int) -> str:
    """The keyword or bare name at this place, in capitals; empty for anything quoted."""
    if not -len(tokens) <= at < len(tokens) or tokens[at].token_type in _QUOTED:
        return ""
    return tokens[at].text.upper()


def made(kind: TokenType, text: str, like: Token) -> Token:
    return Token(kind, text, like.line, like.col, like.start, like.end)


def spelled(words: str, like: Token) -> Tokens:
    """Tokens for these keywords and signs, at the place of another."""
    return [made(_KINDS.get(text, T.VAR), text, like) for text in words.split()]


def without_batch_marks(text: str) -> str:
    """T-SQL's GO lines become semicolons of the same length."""
    return _BATCH_END.sub(lambda found: ";".rjust(len(found.group())), text)


def split(tokens: Tokens) -> Iterator[Tokens]:
    start, semicolon = 0, T.SEMICOLON
    for at in [at for at, token in enumerate(tokens) if token.token_type is semicolon]:
        yield tokens[start:at]
        start = at + 1
    yield tokens[start:]


def nesting(tokens: Tokens) -> int:
    depth = deepest = run = 0
    for token in tokens:
        kind = token.token_type
        if kind in _OPENERS:
            depth += 1
        elif kind in _CLOSERS and depth:
            depth -= 1
        run = run + 1 if kind in _PREFIXES else 0
        if depth + run > deepest:
            deepest = depth + run
    return deepest


def top_level(tokens: Tokens) -> Iterator[int]:
    """The places of the tokens that are outside all parentheses and CASEs."""
    depth = 0
    for at, token in enumerate(tokens):
        if depth == 0:
            yield at
        if token.token_type in _OPENERS:
            depth += 1
        elif token.token_type in _CLOSERS and depth:
            depth -= 1


def body_start(tokens: Tokens) -> int | None:
    """Where the statement or query after a definition's AS begins."""
    for at in top_level(tokens):
        if word(tokens, at) == "AS" and word(tokens, at + 1) in (*STARTERS, "(", "CALL", "EXECUTE"):
            return at + 1
    return None


def split_unmarked(tokens: Tokens) -> list[Tokens]:
    """T-SQL needs no semicolons: a keyword that cannot continue a statement starts the next."""
    starts, verb, has_query = [0], word(tokens, 0), word(tokens, 0) == "SELECT"
    for at in top_level(tokens):
        current, before = word(tokens, at), word(tokens, at - 1)
        if at == 0 or (
            current not in STARTERS and current not in ("END", "IF", "ELSE", "PRINT", "EXEC", "COMMIT")
        ):
            continue
        if not _continues(verb, has_query, before, current, word(tokens, at + 1)):
            starts.append(at)
            verb, has_query = current, False
        elif verb == "WITH":
            verb = current
        has_query |= current == "SELECT" or (current == "SET" and verb == "UPDATE")
    return [tokens[start:end] for start, end in zip(starts, [*starts[1:], len(tokens)], strict=True)]


def _continues(verb: str, has_query: bool, before: str, current: str, following: str) -> bool:
    if before in ("UNION", "ALL", "EXCEPT", "INTERSECT", "AS", "THEN", "OR", "ON", "FOR") and verb != "SET":
        return True
    if current == "WITH":
        return following in ("(", "TIES", "ROLLUP", "CUBE") or verb in ("CREATE", "ALTER")
    if current == "IF":
        return before in ("TABLE", "VIEW", "COLUMN")
    if current == "SET":
        return verb == "MERGE" or (verb in ("UPDATE", "ALTER") and not has_query)
    if current == "SELECT":
        return (verb in ("WITH", "INSERT") and not has_query) or (
            verb == "CREATE" and before == ")" and not has_query
        )
    return verb == "WITH" or (verb == "ALTER" and current in ("ALTER", "DROP") and following == "COLUMN")
