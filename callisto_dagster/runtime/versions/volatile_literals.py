"""Finds the parts of SQL and of names that differ from run to run: dates, times and generated ids."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

import polars as pl

from callisto_dagster.model.staging import EACH_RUN, staging_name

# A "hole" replaces each such part. It is a private-use character, so no real text holds it.
HOLE = "\ue000"

_YEAR, _MONTH, _DAY = r"(?:19|20)[0-9]{2}", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12][0-9]|3[01])"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
_CLOCK = r"[T _][0-9]{2}[:_][0-9]{2}(?:[:_][0-9]{2}(?:\.[0-9]+)?)?(?:Z| ?[+-][0-9]{2}:?[0-9]{2})?"
# Written for both polars' and Python's engines, so with no look-around.
_VOLATILE = "|".join(
    [
        r"[0-9a-fA-F]{8}(?:[-_][0-9a-fA-F]{4}){3}[-_][0-9a-fA-F]{12}",
        r"[0-9a-fA-F]{32,64}",
        r"__(?:dbt_tmp|DBT_TMP)_?[0-9]+",
        rf"{_YEAR}[-/_]{_MONTH}[-/_]{_DAY}(?:{_CLOCK})?",
        rf"{_YEAR}-{_MONTH}",
        rf"[0-3][0-9][/.-][0-3][0-9][/.-]{_YEAR}",
        rf"[0-3]?[0-9][ -]{_MONTH_NAME}[ -]{_YEAR}",
        rf"{_MONTH_NAME} [0-3]?[0-9],? {_YEAR}",
        rf"{_YEAR}{_MONTH}{_DAY}(?:[T_]?[0-9]{{2,}})?",
        r"1[4-9][0-9]{8,17}",
    ]
)
_IN_NAME = re.compile(rf"[-_./$]?(?:\w+=)?(?:{_VOLATILE})")
_CALENDAR = re.compile(rf"({_YEAR})[-/_]?({_MONTH})(?:[-/_]?({_DAY})(?:[T _]?([01]\d|2[0-3]))?|$)")


def split_volatile(texts: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each text as a template with holes, and the values taken out. Runs of one job share the template."""
    text = pl.Series(texts, dtype=pl.String).str.replace_all(HOLE, "", literal=True)
    return list(
        zip(text.str.replace_all(_VOLATILE, HOLE), text.str.extract_all(_VOLATILE).to_list(), strict=True)
    )


@lru_cache(maxsize=65_536)
def stable_name(name: str) -> str:
    """
    >>> stable_name("app.save.outputs_1729097570970"), stable_name("/lake/orders/dt=2026-01-02")
    ('app.save.outputs', '/lake/orders')
    """
    return _IN_NAME.sub("", name) or name


def staged_name(name: str) -> str | None:
    """For a loader's staging table, its name with a hole for the part that differs between syncs."""
    found = staging_name(name.replace(HOLE, EACH_RUN))
    return found.replace(EACH_RUN, HOLE) if found else None


@lru_cache(maxsize=4096)
def time_of(value: str) -> datetime | None:
    """The time that a hole's value stands for, if it is a time at all."""
    try:
        if value.isdigit() and len(value) >= 10 and value[:2] < "19":
            return datetime.fromtimestamp(int(value[:10]), UTC)
        if found := _CALENDAR.match(value):
            return datetime(int(found[1]), int(found[2]), int(found[3] or 1), int(found[4] or 0), tzinfo=UTC)
    except ValueError:  # Such as the 30th of February.
        pass
    return None
