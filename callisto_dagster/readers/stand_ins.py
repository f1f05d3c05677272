"""SQL that stands for what only a BI tool can compute. It reads the same columns, and changes with it."""

from collections.abc import Container
from itertools import count

from callisto_dagster.model.code import STAND_IN
from callisto_dagster.model.fingerprint import digest

MAX_SQL_CHARACTERS = 500_000
TOO_LARGE = f"written out, it nests too deeply or passes {MAX_SQL_CHARACTERS:,} characters"


class TooLargeError(Exception):
    """A field's SQL has passed the limit, as when each of many fields uses the one before it twice."""


def unique_name(name: str, taken: Container[str]) -> str:
    """
    >>> unique_name("Sales", {"Sales", "Sales (2)"})
    'Sales (3)'
    """
    numbered = (f"{name} ({number})" for number in count(2))
    return next(one for one in numbered if one not in taken) if name in taken else name


def stand_in(what: str, *arguments: str) -> str:
    """A call that differs whenever `what` or an argument does. No text of the user's enters the SQL.

    >>> stand_in("month", "sold").startswith("callisto_value('")
    True
    """
    return f"{STAND_IN}value({', '.join((repr(digest(what)), *arguments))})"


def side_by_side(queries: list[str]) -> str:
    """One SELECT whose result differs whenever that of any of these does."""
    if len(queries) == 1:
        return queries[0]
    return "select * from " + " cross join ".join(f"({sql}) q{place}" for place, sql in enumerate(queries))
