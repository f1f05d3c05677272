"""SQL as plain tokens, with what each statement reads and writes.

Versions need no parse tree: tokens cost far less, and SQL that no parser accepts still gets a version.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from callisto_dagster.model.spelling import split_name

# Starts the token of a table, and parts its schemas from its own name: "§db.schema§orders".
TABLE = "§"

_PART = r'(?:"(?:[^"]|"")*"|`[^`]*`|(?:[^\W\d]|[\ue000#])[\w$\ue000\ue001]*)'
_TOKEN = (
    r"|/\*(?!\+).*?(?:\*/|\Z)|('(?:[^'\\]|\\.|'')*'|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
    rf"|{_PART}(?:\.+{_PART})*|<>|!=|\S)"
)
_TOKENS = re.compile(r"--[^\n]*" + _TOKEN, re.DOTALL)
_SNOWFLAKE_TOKENS = re.compile(r"(?:--|(?<!:)//)[^\n]*" + _TOKEN, re.DOTALL)
_NAME = re.compile(_PART)
_BARE = str.maketrans("", "", '"`')

_BEFORE_TABLE = frozenset({"from", "join", "using", "clone", "into", "table", "view", "update", "exists"})
_NOT_TABLES = frozenset(
    {
        "select",
        "with",
        "lateral",
        "table",
        "values",
        "unnest",
        "if",
        "set",
        "only",
        "into",
        "identifier",
        "as",
    }
)
CLAUSE_ENDS = frozenset(
    {"group", "order", "having", "qualify", "limit", "union", "except", "intersect", "minus", "window"}
)
_FROM_ENDS = CLAUSE_ENDS | {"where", "select", "set", "when"}
_WRITERS = frozenset({"create", "insert", "merge", "update", "delete", "truncate", "copy", "alter", "with"})
_CHORES = frozenset(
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

    @property
    def table(self) -> str:
        return table_of(self.token)


@dataclass
class Outline:
    """One statement, in lower case and less comments and quotes."""

    tokens: list[str]
    reads: list[TableName] = field(default_factory=list)
    writes: list[TableName] = field(default_factory=list)
    # Tables that it drops or renames away.
    removes: list[TableName] = field(default_factory=list)

    @property
    def verb(self) -> str:
        return self.tokens[0]

    def creates(self, *kinds: str) -> bool:
        return self.verb == "create" and any(kind in self.tokens[1:6] for kind in kinds)

    @property
    def is_chore(self) -> bool:
        """Transactions, settings and look-ups of metadata, which come and go with no change of logic."""
        if self.verb in _CHORES or self.tokens[1:2] in (["session"], ["schema"], ["query_tag"]):
            return True
        if self.verb != "select":
            return False
        if self.tokens[-4:] == ["where", "false", "limit", "0"] or "describe" in self.tokens:
            return True
        if self.reads:
            return all(_CATALOG.search(name.token) for name in self.reads)
        return self.tokens == ["select", "1"] or any(map(_PROBE.match, self.tokens))


def table_of(token: str) -> str:
    return token.rpartition(TABLE)[2]


def outlines(text: str, dialect: str | None) -> list[Outline]:
    words = filter(None, (_SNOWFLAKE_TOKENS if dialect == "snowflake" else _TOKENS).findall(text))
    statements: list[list[str]] = [[]]
    for word in words:
        if word == ";":
            statements.append([])
        else:
            statements[-1].append(word)
    return [_outline(words) for words in statements if words]


def closing(tokens: list[str], opening: int) -> int:
    """Where the bracket at `opening` closes, or the end."""
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index] == "(") - (tokens[index] == ")")
        if not depth:
            return index
    return len(tokens)


def _outline(words: list[str]) -> Outline:
    plain = [word if word[0] == "'" else word.lower() for word in words]
    tokens = [w.translate(_BARE) or w if w[0] != "'" else w for w in plain]
    outline = Outline(["<>" if token == "!=" else token for token in tokens])
    ctes = {tokens[at - 1] for at in range(1, len(plain) - 1) if plain[at] == "as" and plain[at + 1] == "("}
    for index, role in _table_places(plain):
        if role is _READ and tokens[index] in ctes:
            continue
        *schemas, table = [part for part, _ in split_name(tokens[index])] or [""]
        name = TableName(words[index], f"{TABLE}{'.'.join(schemas)}{TABLE}{table}")
        outline.tokens[index] = name.token
        (outline.reads if role is _READ else outline.writes).append(name)
    if outline.verb == "drop":
        outline.removes, outline.writes = outline.writes, []
    elif outline.verb == "alter" and len(outline.writes) == 2:
        _move(outline)
    return outline


def _move(outline: Outline) -> None:
    """`alter table a rename to b` fills b from a; a swap fills each from the other."""
    old, new = outline.writes
    if "swap" in outline.tokens:
        outline.reads = [new, old]
        return
    if new.token.startswith(TABLE * 2) and "." in old.written:
        new = TableName(f"{old.written.rpartition('.')[0]}.{new.written}", new.token)
    outline.reads, outline.writes, outline.removes = [old], [new], [old]


_READ, _WRITE = "read", "write"


def _table_places(plain: list[str]) -> Iterator[tuple[int, str]]:
    # For each open bracket: whether a query is inside, unlike `extract(x from y)`, and is at its FROM.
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
