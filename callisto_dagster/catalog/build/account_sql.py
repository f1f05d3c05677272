"""Writes the SQL that stands for an object of a Snowflake account."""

import re

from callisto_dagster.catalog.build.job_spec import JobSql
from callisto_dagster.model.account_scripts import in_sql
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
