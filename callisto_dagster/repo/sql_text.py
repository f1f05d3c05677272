"""Quick looks at SQL text that choose what is worth parsing. They err towards too much."""

import re

from callisto_dagster.repo.sandbox.messages import HOLE_END, HOLE_START

_COMMENT_OR_STRING = re.compile(r"('(?:[^'\\]|\\.)*+')|--[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_PARAMETER = rf"\{{\{{[^{{}}\n]*+\}}\}}|{HOLE_START}[^{HOLE_END}]*+{HOLE_END}"
_PART = rf'(?:"[^"\n]*+"|`[^`\n]*+`|\[[^\]\n]*+\]|(?:{_PARAMETER}|[\w$#@{{}}-])++)'
_WRITTEN = re.compile(
    r"\b(?=(?:table|view|into|update|insert|overwrite|merge|truncate|delete(?:\s++from)?|rename\s++to|swap\s++with)"
    rf"\s++(?:if\s++(?:not\s++)?exists\s++)?(?:only\s++)?(?:identifier\s*+\(\s*+')?({_PART}(?:\.++{_PART})*+))",
    re.IGNORECASE,
)
_READ = re.compile(rf"(?:\b(?:from|join|using)\s++|\.)({_PART}(?:\.++{_PART})*+)", re.IGNORECASE)


def without_comments(sql: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda match: match.group(1) or " ", sql)


def written_names(sql: str) -> set[str]:
    """The names that follow a keyword which creates, fills or alters a relation."""
    return set(_WRITTEN.findall(without_comments(sql)))


def dotted_names(sql: str) -> str:
    """The names that a dbt model writes out after FROM or JOIN, or with dots, in place of a `ref`."""
    return " ".join(_READ.findall(sql))
