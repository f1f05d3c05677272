"""Rewords the SQL that readers write in place of Python, macros and the like, which no user has seen."""

import re
from collections.abc import Callable

_IN_PLACE_OF: list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    (re.compile(r"\bUDF\(\?(?:, )?"), "<Python function>("),
    (re.compile(r"\bPYTHON\((?:\?|\*|\?, \*)\)"), "<Python value>"),
    (re.compile(r"\bPYTHON\((?:\?, )?"), "<Python>("),
    (re.compile(r"\bCALLISTO_\w+\((?:\?(?:, )?)?"), "<the tool's function>("),
    (re.compile(r"\b((?:UN)?PIVOT)ED\("), lambda found: f"<{found[1].lower()}>("),
    (re.compile(r"\b__UNLISTED(?=\()"), ""),
    (re.compile(r"(?i)\bmacro__(\w+)"), lambda found: f"<macro {found[1].lower().replace('__', '.')}>"),
    # A function that a dbt project defines has the hash of its code in its name.
    (re.compile(r"\b(\w+)__[0-9A-F]{6}(?=\()"), lambda found: f"<function {found[1].lower()}>"),
    (re.compile(r"[:$@]execution_ts\b|%\(execution_ts\)s"), "<time of the run>"),
    (re.compile(r"[:$@]end_ts\b|%\(end_ts\)s"), "<end of the interval>"),
    # The parser turns these round.
    (re.compile(r'\bNOT ([a-z_"][\w."]*) IS NULL\b'), r"\1 IS NOT NULL"),
    (re.compile(r"\bNOT ([a-z_][\w.]*) (IN|BETWEEN|I?LIKE) "), r"\1 NOT \2 "),
]
_CODE = re.compile(r"<(?:Python|function |macro |the tool's |value>)")


def readable(sql: str) -> str:
    """
    >>> readable("MACRO__UTILS__ROUND(UDF(?, km), LEVY__5D1C23(fare))")
    '<macro utils.round>(<Python function>(km), <function levy>(fare))'
    """
    for pattern, replacement in _IN_PLACE_OF:
        sql = pattern.sub(replacement, sql)
    return sql


def stands_for_code(text: str) -> bool:
    """Whether text from `readable` can stay the same while the code behind it changes."""
    return bool(_CODE.search(text))
