"""`series.str`, `series.dt` and `series.cat`, and rolling windows."""

from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.pandas import elementwise
from callisto_dagster.readers.dataframe.pandas.series import Series
from callisto_dagster.readers.dataframe.python.values import (
    Builtin,
    CannotFollowError,
    PythonValue,
    Unknown,
    attribute,
    describe,
)

_TEXT_SIGNATURES = functions.signatures(
    """
    contains(pat case=True flags=0 na=None regex=True) replace(pat repl n=-1 case=None flags=0 regex=False)
    split(pat=None n=-1 expand=False) rsplit(pat=None n=-1 expand=False) slice(start=None stop=None
    step=None) startswith(pat na=None) endswith(pat na=None) zfill(width) get(i) extract(pat flags=0
    expand=True) match(pat)
    """
)
_IN_SQL = {
    "str.upper": "upper", "str.lower": "lower", "str.strip": "trim", "str.len": "length",
    **{f"dt.{part}": part for part in ("year", "quarter", "month", "day", "hour", "minute", "second")},
}  # fmt: skip
_SYNONYMS = {"dt.weekday": "dt.dayofweek", "dt.day_of_week": "dt.dayofweek", "dt.day_of_year": "dt.dayofyear"}
_METHODS = functions.words(
    """
    strftime floor ceil round normalize to_period to_timestamp tz_convert tz_localize day_name month_name
    total_seconds isocalendar as_unit to_pydatetime add_categories remove_categories rename_categories
    reorder_categories set_categories remove_unused_categories as_ordered as_unordered
    """
)


class Parts(Series):
    """A frame that one column is split into, as by `str.split(expand=True)`."""

    def get_item(self, key: Any) -> Series:
        if not isinstance(key, int | str):
            raise CannotFollowError
        return elementwise.called("operator.getitem", "", self, key)

    def get_attribute(self, name: str) -> Any:
        if name in ("year", "week", "day"):
            return self.get_item(name)
        return Series.get_attribute(self.with_sql(self.sql), name)


class Accessor(PythonValue):
    def __init__(self, series: Series, kind: str) -> None:
        super().__init__(series.py)
        self.series, self.kind = series, kind

    def other_attribute(self, name: str) -> Any:
        dotted = _SYNONYMS.get(f"{self.kind}.{name}", f"{self.kind}.{name}")
        if dotted in ("str.extractall", "str.get_dummies", "cat.categories", "cat.codes"):
            return super().other_attribute(name)  # These depend on the other rows.
        if self.kind != "str" and name not in _METHODS:
            return self._call(dotted)
        return Builtin(self.py, f"{_brief(self)}.{name}", lambda *args, **kw: self._call(dotted, *args, **kw))

    def _call(self, dotted: str, /, *args: Any, **keywords: Any) -> Series:
        series, name = self.series, dotted.partition(".")[2]
        if dotted in _IN_SQL and not (args or keywords):
            return series.with_sql(f"{_IN_SQL[dotted]}({series.state.untyped(series.sql)})")
        if dotted == "dt.date":
            return series.with_sql(f"CAST({series.sql} AS DATE)")
        if dotted == "str.cat" and not (args or "others" in keywords):
            raise CannotFollowError
        signature = _TEXT_SIGNATURES.get(name, "") if self.kind == "str" else ""
        result = elementwise.called(dotted, signature, series, *args, **keywords)
        is_split = keywords.get("expand", name in ("extract", "partition", "rpartition", "isocalendar"))
        return Parts(series.state, result.sql) if is_split else result

    def get_item(self, key: Any) -> Series:
        if isinstance(key, slice):
            return self._call("str.slice", key.start or None, key.stop, key.step)
        return self._call("str.get", key)


def _brief(accessor: Accessor) -> str:
    """Names the frame and the expression, and adds no step for them."""
    return f"{accessor.series.state.frame} {describe(accessor.series.sql)}.{accessor.kind}"


class Rolling(PythonValue):
    """What `rolling`, `expanding` and `ewm` return, over a Series or its groups."""

    def __init__(self, series: Series, partition: list[str], kind: str, how: list[str]) -> None:
        super().__init__(series.py)
        self.series, self.partition, self.kind, self.how = series, partition, kind, how

    def other_attribute(self, name: str) -> Any:
        def compute(*args: Any, **keywords: Any) -> Series:
            series = self.series
            given = elementwise.options(series, "", args, keywords)
            sql = functions.call(f"{self.kind}.{name}", series.sql, *self.how, *given) + functions.ROW_WINDOW
            result = series.with_sql(functions.over(sql, self.partition))
            result.has_group_keys = bool(self.partition)
            return result

        return Builtin(
            self.py, f"{self.series.state.frame} {describe([self.series.sql, *self.how])}.{name}", compute
        )


def rolling(kind: str, series: Series, partition: list[str], args: Any, keywords: Any) -> Rolling:
    """A window of a given duration is measured along the index."""
    signature = "window min_periods=None center=False" if kind == "rolling" else ""
    how = elementwise.options(series, signature, args, keywords)
    is_timed = isinstance(keywords.get("window", args[0] if args else 0), str | Unknown)
    index = series.state.columns(series.state.index, in_index=True) if is_timed else []
    return Rolling(series, partition, kind, [*how, *index])


def _register(kind: str) -> None:
    if kind in ("str", "dt", "cat"):
        Series.operations[kind] = attribute(kind)(lambda series: Accessor(series, kind))
    else:
        Series.operations[kind] = lambda series, /, *args, **keywords: rolling(
            kind, series, [], args, keywords
        )


for _kind in ("str", "dt", "cat", "rolling", "expanding", "ewm"):
    _register(_kind)
