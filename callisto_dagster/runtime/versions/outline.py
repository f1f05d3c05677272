"""Splits SQL into the normalised tokens that job versions are hashed from.

Tokens cost far less than a parse tree, and SQL that no parser accepts still gets a version. A name that
stands where a table usually does is marked, so that its schema can be hashed apart from the query's shape.

Stored version ids are hashes of these tokens, so the marking rules must not change, even where they are
wrong. To learn which tables a statement really reads and writes, use `statement_tables`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

from callisto_dagster.model.spelling import split_name

# Marks a table's token, and separates its schemas from its own name: "§db.schema§orders".
TABLE = "§"

_QUOTED = r'"(?:[^"]|"")*"|`[^`]*`'
_PART = rf"(?:{_QUOTED}|(?:[^\W\d]|[\ue000#])[\w$\ue000\ue001]*)"
_STRING = r"'(?:[^'\\]|\\.|'')*'"
_WORD = rf"({_STRING}|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|{_PART}(?:\.+{_PART})*|<>|!=|\S)"
_NAME = re.compile(_PART)
_BARE = str.maketrans("", "", '"`')

_BEFORE_TABLE = frozenset({"from", "join", "using", "clone", "into", "table", "view", "update", "exists"})
_MAY_PRECEDE_TABLE = _BEFORE_TABLE | {",", "to", "with", "overwrite"}
_NOT_TABLES = frozenset(
    {"select", "with", "values", "as", "if", "set", "only", "into"}
    | {"lateral", "table", "unnest", "identifier"}
)
CLAUSE_ENDS = frozenset(
    {"group", "order", "having", "qualify", "limit", "union", "except", "intersect", "minus", "window"}
)
_FROM_ENDS = CLAUSE_ENDS | {"where", "select", "set", "when"}
_WRITERS = frozenset({"create", "insert", "merge", "update", "delete", "truncate", "copy", "alter", "with"})
_HOUSEKEEPING = frozenset(
    {"begin", "start", "commit", "rollback", "end", "use", "show", "describe", "desc", "grant", "revoke"}
    | {"comment", "analyze", "vacuum", "explain", "drop", "pragma", "unset", "list", "ls"}
)
_CATALOG = re.compile(r"information_schema|pg_catalog|§pg_|§duckdb_|§sqlite_")
_PROBE = re.compile(
    r"version$|current_(schema|database|role|user|warehouse|account|region|version|session)"
    r"|last_query_id|duckdb_|system\$|information_schema"
)


class TableName(NamedTuple):
    written: str
    token: str

    @classmethod
    def of(cls, written: str) -> "TableName":
        *schemas, table = [part for part, _ in split_name(written.lower().translate(_BARE))] or [""]
        return cls(written, f"{TABLE}{'.'.join(schemas)}{TABLE}{table}")

    @property
    def table(self) -> str:
        return table_of(self.token)


class TableNames(NamedTuple):
    reads: list[TableName]
    writes: list[TableName]
    # Dropped, or renamed to something else.
    removes: list[TableName]


@dataclass
class Outline:
    """One statement. `words` are as written; `tokens` are in lower case, unquoted and with tables marked."""

    text: str
    dialect: str | None
    words: list[str]
    tokens: list[str]
    marked: TableNames

    @property
    def verb(self) -> str:
        return self.tokens[0]

    def offsets(self, last: int | None) -> list[int]:
        """Where in the text each word starts, up to the word at `last` if that is given."""
        starts = (found.start() for found in _lexers(self.dialect)[0].finditer(self.text) if found[1])
        return list(islice(starts, last and last + 1))

    def creates(self, *kinds: str) -> bool:
        return self.verb == "create" and any(kind in self.tokens[1:6] for kind in kinds)

    @property
    def is_housekeeping(self) -> bool:
        """Transactions, settings and look-ups of metadata, which come and go with no change of logic."""
        if self.verb in _HOUSEKEEPING or self.tokens[1:2] in (["session"], ["schema"], ["query_tag"]):
            return True
        if self.verb != "select":
            return False
        if self.tokens[-4:] == ["where", "false", "limit", "0"] or "describe" in self.tokens:
            return True
        if self.marked.reads:
            return all(_CATALOG.search(name.token) for name in self.marked.reads)
        return self.tokens == ["select", "1"] or any(map(_PROBE.match, self.tokens))


def table_of(token: str) -> str:
    return token.rpartition(TABLE)[2]


@cache
def _lexers(dialect: str | None) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Two patterns that pass over comments: one captures each word, the other each statement's semicolon."""
    slashes = r"|//(?<!://)[^\n]*" if dialect == "snowflake" else ""
    comment = rf"(?s)--[^\n]*|/\*(?!\+).*?(?:\*/|\Z){slashes}"
    return re.compile(f"{comment}|{_WORD}"), re.compile(f"{comment}|{_STRING}|{_QUOTED}|(;)")


def outlines(text: str, dialect: str | None) -> list[Outline]:
    lexer, semicolons = _lexers(dialect)
    ends = [found.start() for found in semicolons.finditer(text) if found[1]] if ";" in text else []
    pieces = (text[start + 1 : end] for start, end in pairwise([-1, *ends, len(text)]))
    split = ((piece, list(filter(None, lexer.findall(piece)))) for piece in pieces)
    return [_outline(piece, dialect, words) for piece, words in split if words]


def closing(tokens: list[str], opening: int) -> int:
    """Where the bracket at `opening` closes, or the end."""
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index] == "(") - (tokens[index] == ")")
        if not depth:
            return index
    return len(tokens)


def _outline(text: str, dialect: str | None, words: list[str]) -> Outline:
    plain = [word if word[0] == "'" else word.lower() for word in words]
    tokens = plain.copy()
    if '"' in text or "`" in text or "!=" in text:
        unquoted = [word if word[0] == "'" else word.translate(_BARE) or word for word in plain]
        tokens = ["<>" if word == "!=" else word for word in unquoted]
    ctes = {tokens[at - 1] for at in range(1, len(plain) - 1) if plain[at] == "as" and plain[at + 1] == "("}
    marked = TableNames([], [], [])
    for index, role in _table_places(plain):
        if role is _WRITE or tokens[index] not in ctes:
            name = TableName.of(words[index])
            tokens[index] = name.token
            (marked.reads if role is _READ else marked.writes).append(name)
    if tokens[0] == "drop":
        marked = TableNames(marked.reads, [], marked.writes)
    elif tokens[0] == "alter" and len(marked.writes) == 2:
        marked = _renamed(marked.writes[0], marked.writes[1], is_swap="swap" in tokens)
    return Outline(text, dialect, words, tokens, marked)


def _renamed(old: TableName, new: TableName, is_swap: bool) -> TableNames:
    """`alter table a rename to b` fills b from a; a swap fills each from the other."""
    if is_swap:
        return TableNames([new, old], [old, new], [])
    if new.token.startswith(TABLE * 2) and "." in old.written:
        new = TableName(f"{old.written.rpartition('.')[0]}.{new.written}", new.token)
    return TableNames([old], [new], [old])


_READ, _WRITE = "read", "write"


def _table_places(plain: list[str]) -> Iterator[tuple[int, str]]:
    # For each open bracket: whether it holds a query, unlike `extract(x from y)`, and is in its FROM clause.
    is_query, in_from = [True], [False]
    for index, word in enumerate(plain[:-1]):
        if word == "(":
            is_query.append(False)
            in_from.append(False)
        elif word == ")" and len(is_query) > 1:
            is_query.pop()
            in_from.pop()
        elif word in _FROM_ENDS:
            is_query[-1] |= word == "select"
            in_from[-1] = False
        elif word == "from":
            in_from[-1] = is_query[-1] and plain[index - 1] != "distinct"
        if index and word not in _MAY_PRECEDE_TABLE:
            continue
        role = _role(plain, index, in_from[-1], top=len(is_query) == 1)
        following = plain[index + 1]
        if role and following not in _NOT_TABLES and _NAME.match(following):
            is_function = role is _READ and plain[index + 2 : index + 3] == ["("]
            if not is_function:
                yield index + 1, role


def _role(plain: list[str], index: int, in_from: bool, top: bool) -> str | None:
    """Whether a table that is read, or one that is written, can follow this word."""
    word, verb = plain[index], plain[0]
    if word == "from" and plain[index - 1] == "delete":
        return _WRITE
    if word in ("from", ","):
        return _READ if in_from and plain[index - 1] != "distinct" else None
    if word in ("join", "using", "clone"):
        return _READ
    if not top:
        return None
    if verb == "alter" and plain[index - 1 : index + 1] in (["rename", "to"], ["swap", "with"]):
        return _WRITE
    if word == "exists" and plain[index - 2] == "column":
        return None
    opens = index == 0 and verb in ("truncate", "copy", "merge", "insert")
    if word == "overwrite" or opens:
        return _WRITE if plain[index + 1] not in ("overwrite", "all", "first") else None
    writes = verb in _WRITERS or verb == "drop" or word == "into"
    return _WRITE if writes and word in _BEFORE_TABLE and (word != "exists" or index < 8) else None
