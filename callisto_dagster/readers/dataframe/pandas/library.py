"""The names of pandas, and what each stands for."""

from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.frames import state_of
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas import (
    combining,
    elementwise,
    group_methods,
    grouping,
    query_strings,  # noqa: F401  (it registers methods)
    reading,
    reshaping,
    writing,
)
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame
from callisto_dagster.readers.dataframe.pandas.deferred import ColumnExpression
from callisto_dagster.readers.dataframe.pandas.series import Series
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.libraries import External, Library
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    CannotFollowError,
    PythonValue,
    Unknown,
    describe_call,
)

# Only a frame of pandas has these.
_OF_A_FRAME = functions.words(
    """
    to_sql to_csv to_parquet to_excel to_gbq to_feather reset_index sort_values set_index merge assign
    astype pivot_table
    """
)
_INERT = (
    r"pandas\.(?:Time\w+|DateOffset|offsets|tseries|Period|NA|NaT|\w*Dtype|\w+_range"
    r"|api|errors|__version__)\b"
)

_FORMATS = ("csv", "parquet", "json", "excel", "feather", "orc", "pickle", "fwf", "xml", "table")


def _other(py: Evaluator, dotted: str) -> Any:
    is_test = dotted.startswith("pandas.api.types.is_")
    return External(py, dotted, partial(_type_test, dotted)) if is_test else MISSING


def _type_test(name: str, py: Evaluator, value: Any) -> Unknown:
    tested = elementwise.dtype_of(value) if isinstance(value, Series) else value
    return Unknown(py, describe_call(name, [tested], {}), is_inert=True)


def _adopt(value: Unknown, name: str) -> PythonValue | None:
    is_frame = (
        name in _OF_A_FRAME
        and not isinstance(value, External)
        and (name.startswith("to_") or not value.is_inert)
    )
    return DataFrame(FrameState.of_unknown(value)) if is_frame else None


def _on_series(name: str, run: Any) -> Any:
    """On any other value, such a function only gives a value."""

    def call(py: Evaluator, /, *args: Any, **keywords: Any) -> Any:
        if args and isinstance(args[0], Series):
            return run(*args, **keywords)
        if args and isinstance(args[0], DataFrame) and name.endswith(("na", "null")):
            return DataFrame(args[0].each_column(run))
        return Unknown(py, describe_call(name, args, keywords), is_inert=True)

    return call


def _on_frame(name: str) -> Any:
    return lambda py, df, /, *args, **keywords: py.call(
        DataFrame(state_of(df)).get_attribute(name), args, keywords
    )


def _binned(name: str, series: Series, /, *args: Any, **keywords: Any) -> Series:
    """Bins that are counted, and not listed, are placed by all the rows."""
    result = elementwise.called(f"pandas.{name}", "bins" if name == "cut" else "q", series, *args, **keywords)
    if keywords.get("retbins"):
        raise CannotFollowError
    if name == "cut" and isinstance(args[0] if args else keywords["bins"], list):
        return result
    return series.with_sql(functions.over(result.sql + functions.ROW_WINDOW, order=f"ORDER BY {series.sql}"))


def _series(py: Evaluator, data: Any = None, index: Any = None, name: Any = None) -> Any:
    if isinstance(data, dict) and index is None:
        return group_methods.Figures(py, data)
    if isinstance(data, Series) and (index is None or index.state.positions is data.state.positions):
        return Series(data.state, data.sql, name or data.name)
    raise CannotFollowError


def _set_option(py: Evaluator, name: str, value: Any = None) -> None:
    if not name.startswith(("display.", "mode.chained", "max_")):
        raise CannotFollowError


class _Options(PythonValue):
    """`pd.options.display`, which only says how frames are printed."""

    def set_attribute(self, name: str, value: Any) -> None:
        pass


LIBRARY = Library(other=_other, adopt=_adopt, inert=_INERT, wrappers={"pandas": DataFrame.of_frame})
LIBRARY.values["pandas.options.display"] = _Options
LIBRARY.functions |= {
    **dict.fromkeys(
        ("pandas.DataFrame", "pandas.DataFrame.from_dict", "pandas.DataFrame.from_records"), reading.construct
    ),
    "pandas.Series": _series,
    "pandas.col": ColumnExpression.of_name,
    "pandas.NamedAgg": lambda py, column, aggfunc: (column, aggfunc),
    "pandas.Grouper": grouping.Grouper,
    "pandas.set_option": _set_option,
    **dict.fromkeys(("pandas.read_sql", "pandas.read_sql_query"), reading.read_sql),
    "pandas.read_sql_table": reading.read_sql_table,
    **dict.fromkeys(("pandas.read_gbq", "pandas_gbq.read_gbq"), reading.read_gbq),
    "pandas_gbq.to_gbq": lambda py, dataframe, *args, **keywords: writing.to_gbq(
        dataframe, *args, **keywords
    ),
    "snowflake.connector.pandas_tools.write_pandas": writing.write_pandas,
    **{f"pandas.read_{name}": partial(reading.read_file, name) for name in _FORMATS},
    "pandas.concat": combining.concat,
    "pandas.merge": lambda py, *args, **keywords: DataFrame(combining.merge(*args, **keywords)),
    **{f"pandas.{name}": _on_frame(name) for name in ("melt", "pivot", "pivot_table")},
    "pandas.merge_asof": combining.merge_asof,
    "pandas.crosstab": reshaping.crosstab,
    "pandas.get_dummies": reshaping.get_dummies,
}
for _name, _run in {
    **dict.fromkeys(("isna", "isnull"), elementwise.is_missing),
    **dict.fromkeys(("notna", "notnull"), elementwise.is_filled),
    **{name: partial(_binned, name) for name in ("cut", "qcut")},
    "to_datetime": lambda series, /, *args, **keywords: reading.to_datetime(
        series.py, series, *args, **keywords
    ),
    "to_numeric": partial(elementwise.called, "pandas.to_numeric", "errors='raise'"),
    "to_timedelta": partial(elementwise.called, "pandas.to_timedelta", "unit"),
    "Categorical": partial(elementwise.called, "pandas.Categorical", "categories"),
}.items():
    LIBRARY.functions[f"pandas.{_name}"] = _on_series(f"pandas.{_name}", _run)
