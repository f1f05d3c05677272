"""Tells by patterns whether a Python file may hold SQL, and whether a string is a statement."""

import re
from functools import lru_cache

from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START
from callisto_dagster.readers.sql_text import without_comments

_NAME = rf"(?:{HOLE_START}[^{HOLE_END}]*+{HOLE_END}|\{{\{{[^}}]*+\}}\}}|[\w.$\"`\[\]{{}}%-])++"
# Stricter than a first keyword, since messages begin with "Select" and "Update" too.
_SQL = re.compile(
    rf"""[\s(]*+(?:\{{%.{{0,200}}?%\}}\s*+|(?:use|begin|set)\b[^;]{{0,200}}+;\s*+)*+(?:
      (?:(?:select|SELECT)\b.*?\b(?:from|FROM)|Select\b.*?\b(?:From|FROM))\s++\S
    | (?i:with\s++(?:recursive\s++)?\w++\s*+(?:\([^)]*+\)\s*+)?as\s*+\(
    | insert\s++(?:overwrite\s++)?(?:into|table)\s++{_NAME}\s*+(?:\(|select\b|with\b|values\b|partition\b)
    | create\s++(?:\w++\s++){{0,4}}?(?:table|view)\s++(?:if\s++not\s++exists\s++)?{_NAME}
      \s*+(?:\(|(?:as|like|clone|using|copy|cluster|partition\w*|options)\b)
    | merge\s++into\s++{_NAME}.*?\busing\b | update\s++{_NAME}(?:\s++\w++){{0,2}}?\s++set\b
    | delete\s++from\s++{_NAME}\s*+(?:;|\Z|(?:\w++\s++){{0,2}}?(?:where|using)\b) | copy\s++into\s
    | alter\s++(?:table|view)\s++(?:if\s++exists\s++)?{_NAME}\s++(?:add|drop|rename|alter|modify|swap)\b
    | call\s++{_NAME}\([^;]*\)\s*+(?:;|\Z)
    | (?:drop|truncate)\s++(?:table|view)\s++(?:if\s++exists\s++)?{_NAME}\s*+(?:;|\Z|cascade)))""",
    re.DOTALL | re.VERBOSE,
)
_MAY_HOLD_SQL = re.compile(
    r"""\b(?:select|SELECT)[\s\\"']|\b(?:Select|with|WITH|With)\s[^:]{1,200}?\b(?:From|FROM|as\s*\(|AS\s*\()"""
    r"|(?i:\b(?:insert\s+(?:into|overwrite|table)|(?:merge|copy)\s+into|delete\s+from|update\s[^\n]*\s+set"
    r"|(?<=[\"'\s])call\s+[\w.{}]+(?=\()"
    r"|(?:create|alter|drop|truncate)\s+(?:\w+\s+){0,4}?(?:table|view))\b)"
)
_FIRST_WORD = re.compile(r"select|with|insert|merge|copy|delete|update|call|create|alter|drop|truncate")
_SQL_FILE = re.compile(r"\.sql\b")


def is_statement(string: str) -> bool:
    return _SQL.match(without_comments(string)) is not None


def may_hold_sql(text: str) -> bool:
    """Whether it may hold a statement, or name a SQL file."""
    return _SQL_FILE.search(text) is not None or may_hold_statement(text)


@lru_cache(maxsize=1024)
def may_hold_statement(text: str) -> bool:
    # Trying the whole pattern at every place is five times as slow.
    starts = (found.start() for found in _FIRST_WORD.finditer(text.replace("İ", "I").lower()))
    return any(_MAY_HOLD_SQL.match(text, start) for start in starts)
