"""Formats the names of tables and columns for the report's sentences."""

import re
from collections.abc import Sequence

from callisto_dagster.model import code_spans
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import column_words
from callisto_dagster.readers.sandbox.messages import UNKNOWN_DATABASE

_LONGEST_SQL = 120
_BACKTICKED = re.compile(r"(?<![\w`])`([^`]+)`(?![\w`])")


def table(found: Dataset | Node) -> str:
    """
    >>> table(Dataset("snowflake://acme", "analytics.mart.orders")), table(Dataset("s3://lake", "a/b.c.d"))
    ('`mart.orders`', '`a/b.c.d`')
    """
    return code_spans.code(_last(found.name, 2))


def column(node: Node, parts: int = 2) -> str:
    """The column, qualified by the last `parts` parts of its dataset's name."""
    if not node.column:
        return table(node)
    return code_spans.code(f"{_last(node.name, parts)}.{column_words(node.column)}")


def listed(names: Sequence[str], limit: int = 5) -> str:
    """
    >>> listed(["`a`"]), listed(["`a`", "`b`", "`c`"]), listed(["`a`", "`b`", "`c`"], limit=2)
    ('`a`', '`a`, `b` and `c`', '`a`, `b` and 1 more')
    """
    shown = [*names[:limit], f"{len(names) - limit:,} more"] if len(names) > limit else names
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def code(text: str) -> str:
    """A name or a piece of SQL, cut to a length that a table's cell can hold."""
    text = _BACKTICKED.sub(r'"\1"', column_words(text).replace(f"{UNKNOWN_DATABASE}.", ""))
    return code_spans.code(text if len(text) <= _LONGEST_SQL else text[: _LONGEST_SQL - 1] + "…")


def _last(name: str, parts: int) -> str:
    return name if "/" in name or '"' in name else ".".join(name.split(".")[-parts:])
