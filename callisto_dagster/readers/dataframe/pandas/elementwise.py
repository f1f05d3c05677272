"""The methods that give a Series of the same rows, and those that reduce one to a value."""

from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.names import label_of
from callisto_dagster.readers.dataframe.in_memory.state import TESTED_TYPE
from callisto_dagster.readers.dataframe.pandas.series import Series, common_state, operand
from callisto_dagster.readers.dataframe.python.marks import plain
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    CannotFollowError,
    Unknown,
    attribute,
    describe,
)

method = Series.method

_ROW_BY_ROW = functions.signatures(
    """
    round(decimals=0) clip(lower=None upper=None) replace(to_replace value regex=False) convert_dtypes
    infer_objects combine(other func) tz_convert(tz) tz_localize(tz) case_when(caselist) radd rsub rmul rdiv
    rtruediv
    """
)
# These look at other rows too, in their order.
ACROSS_ROWS = functions.signatures(
    """
    cumsum(skipna=True) cummax(skipna=True) cummin(skipna=True) cumprod(skipna=True) shift(periods=1)
    diff(periods=1) pct_change(periods=1) ffill(limit=None) bfill(limit=None) interpolate(method='linear')
    """
)
AGGREGATES = functions.signatures(
    """
    sum(skipna=True min_count=0) mean(skipna=True) min(skipna=True) max(skipna=True) median(skipna=True)
    count size std(ddof=1) var(ddof=1) nunique(dropna=True) prod sem skew kurt quantile(q=0.5) any all
    idxmax idxmin first last
    """
)
_TYPES = {
    "str": "VARCHAR", "string": "VARCHAR", "int": "BIGINT", "int64": "BIGINT", "int32": "INT",
    "float": "DOUBLE", "float64": "DOUBLE", "bool": "BOOLEAN", "boolean": "BOOLEAN",
    "datetime64[ns]": "TIMESTAMP",
}  # fmt: skip
# The names that a frame has too, for which it applies the method to each column.
ON_EACH_COLUMN = {
    *_ROW_BY_ROW, *ACROSS_ROWS, *functions.OPERATOR_METHODS, "abs", "__abs__", "__round__", "isna", "isnull",
    "notna", "notnull", "isin", "rank", "map", "where", "mask",
}  # fmt: skip


def options(series: Series, signature: str, args: Any, keywords: Any) -> list[str]:
    def argument(value: Any) -> str:
        if isinstance(value, list | tuple) and any(isinstance(one, Series | list | tuple) for one in value):
            return functions.call("builtins.list", *map(argument, value))
        return operand(series.state, value)

    return functions.options(signature, args, keywords, argument)


def called(name: str, signature: str, series: Series, /, *args: Any, **keywords: Any) -> Series:
    return series.with_sql(functions.call(name, series.sql, *options(series, signature, args, keywords)))


def across_rows(name: str, series: Series, partition: list[str], args: Any, keywords: Any) -> Series:
    if name == "rank":
        return _rank(series, partition, *args, **keywords)
    sql = called(f"Series.{name}", ACROSS_ROWS[name], series, *args, **keywords).sql
    return series.with_sql(functions.over(sql + functions.ROW_WINDOW, partition))


def _rank(series: Series, partition: list[str], /, method: str = "average", **keywords: Any) -> Series:
    how = options(series, "ascending=True pct=False na_option='keep'", (), keywords)
    sql = functions.call("Series.rank", series.sql, fragments.literal(series.py, method), *how)
    order = "" if method == "first" else f"ORDER BY {series.sql}"
    return series.with_sql(functions.over(sql + functions.ROW_WINDOW, partition, order))


def aggregate(name: str, series: Series, args: Any = (), keywords: Any = None) -> str:
    """SQL that waits for its window."""
    given = {key: value for key, value in (keywords or {}).items() if key != "numeric_only"}
    return functions.aggregate("Series", name, series.sql, options(series, AGGREGATES[name], args, given))


def _fetched(name: str, series: Series, /, *args: Any, **keywords: Any) -> Fetched:
    return Fetched(series.py, series.state.value(functions.grouped(aggregate(name, series, args, keywords))))


def _in_order(name: str, series: Series, /, *args: Any, **keywords: Any) -> Series:
    return across_rows(name, series, [], args, keywords)


def _operator(symbol: str, series: Series, /, other: Any, fill_value: Any = None, axis: Any = 0) -> Any:
    if fill_value is not None:
        return called(f"operator.{symbol}", "", series, other, fill_value)
    return series.binary(symbol, other, False)


Series.operations |= {
    **{name: partial(called, f"Series.{name}", signature) for name, signature in _ROW_BY_ROW.items()},
    **{name: partial(_in_order, name) for name in (*ACROSS_ROWS, "rank")},
    **{name: partial(_fetched, name) for name in AGGREGATES if name not in ("size", "first", "last")},
    **{name: partial(_operator, symbol) for name, symbol in functions.OPERATOR_METHODS.items()},
    **{f"__{name}__": partial(_fetched, name) for name in ("sum", "min", "max", "any", "all")},
    "__round__": partial(called, "Series.round", _ROW_BY_ROW["round"]),
    "item": partial(_fetched, "first"),
    "__len__": lambda series: Fetched.row_count(series.state),
    "copy": lambda series, deep=True: series.with_sql(series.sql),
    **dict.fromkeys(
        ("abs", "__abs__"), lambda series: series.with_sql(f"abs({series.state.untyped(series.sql)})")
    ),
}


@method("isna", "isnull")
def is_missing(series: Series) -> Series:
    result = series.with_sql(f"({series.sql} IS NULL)")
    result.negation = f"(NOT {series.sql} IS NULL)"
    return result


@method("notna", "notnull")
def is_filled(series: Series) -> Series:
    return is_missing(series).unary("~")


@method("fillna", "combine_first")
def fill(series: Series, value: Any = None, method: str | None = None, limit: Any = None) -> Series:
    if method is not None:
        return across_rows({"pad": "ffill", "backfill": "bfill"}.get(method, method), series, [], [limit], {})
    if limit is not None or isinstance(value, dict):
        raise CannotFollowError
    return series.with_sql(f"coalesce({series.sql}, {operand(series.state, value)})")


def cast(py: Any, sql: str, dtype: Any) -> str:
    name = str(dtype) if isinstance(dtype, str) else describe(dtype).removeprefix("numpy.")
    if kind := _TYPES.get(name.lower()):
        is_nullable = name != name.lower() or name in ("string", "boolean")  # These keep missing values.
        return f"CAST({functions.call('pandas.nullable', sql) if is_nullable else sql} AS {kind})"
    return functions.call("Series.astype", sql, functions.constant(py, dtype))


@method("astype")
def astype(series: Series, dtype: Any, errors: str = "raise") -> Series:
    source = series if errors == "raise" else called("Series.astype", "", series, errors)
    return series.with_sql(cast(series.py, source.sql, dtype))


@method("between")
def between(series: Series, left: Any, right: Any, inclusive: str = "both") -> Any:
    low, high = {"both": (">=", "<="), "left": (">=", "<"), "right": (">", "<="), "neither": (">", "<")}[
        inclusive
    ]
    return series.binary(low, left, False).binary("&", series.binary(high, right, False), False)


@method("isin")
def is_among(series: Series, values: Any) -> Series:
    if isinstance(values, Series):
        values = listed(values)
    return series.with_sql(functions.membership(series.py, series.sql, values))


@method("where")
def where(series: Series, cond: Any, other: Any = None) -> Series:
    return _replaced(series, cond, other, keeps=True)


@method("mask")
def mask(series: Series, cond: Any, other: Any = None) -> Series:
    return _replaced(series, cond, other, keeps=False)


def _replaced(series: Series, cond: Any, other: Any, *, keeps: bool) -> Series:
    given = [series, series.resolved(cond), series.resolved(other)]
    state = (
        common_state(given)
        if getattr(given[1], "state", series.state).labels == series.state.labels
        else series.state
    )
    own, test, replacement = (operand(state, one) for one in given)
    first, second = (own, replacement) if keeps else (replacement, own)
    return Series(state, functions.choice([(test, first)], second), series.name)


@method("map", "apply", "progress_apply")
def apply(series: Series, func: Any = MISSING, /, *args: Any, **keywords: Any) -> Series:
    func = keywords.pop("func", keywords.pop("arg", func))
    if isinstance(func, Series):
        return series.with_sql(func.looked_up([series.sql]))
    if isinstance(func, dict):
        return called("Series.map", "na_action=None", series, *args, **keywords, values=func)
    if isinstance(func, str) or func is MISSING:
        raise CannotFollowError
    return series.with_sql(fragments.udf(series.py, func, series.sql, *options(series, "", args, keywords)))


@method("rename")
def rename(series: Series, index: Any) -> Series:
    return Series(series.state, series.sql, label_of(index))


@method("values")
@attribute()
def as_array(series: Series) -> Series:
    result = series.with_sql(series.sql)
    result.is_array, result.write_back = True, series.write_back
    return result


@method("tolist", "to_list", "__list__", "__set__")
def listed(series: Series) -> Fetched:
    return Fetched.column(series.state, series.sql)


@method("unique")
def unique(series: Series) -> Fetched:
    return Fetched.column(series.state, series.sql, is_distinct=True)


@method("name")
@attribute()
def name(series: Series) -> Any:
    return series.name


@method("shape", "size", "is_unique", "hasnans", "plot", "hist", "describe", "to_dict", "mode")
@attribute()
def inspected(series: Series) -> Unknown:
    """What only describes a Series. If that goes into data after all, the whole Series does."""
    return Unknown(series.py, describe(series), is_inert=True)


@method("dtype", "dtypes")
@attribute()
def dtype_of(series: Series) -> Unknown:
    """All columns share this one value, or a loop that tests each would run in too many ways."""
    series.py.note_detail("the columns whose types are tested", plain(series.sql))
    return Unknown(series.py, TESTED_TYPE, is_inert=True)


Series.operations |= {
    "to_numpy": lambda series: as_array(series),
    "index": attribute()(lambda series: Series.of_index(series.state)),
}
