"""Takes out of SQL the dates that each run fills in, so that its lineage is worked out once for all runs."""

import re

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.build.job_spec import JobSql

# These are written for both polars' and Python's engines, so with no look-around.
_DATE = r"'(?:19|20)[0-9]{2}-?[01][0-9]-?[0-3][0-9](?:[T ][0-9:.+Z-]*)?'"
# A date that is compared, converted or given a name. Elsewhere it may be a key, a path or a name itself.
_VALUE = (
    rf"(?i)((?:[=<>]|\b(?:between|and|date|timestamp)|(?:date|timestamp|cast) ?\()[ \t\n]*){_DATE}"
    rf"|{_DATE}([ \t\n]*(?:as\b|::))"
)
# In these constructs any literal may end up in the name of a table or a column, or in a tag.
_NAMING = r"(?i)pivot|identifier|immediate|\btag\b"
_has_date, _names_by_value = re.compile(_DATE).search, re.compile(_NAMING).search


def without_dates(text: str) -> str:
    """
    >>> without_dates("select '2026-01-05' as day, a['2026-01-05'] from t where d >= date '2026-01-04'")
    "select '' as day, a['2026-01-05'] from t where d >= date ''"
    """
    return re.sub(_VALUE, r"\1''\2", text) if _has_date(text) and not _names_by_value(text) else text


def undated(sql: JobSql | None) -> JobSql | None:
    return sql and replace(sql, text=without_dates(sql.text))


def column_without_dates(text: pl.Expr) -> pl.Expr:
    return (
        pl.when(text.str.contains(_NAMING)).then(text).otherwise(text.str.replace_all(_VALUE, "${1}''${2}"))
    )
