"""Splits a script's tokens into statements, and finds positions in them without parsing."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from sqlglot.tokens import Token, Tokenizer, TokenType

T = TokenType
Tokens = list[Token]

_OPENERS = frozenset({T.L_PAREN, T.L_BRACKET, T.L_BRACE, T.CASE})
_CLOSERS = frozenset({T.R_PAREN, T.R_BRACKET, T.R_BRACE, T.END})
# A run of these makes the parser recurse without any bracket.
_PREFIXES = frozenset({T.NOT, T.DASH, T.PLUS, T.TILDE, T.LT, T.ARRAY, T.STRUCT, T.BEGIN, T.INTERVAL})
_QUOTED = frozenset({T.STRING, T.IDENTIFIER, T.RAW_STRING, T.HEREDOC_STRING, T.NATIONAL_STRING})
STARTERS = frozenset({
    "SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "ALTER", "DROP", "TRUNCATE", "DECLARE",
    "SET", "COPY", "USE", "BEGIN",
})  # fmt: skip
_TSQL_STARTERS = STARTERS | {"END", "IF", "ELSE", "PRINT", "EXEC", "COMMIT"}
_KINDS = Tokenizer.SINGLE_TOKENS | Tokenizer.KEYWORDS
_BATCH_END = re.compile(r"^[ \t]*GO(?=[ \t]*\d*[ \t]*;?[ \t]*\r?$)", re.I | re.M)


def word(tokens: Tokens, at: int) -> str:
    """The keyword or bare name at this position, in capitals; empty for anything quoted."""
    if not -len(tokens) <= at < len(tokens) or tokens[at].token_type in _QUOTED:
        return ""
    return tokens[at].text.upper()


def token_like(kind: TokenType, text: str, like: Token) -> Token:
    return Token(kind, text, like.line, like.col, like.start, like.end)


def column_of(token: Token) -> int:
    return max(token.col - (token.end - token.start), 1)


def spelling(tokens: Tokens) -> list[str]:
    """The tokens as text, ignoring the case of what is not quoted."""
    return [word(tokens, at) or f"{token.token_type.name} {token.text}" for at, token in enumerate(tokens)]


def opened(tokens: Tokens, text: str, tokenizer: Tokenizer) -> Tokens:
    """The real tokens of a statement in which sqlglot has kept all after a command word as one string."""
    if (
        len(tokens) > 1
        and tokens[-1].token_type is T.STRING
        and tokens[-2].token_type in tokenizer.COMMANDS
        and (len(tokens) == 2 or word(tokens, -3) == "BEGIN")
        and text[tokens[-2].end + 1 : tokens[-1].end + 1].strip().startswith(tokens[-1].text)
    ):
        verb = tokens[-2]
        start = text.index(tokens[-1].text, verb.end + 1)
        lines = verb.line - 1 + text.count("\n", verb.end, start)
        new = tokenizer.tokenize(tokens[-1].text)
        rest = [
            Token(t.token_type, t.text, t.line + lines, t.col, t.start + start, t.end + start) for t in new
        ]
        return [*tokens[:-1], *opened(rest, text, tokenizer)]
    return tokens


def tokens_for(words: str, like: Token) -> Tokens:
    """New tokens for these keywords and signs, with the source position of `like`."""
    return [token_like(_KINDS.get(text, T.VAR), text, like) for text in words.split()]


def without_batch_marks(text: str) -> str:
    """T-SQL's GO lines become semicolons of the same length."""
    return _BATCH_END.sub(lambda found: ";".rjust(len(found.group())), text)


def between(tokens: Tokens, marks: list[int]) -> list[Tokens]:
    """The runs of tokens around the separators at these positions."""
    return [tokens[start + 1 : end] for start, end in pairwise([-1, *marks, len(tokens)])]


def split(tokens: Tokens) -> list[Tokens]:
    semicolon = T.SEMICOLON
    return between(tokens, [at for at, token in enumerate(tokens) if token.token_type is semicolon])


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
    """The positions of the tokens that are outside all parentheses and CASEs."""
    depth = 0
    for at, token in enumerate(tokens):
        if depth == 0:
            yield at
        if token.token_type in _OPENERS:
            depth += 1
        elif token.token_type in _CLOSERS and depth:
            depth -= 1


def after_group(tokens: Tokens, at: int) -> int:
    """The position after the bracket that closes the one here."""
    depth = 0
    for place in range(at, len(tokens)):
        kind = tokens[place].token_type
        depth += (kind in (T.L_PAREN, T.L_BRACKET)) - (kind in (T.R_PAREN, T.R_BRACKET))
        if not depth:
            return place + 1
    return len(tokens)


def after_name(tokens: Tokens, at: int) -> int:
    """The position after the dotted name that starts here. Its parts may hold dashes and variables."""
    end = at + 1
    while end < len(tokens) and word(tokens, end) not in ("(", ",", "="):
        touches = tokens[end].start == tokens[end - 1].end + 1 and word(tokens, end) != "AS"
        if not (touches or "." in (word(tokens, end), word(tokens, end - 1))):
            break
        end += 1
    return min(end, len(tokens))


def items(tokens: Tokens) -> list[Tokens]:
    """The parts between the commas of a list."""
    return between(tokens, [at for at in top_level(tokens) if tokens[at].token_type is T.COMMA])


def with_commas(parts: Iterable[Tokens], like: Token) -> Tokens:
    return [token for part in parts for token in (*tokens_for(",", like), *part)][1:]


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
        if at == 0 or current not in _TSQL_STARTERS:
            continue
        if not _continues(verb, has_query, before, current, word(tokens, at + 1)):
            starts.append(at)
            verb, has_query = current, False
        elif verb == "WITH":
            verb = current
        has_query |= current == "SELECT" or (current == "SET" and verb == "UPDATE")
    return [tokens[start:end] for start, end in pairwise([*starts, len(tokens)])]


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
        return not has_query and (verb in ("WITH", "INSERT") or (verb == "CREATE" and before == ")"))
    return verb == "WITH" or (verb == "ALTER" and current in ("ALTER", "DROP") and following == "COLUMN")
