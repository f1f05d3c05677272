"""Reads from a script's text how it qualifies a name, which takes a hundredth of the time to parse it."""

import re
from functools import lru_cache

from callisto_dagster.model.objects import plain_name
from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START

_NO_QUOTES = str.maketrans(dict.fromkeys('`"[]'))
_DOTTED = re.compile(r"[\w$.-]+")
# Matched backwards from the start of a name's last part.
_QUALIFIERS = re.compile(r"(?:\s*+\.\s*+[\w$-]*+)*+")
# With these, a name in the text may get more qualifiers, or be put together.
_SETS_DEFAULTS = re.compile(
    r"use\s++(?:\w++\s++)?[^\s;]++\s*+;|search_path|@@|identifier\s*+\(|execute\s++immediate"
)
_ROOM_FOR_QUALIFIERS = 300
_LINE_COMMENT = re.compile(r"--[^\n]*+\n")
_GAP = "\0"
# What rendering replaces. A quoted text may be the value of a variable.
_TAG = re.compile(
    rf"\{{[{{%#].*?(?:-[}}%#]\}}\s*+|[}}%#]\}}|\Z)|{HOLE_START}[^{HOLE_END}]*+{HOLE_END}|'", re.DOTALL
)
# Matched backwards from the start of a name's last part: qualifiers that no gap can add to.
_WRITTEN_OUT = re.compile(rf"[\w$-]*+(?:\s*+\.\s*+[\w$-]++)*+(?!\s*+\.|{_GAP})")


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
        qualifiers = _QUALIFIERS.match(_before(text, mention.start()))
        found.add("".join(qualifiers[0][::-1].split() if qualifiers else ()) + word)
    return {one for one in found if one.endswith(f".{name}")}


def _before(text: str, start: int) -> str:
    """What stands before this place, backwards. A comment's full stop qualifies nothing."""
    return _LINE_COMMENT.sub("\n", text[max(start - _ROOM_FOR_QUALIFIERS, 0) : start])[::-1]


def without_template(text: str, name: str) -> str | None:
    """Text with all the spellings of the name that a template can render. None if only rendering can tell.

    >>> [without_template(sql, "udf.f") is None for sql in ("{{ x }}, db.udf.f(1)", "{{ db }}.udf.f(1)")]
    [False, True]
    """
    if "{" not in text and HOLE_START not in text:
        return text
    word, (whole, plain) = unquoted(name).rpartition(".")[2], _with_gaps(text)
    if not word or whole.count(word) != plain.count(word):
        return None
    starts = (found.start() for found in re.finditer(rf"{re.escape(word)}(?!\w)", plain))
    return plain if all(_WRITTEN_OUT.match(_before(plain, start)) for start in starts) else None


@lru_cache(maxsize=2048)
def _with_gaps(template: str) -> tuple[str, str]:
    text = _folded(template)
    return text, _TAG.sub(_GAP, text)


def _folded(sql: str) -> str:
    text = sql.lower()
    for quote in '`"[]':
        text = text.replace(quote, "")
    return text


@lru_cache(maxsize=2048)
def _searchable(sql: str) -> str | None:
    text = _folded(sql)
    has_cue = any(cue in text for cue in ("use", "search_path", "@@", "identifier", "immediate"))
    return None if has_cue and _SETS_DEFAULTS.search(text) else text
