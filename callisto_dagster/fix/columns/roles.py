"""The part that each marker plays in its query. It reads tokens, so it sees into bodies and strings too."""

import re
from dataclasses import dataclass, field

from callisto_dagster.fix.text import CLAUSE_WORDS

# A word that stands for a site, by its number, in a copy of the files.
MARKER = re.compile(r"(?i)qzx(\d+)x")

_TOKEN = re.compile(
    r"--[^\n]*+|/\*.*?(?:\*/|\Z)|('(?:[^'\\]|\\.|'')*+'|\"[^\"\n]*+\"|`[\w. -]++`|\[\w++\]|\w++|\S)",
    re.DOTALL,
)
_BEFORE_ITEM = ("select", "distinct", "all", ",", ")", "struct")
_AFTER_ITEM = (",", "from", ")", ";", "", "into", "union")
_OPERATORS = frozenset("+-*/%|<>=:")
_AFTER_SORT_KEY = (",", ")", ";", "", "asc", "desc", "nulls", "limit", "offset", "fetch")


def marker(number: int, word: str) -> str:
    """It has the word's letter case, on which a DataFrame's reader may act."""
    text = f"qzx{number}x"
    return text.upper() if word.isupper() else text if word.islower() else text.capitalize()


@dataclass
class Role:
    # It is a whole item of a select list, and so gives the result's column its name.
    is_item: bool
    is_qualified: bool
    # The names and aliases of the tables in its query's FROM.
    tables: list[str]
    tables_before: int
    # For a whole key of a query's ORDER BY, the names that its select list gives. It means those first.
    result_names: list[str]


@dataclass
class _Block:
    """The text inside one pair of parentheses."""

    tables: list[str] = field(default_factory=list)
    clause: str = ""
    # The alias or the column that each item of its select list ends in.
    names: list[str] = field(default_factory=list)


def find_roles(sql: str) -> dict[int, Role]:
    """The role of each marker's first use, by its number."""
    tokens = ["", *filter(None, _TOKEN.findall(sql)), ""]
    words = [token.lower() for token in tokens]
    roles: dict[int, Role] = {}
    blocks = [_Block()]
    for at in range(1, len(tokens)):
        word, block = words[at], blocks[-1]
        ends_table = word in CLAUSE_WORDS or word in (",", ")", ";", "")
        if block.clause == "from" and ends_table and words[at - 1] not in (*CLAUSE_WORDS, ")", ","):
            block.tables.append(tokens[at - 1])
        if block.clause == "select" and word in _AFTER_ITEM and words[at - 2] not in _OPERATORS:
            block.names.append(words[at - 1].strip('"`[]'))
        if word == "(":
            # A field of a struct is named as an item is.
            blocks.append(_Block(block.tables, "select" if words[at - 1] == "struct" else ""))
        elif word == ")" and blocks[1:]:
            blocks.pop()
        elif word in ("select", ";"):
            blocks[-1] = _Block([], word)
        elif word in ("from", "join") and words[at - 1] != "distinct":
            block.clause = "from"
        elif word in CLAUSE_WORDS and block.clause != "select":
            block.clause = word
        elif (found := MARKER.search(word)) and word[0] == "'":
            roles = find_roles(tokens[at][1:-1]) | roles
        elif found:
            first = at
            while first > 2 and words[first - 1] == ".":
                first -= 2
            opens = words[first - 1] in (*_BEFORE_ITEM, "(") or words[first - 1].isdigit()
            is_item = block.clause == "select" and opens and words[at + 1] in _AFTER_ITEM
            sorts = (
                block.clause == "order" and words[at - 1] in ("by", ",") and words[at + 1] in _AFTER_SORT_KEY
            )
            role = Role(is_item, first < at, block.tables, len(block.tables), block.names if sorts else [])
            roles.setdefault(int(found[1]), role)
    return roles
