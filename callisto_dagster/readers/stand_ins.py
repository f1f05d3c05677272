"""SQL that stands for what only a BI tool can compute. It reads the same columns, and changes with it."""

from callisto_dagster.model.code import STAND_IN
from callisto_dagster.model.fingerprint import digest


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
