"""The functions of numpy, where they are given a Series. With any other argument they only give a value."""

from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.pandas import elementwise  # noqa: F401  (it registers methods)
from callisto_dagster.readers.dataframe.pandas.series import Series, common_state, operand
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.libraries import Library
from callisto_dagster.readers.dataframe.python.values import CannotFollowError

_ROW_BY_ROW = functions.words(
    """
    log log1p log2 log10 exp expm1 sqrt square power floor ceil rint trunc sign sin cos tan arcsin arccos
    arctan arctan2 radians degrees deg2rad hypot maximum minimum fmax fmin mod isinf isfinite isclose
    nan_to_num digitize busday_count
    """
)
_AS_METHODS = {
    **{name: name for name in functions.words("abs round clip sum mean min max median cumsum isin")},
    **{name: name for name in functions.words("add subtract multiply divide")},
    "absolute": "abs", "around": "round", "isnan": "isna", "array": "to_numpy", "asarray": "to_numpy",
}  # fmt: skip


def _array(values: list[Any], build: Any) -> Series:
    state = common_state(values)
    result = Series(state, build([operand(state, one) for one in values]))
    result.is_array = True
    return result


def _where(py: Evaluator, condition: Any, x: Any, y: Any) -> Series:
    return _array([condition, x, y], lambda sql: functions.choice([(sql[0], sql[1])], sql[2]))


def _select(py: Evaluator, condlist: list[Any], choicelist: list[Any], default: Any = 0) -> Series:
    count = len(condlist)
    return _array(
        [*condlist, *choicelist, default],
        lambda sql: functions.choice(zip(sql[:count], sql[count:-1], strict=True), sql[-1]),
    )


def _row_by_row(name: str, py: Evaluator, /, *args: Any, **keywords: Any) -> Series:
    state = common_state(args)
    arguments = functions.options("", args, keywords, partial(operand, state))
    first = next(one for one in args if isinstance(one, Series))
    result = Series(state, functions.call(f"numpy.{name}", *arguments), first.name)
    result.is_array = first.is_array
    return result


def _as_method(name: str, py: Evaluator, series: Any, /, *args: Any, **keywords: Any) -> Any:
    if not isinstance(series, Series):
        raise CannotFollowError
    return Series.operations[name](series, *args, **keywords)


def _logical(symbol: str, py: Evaluator, left: Series, right: Any) -> Any:
    return left.with_sql(left.sql).binary(symbol, right, False)


LIBRARY = Library()
LIBRARY.functions |= {
    "numpy.where": _where,
    "numpy.select": _select,
    "numpy.logical_and": partial(_logical, "&"),
    "numpy.logical_or": partial(_logical, "|"),
    "numpy.logical_not": lambda py, series: series.with_sql(series.sql).unary("~"),
    "numpy.std": lambda py, series, ddof=0: _as_method("std", py, series, ddof),
    **{f"numpy.{name}": partial(_row_by_row, name) for name in _ROW_BY_ROW},
    **{f"numpy.{name}": partial(_as_method, method) for name, method in _AS_METHODS.items()},
}
