"""One spelling per SQL name, so that names from SQL, events and metadata compare as plain strings.

A name that the platform folds is written in lower case: Snowflake's `ORDERS`, `orders` and `"ORDERS"`
are all `orders`. A name that only quotes can reach stays distinct: `"Orders"` and `"orders"`.
"""

import re
from collections.abc import Iterable

_FOLDS_UP = frozenset({"snowflake", "oracle", "exasol", "ansi"})
_FOLDS_DOWN = frozenset({"postgres", "materialize", "risingwave"})
_KEEPS_TABLE_CASE = frozenset({"bigquery", "clickhouse"})

_PART = re.compile(r'"((?:[^"]|"")*)"|`([^`]*)`|\[([^\]]*)\]|([^.]+)')


def _needs_quotes(text: str, dialect: str) -> bool:
    if dialect in _FOLDS_UP:
        return text != text.upper()
    return dialect in _FOLDS_DOWN and text != text.lower()


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def column_name(text: str, quoted: bool, dialect: str) -> str:
    """A column's spelling. Quotes stay only where the bare text would read as the folded name.

    >>> [column_name(text, True, "snowflake") for text in ("AMOUNT", "Net Value", "amount")]
    ['amount', 'Net Value', '"amount"']
    """
    if not (quoted and _needs_quotes(text, dialect)):
        return text.lower()
    return _in_quotes(text) if text == text.lower() else text


def table_part(text: str, quoted: bool, dialect: str) -> str:
    """The spelling of one part of a dotted name. Names read from a platform's metadata count as quoted."""
    if quoted and _needs_quotes(text, dialect):
        return _in_quotes(text)
    folded = text if dialect in _KEEPS_TABLE_CASE else text.lower()
    return _in_quotes(folded) if "." in folded else folded


def table_name(parts: Iterable[tuple[str, bool]], dialect: str) -> str:
    return ".".join(table_part(text, quoted, dialect) for text, quoted in parts)


def split_name(dotted: str) -> list[tuple[str, bool]]:
    """The parts of a dotted name, each with whether it was quoted. Dots inside quotes do not split.

    >>> split_name('db."a.b".t')
    [('db', False), ('a.b', True), ('t', False)]
    """
    parts = []
    for match in _PART.finditer(dotted):
        text = match.group(match.lastindex or 0)
        parts.append((text.replace('""', '"'), match.lastindex != 4))
    return parts


def name_parts(dotted: str) -> list[str]:
    """The parts of a name in our spelling, with their quotes."""
    if '"' not in dotted:
        return dotted.split(".")
    return [_in_quotes(text) if quoted else text for text, quoted in split_name(dotted)]


def name_tail(dotted: str, count: int) -> str:
    return ".".join(name_parts(dotted)[-count:])


def last_part(dotted: str) -> str:
    """The table's own name, without quotes and in lower case."""
    if '"' not in dotted and "`" not in dotted:
        return dotted.rpartition(".")[2].lower()
    return split_name(dotted)[-1][0].lower()


def ends_with(dotted: str, ending: str) -> bool:
    return dotted == ending or dotted.endswith("." + ending)


def respell(dotted: str, dialect: str) -> str:
    """Our spelling of a dotted table name as a person or a producer wrote it."""
    return table_name(split_name(dotted), dialect)
