"""Numbers and times as Snowflake's clients and spreadsheets write them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from callisto_dagster.model.errors import InputError
from callisto_dagster.sources.warehouses.snowflake.usage_view import Kind, UsageView

TIME = pl.Datetime("us", "UTC")
TYPES: dict[Kind, pl.DataType] = {
    "text": pl.String(), "id": pl.String(), "count": pl.Int64(), "ratio": pl.Float64(), "time": TIME,
}  # fmt: skip

ROUNDED = r"^\d[.,]\d{1,8}[eE]\+?\d+$"
# A time of day with nothing after it.
NO_ZONE = r"(?i)^[^:]*\d:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?$"

_NUMERIC_DATE = r"^(\d{1,2})([/.-])\s?(\d{1,2})[/.-]\s?\d{2,4}\b"
_HAS_DATE = re.compile(
    r"\d[/.-]\s?\d\d?[/.-]\s?\d|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|^20\d{6}\b"
)
_GROUPING = re.compile(r"[\s'’_]")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


def empty_frame(view: UsageView) -> pl.DataFrame:
    return pl.DataFrame(schema={name: TYPES[kind] for name, kind in view.columns.items()})


def counts(cells: pl.Series) -> pl.Series:
    """Whole numbers. `1.234` is read as 1,234, unless the column shows three decimals throughout."""
    three_decimals = cells.str.contains(r"^(0|\d{4,})[.,]000$").any()

    def read(text: str) -> int | None:
        text = _GROUPING.sub("", text)
        grouped = _GROUPED.fullmatch(text) and not three_decimals
        number = _decimal(re.sub("[.,]", "", text) if grouped else text)
        whole = number is not None and number < 2**63 and number == int(number)
        return int(number) if number is not None and whole else None

    return _with_rest(cells, cells.cast(pl.Int64, strict=False), read)


def ids(cells: pl.Series) -> pl.Series:
    return _with_rest(cells, cells.str.extract(r"^(\d+)$"), _id)


def _id(text: str) -> str | None:
    digits = re.sub(r"[.,]", "", re.sub(r"[.,]0{1,2}$", "", _GROUPING.sub("", text)))
    return digits if digits.isdecimal() else None


def ratios(cells: pl.Series) -> pl.Series:
    """Fractions and credits. Both are far below 1,000, so a comma is the decimal mark."""

    def read(text: str) -> float | None:
        number = _decimal(_GROUPING.sub("", text).removesuffix("%"))
        return None if number is None else float(number / 100 if text.endswith("%") else number)

    plain = cells.cast(pl.Float64, strict=False)
    return _with_rest(cells, plain.set(~plain.is_finite().fill_null(True), None), read)


def _decimal(text: str) -> Decimal | None:
    mark = max(".,", key=text.rfind)
    whole, _, fraction = text.rpartition(mark) if mark in text else (text, "", "")
    plain = f"{re.sub('[.,]', '', whole) if _GROUPED.fullmatch(whole) else whole}.{fraction}".rstrip(".")
    return Decimal(plain) if re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", plain) else None


def day_comes_first(cells: pl.Series) -> bool:
    """How to read 01/02/2026, judged by all of a file's dates. Raises InputError where none of them tells."""
    parts = cells.str.extract_groups(_NUMERIC_DATE).struct.rename_fields(["first", "mark", "second"])
    dates = (
        parts.struct.unnest().with_columns(pl.col("first", "second").cast(pl.Int64), text=cells).drop_nulls()
    )
    day_first = (dates["first"] > 12).any() or (dates["mark"] == ".").any()
    unclear = dates.filter(pl.col("first") != pl.col("second"))
    if unclear.is_empty() or day_first != (dates["second"] > 12).any():
        return day_first
    raise InputError(
        f"the date in `{unclear['text'][0]}` is ambiguous: the day or the month may come first",
        next_step="Format the dates as 2026-01-31 09:30:00, or load the file as Snowflake exported it.",
    )


def times(cells: pl.Series, day_first: bool) -> pl.Series:
    """A time with no zone is taken as UTC."""
    tidy = cells.str.replace(r"^(\d{4}-\d\d-\d\d)T", "${1} ").str.replace(r"\s*(Z|UTC)$", "+0000")
    tidy = tidy.str.replace(r"\s+([+-][\d:]+)$", "${1}").str.extract(r"^(\d{4}-.*)")
    zoned = tidy.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", strict=False)
    bare = tidy.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", time_zone="UTC", strict=False)
    return _with_rest(cells, zoned.cast(TIME).fill_null(bare), lambda text: _time(text, day_first))


def _time(text: str, day_first: bool) -> datetime | None:
    from dateutil import parser

    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(milliseconds=round(float(text.replace(",", ".")) * 86_400_000))
    if re.fullmatch(r"1\d{9}(\d{3}){0,3}|1\d{9}\.\d+", text):
        return datetime.fromtimestamp(float(f"{text[:10]}.{text[10:].lstrip('.')}"), UTC)
    if len(text) > 60 or not _HAS_DATE.search(text):
        return None
    try:
        numeric = bool(re.match(_NUMERIC_DATE, text))
        found = parser.parse(text, dayfirst=day_first and numeric, tzinfos=_offset)
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _offset(zone: str | None, seconds: int | None) -> int | None:
    if zone and seconds is None:
        raise ValueError(f"{zone} may be one of several zones")
    return seconds


def _with_rest(cells: pl.Series, plain: pl.Series, read: Callable[[str], Any]) -> pl.Series:
    """Most cells are in Snowflake's own form and convert in bulk; `read` gets each distinct other one."""
    rest = cells.filter(plain.is_null()).drop_nulls().unique()
    if rest.is_empty():
        return plain
    values = pl.Series([read(text) for text in rest], dtype=plain.dtype)
    return plain.fill_null(cells.replace_strict(rest, values, default=None, return_dtype=plain.dtype))
