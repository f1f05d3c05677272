"""Writes the SQL that stands for an object of a Snowflake account."""

import re

from callisto_dagster.catalog.build.job_spec import JobSql
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.spelling import split_name

_GAP = r"(?:\s|--[^\n]*+|//[^\n]*+|/\*.*?\*/)"
_IDENTIFIER = r'(?:"(?:[^"]|"")*+"|[\w$]++)'
_CREATED_NAME = re.compile(
    rf"{_GAP}*+create{_GAP}++(?:\w+{_GAP}++){{0,8}}?(?:view|table)\b{_GAP}*+"
    rf"(?:if{_GAP}++not{_GAP}++exists\b{_GAP}*+)?"
    rf"(identifier\s*\([^)]*\)|{_IDENTIFIER}(?:\s*\.\.?\s*{_IDENTIFIER})*)",
    re.IGNORECASE | re.DOTALL,
)


def in_sql(name: str) -> str:
    """A name in our spelling, as Snowflake's SQL can always write it.

    >>> in_sql('shop.raw."Big Orders"')
    '"SHOP"."RAW"."Big Orders"'
    """
    return ".".join(_quoted(text if quoted else text.upper()) for text, quoted in split_name(name))


def column_in_sql(name: str) -> str:
    """The same for a column, whose spelling has quotes only if its stored name is all in lower case."""
    return name if name.startswith('"') else _quoted(name.upper() if name == name.lower() else name)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def under_own_name(definition: str, name: str) -> str:
    """A view keeps its first CREATE text when it is cloned, swapped or renamed, so that may name another.

    >>> under_own_name("create or replace secure view old (a) as select 1", "db.s.new")
    'create or replace secure view "DB"."S"."NEW" (a) as select 1'
    """
    found = _CREATED_NAME.match(definition)
    return (
        f"{definition[: found.start(1)]}{in_sql(name)}{definition[found.end(1) :]}" if found else definition
    )


def own_sql(owner: Dataset, text: str) -> JobSql:
    """Short names in a view, a pipe, a task or a routine resolve in its own schema."""
    parts = [f'"{part}"' if quoted else part for part, quoted in split_name(owner.name)]
    database, schema = ([None, None, *parts])[-3:-1]
    return JobSql(text, "snowflake", owner.namespace, database, schema)
