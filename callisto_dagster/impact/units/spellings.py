"""Reads from a script's text how it qualifies a name, which takes a hundredth of the time to parse it."""

import re
from functools import lru_cache

from callisto_dagster.model.objects import plain_name

_NO_QUOTES = str.maketrans(dict.fromkeys('`"[]'))
_DOTTED = re.compile(r"[\w$.-]+")
# Matched backwards from the start of a name's last part.
_QUALIFIERS = re.compile(r"(?:\s*+\.\s*+[\w$-]*+)*+")
# With these, a name in the text may get more qualifiers, or be put together.
_SETS_DEFAULTS = re.compile(
    r"use\s++(?:\w++\s++)?[^\s;]++\s*+;|search_path|@@|identifier\s*+\(|execute\s++immediate"
)


def unquoted(name: str) -> str:
    return plain_name(name).translate(_NO_QUOTES).lower()


def fuller_spellings(sql: str, name: str) -> set[str] | None:
    """The longer names in the SQL that end with this one, as `unquoted` gives them. None if it cannot tell.

    >>> fuller_spellings("select 1 from `my-db`.raw.Orders, raw.orders, db.other.orders", "raw.orders")
    {'my-db.raw.orders'}
    """
    text, name = _searchable(sql), unquoted(name)
    if text is None or not _DOTTED.fullmatch(name):
        return None
    word, found = name.rpartition(".")[2], set()
    for mention in re.finditer(rf"{re.escape(word)}(?!\w)", text):
        qualifiers = _QUALIFIERS.match(text[max(mention.start() - 300, 0) : mention.start()][::-1])
        found.add("".join(qualifiers[0][::-1].split() if qualifiers else ()) + word)
    return {one for one in found if one.endswith(f".{name}")}


@lru_cache(maxsize=2048)
def _searchable(sql: str) -> str | None:
    text = sql.lower()
    for quote in '`"[]':
        text = text.replace(quote, "")
    has_cue = any(cue in text for cue in ("use", "search_path", "@@", "identifier", "immediate"))
    return None if has_cue and _SETS_DEFAULTS.search(text) else text
