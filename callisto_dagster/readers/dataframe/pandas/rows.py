"""The methods that filter, sort or multiply a frame's rows, and `loc`, `iloc` and `at`."""

from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.names import Label, label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas import columns
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame, masked, single, sliced
from callisto_dagster.readers.dataframe.pandas.series import UNNAMED, PandasObject, Series, index_keys
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    attribute,
)

method = DataFrame.method
_ALL = slice(None)
# A Series has these methods of a frame. Some take, on a frame, the column to go by under this keyword.
_OF_A_SERIES = functions.words("sort_index head tail sample drop_duplicates duplicated dropna rename_axis")
_NAMES_THE_COLUMN = {"sort_values": "by", "nlargest": "columns", "nsmallest": "columns", "explode": "column"}


def _numbered(df: DataFrame, state: FrameState, ignore_index: bool) -> FrameState:
    return columns.reset_index(DataFrame(state), drop=True) if df.py.is_true(ignore_index) else state


@method("sort_values")
def sort_values(
    df: DataFrame, by: Any, ascending: Any = True, na_position: str = "last", ignore_index: bool = False,
    kind: str = "quicksort", key: Any = None,
) -> FrameState:  # fmt: skip
    keys = df.state.columns(labels_of(by), in_index=True)
    return _numbered(df, _sorted(df.state, keys, ascending, na_position=na_position, key=key), ignore_index)


def _sorted(state: FrameState, keys: list[str], ascending: Any, **options: Any) -> FrameState:
    directions = ascending if isinstance(ascending, list | tuple) else [ascending] * len(keys)
    how = functions.named_options(state.py, options, "na_position='last' key=None")
    return state.sorted([*keys, *(functions.constant(state.py, one) for one in directions), *how])


@method("sort_index")
def sort_index(df: DataFrame, ascending: Any = True) -> FrameState:
    return _sorted(df.state, index_keys(df.state), ascending)


@method("head")
def head(df: DataFrame, n: Any = 5) -> FrameState:
    return df.state.first_rows(n)


@method("tail")
def tail(df: DataFrame, n: Any = 5) -> FrameState:
    return df.state.picked(functions.call("DataFrame.tail", functions.constant(df.py, n)))


@method("sample")
def sample(df: DataFrame, /, *args: Any, **keywords: Any) -> FrameState:
    weights = [df.state.column(keywords["weights"])] if isinstance(keywords.get("weights"), str) else []
    how = functions.options("n frac", args, keywords, partial(functions.constant, df.py))
    return df.state.picked(functions.call("DataFrame.sample", *how, *weights))


def _extreme(ascending: bool, df: DataFrame, /, n: Any, columns: Any) -> FrameState:
    return sort_values(df, columns, ascending).first_rows(n)


DataFrame.operations |= {"nlargest": partial(_extreme, False), "nsmallest": partial(_extreme, True)}


def _keys(state: FrameState, subset: Any) -> list[str]:
    labels = state.names.order if subset is None else labels_of(subset)
    return [state.whole_row()] if labels is None else state.columns(labels)


@method("drop_duplicates")
def drop_duplicates(
    df: DataFrame, subset: Any = None, keep: Any = "first", ignore_index: bool = False
) -> Any:
    state = df.state
    if keep is False:
        return _numbered(df, state.filtered(duplicated(df, subset, keep).unary("~").sql), ignore_index)
    if subset is None and not state.index:
        return _numbered(df, state.fewer_rows(state.frame.distinct()), ignore_index)
    return _numbered(
        df,
        state.first_of_each(_keys(state, subset), {"first": [], "last": ["'reversed'"]}[keep]),
        ignore_index,
    )


@method("duplicated")
def duplicated(df: DataFrame, subset: Any = None, keep: Any = "first") -> Series:
    state = df.state
    keys = _keys(state, subset)
    if keep is False:
        return Series(state, f"({functions.over('count(*)' + functions.ROW_WINDOW, keys)} > 1)")
    result = Series(
        state,
        functions.call("DataFrame.duplicated", functions.first_row(keys), functions.constant(df.py, keep)),
    )
    result.deduplicated = (lambda: drop_duplicates(DataFrame(state), subset, keep), False)
    return result


@method("dropna")
def dropna(
    df: DataFrame,
    axis: Any = 0,
    how: str = "any",
    thresh: Any = None,
    subset: Any = None,
    ignore_index: bool = False,
) -> FrameState:
    if axis in columns.COLUMN_AXIS:
        raise CannotFollowError
    state = df.state
    keys = _keys(state, subset)
    if thresh is None and (subset is not None or state.names.order is not None):
        test = {"any": " AND ", "all": " OR "}[how].join(f"NOT {key} IS NULL" for key in keys)
    else:
        test = functions.call(
            "DataFrame.notna", *keys, *(functions.constant(df.py, one) for one in (how, thresh))
        )
    return _numbered(df, state.filtered(test), ignore_index)


@method("explode")
def explode(df: DataFrame, column: Any, ignore_index: bool = False) -> FrameState:
    state = df.state
    exploded = state.with_columns({label: f"explode({state.column(label)})" for label in labels_of(column)})
    return _numbered(df, state.fewer_rows(exploded.frame), ignore_index)


class Indexer(PythonValue):
    """`loc` or `at`, or with `by_position`, `iloc`."""

    def __init__(self, owner: DataFrame, by_position: bool) -> None:
        super().__init__(owner.py)
        self.owner, self.by_position = owner, by_position

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        return self.owner.unfollowed(name, [self.by_position, *args], keywords)

    def _parts(self, key: Any) -> tuple[Any, Any]:
        rows, names = key if isinstance(key, tuple) else (key, _ALL)
        rows, names = self.owner.resolved(rows), self.owner.resolved(names)
        order = self.owner.state.names.order
        if self.by_position and names != _ALL:
            chosen = [order[at] for at in names] if isinstance(names, list) else order[names]  # type: ignore[index]
            names = list(chosen) if isinstance(names, slice) else chosen  # type: ignore[arg-type]
        return rows, names

    def get_item(self, key: Any) -> Any:
        rows, names = self._parts(key)
        state = self.owner.state
        if isinstance(names, slice) and names != _ALL:
            raise CannotFollowError
        if isinstance(rows, Series) and not self.by_position:
            is_label = isinstance(rows, Labels)
            state = state.picked(rows.choice) if is_label else masked(state, rows)  # type: ignore[attr-defined]
        elif isinstance(rows, slice) and (self.by_position or rows == _ALL):
            state = sliced(state, rows)
        elif self.by_position and isinstance(rows, int):
            row = Row(sliced(state, slice(rows, rows + 1 or None)))
            return row if names == _ALL else row.get_item(names)
        else:
            raise CannotFollowError
        return DataFrame(state) if names == _ALL else DataFrame(state).get_item(names)

    def set_item(self, key: Any, value: Any) -> None:
        rows, names = self._parts(key)
        if rows == _ALL:
            self.owner.set_item(names, value)
            return
        labels = labels_of(names) if isinstance(names, list) else [label_of(names)]
        if (
            self.by_position
            or not isinstance(rows, Series)
            or (rows.is_array and rows.name in rows.state.index)
        ):
            raise CannotFollowError
        values = value if isinstance(names, list) and isinstance(value, list) else [value] * len(labels)
        state = self.owner.state
        test = rows.within(state)
        branches = [(test, _in_masked_rows(state, test, one)) for one in values]
        new = {
            label: functions.choice([one], sql_name(label))
            for label, one in zip(labels, branches, strict=True)
        }
        self.owner.state = state.or_null(labels).with_columns(new)


def _in_masked_rows(state: FrameState, test: str, value: Any) -> str:
    """`df.loc[mask, "a"] = df.loc[mask, "b"]` needs its second mask only for speed."""
    if isinstance(value, DataFrame):
        raise CannotFollowError
    is_masked = isinstance(value, Series) and value.state.parent is state and value.state.is_filtered_by(test)
    return value.sql if is_masked and not functions.has_window(value.sql) else single(state, value)


class Labels(Series):
    """The labels of some rows, as `idxmax` gives them for each group. `choice` says which rows."""

    choice: str


class Row(Unknown):
    """`df.iloc[0]`."""

    def __init__(self, state: FrameState) -> None:
        super().__init__(state.py, state.described, is_inert=True)
        self._state = state

    def get_item(self, key: Any) -> Fetched:
        return Fetched(self.py, self._state.value(self._state.column(label_of(key))))


class SeriesIndexer(PythonValue):
    def __init__(self, series: Series, by_position: bool) -> None:
        super().__init__(series.py)
        self.series, self.by_position = series, by_position

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        return self.series.unfollowed(name, [self.by_position, *args], keywords)

    def get_item(self, key: Any) -> Any:
        if not self.by_position:
            return self.series.get_item(self.series.resolved(key))
        label = _label(self.series)
        return Indexer(DataFrame(self.series.as_state(label)), True).get_item(key).get_item(label)

    def set_item(self, key: Any, value: Any) -> None:
        self.series.set_item(key, value)


def _label(series: Series) -> Label:
    return UNNAMED if series.name is None or series.name in series.state.index else series.name


def _through_frame(name: str, series: Series, /, *args: Any, **keywords: Any) -> Series:
    """A Series does these as a frame of one column does."""
    label = _label(series)
    keywords |= {_NAMES_THE_COLUMN[name]: label} if name in _NAMES_THE_COLUMN else {}
    result = DataFrame.operations[name](DataFrame(series.as_state(label)), *args, **keywords)
    return result if isinstance(result, Series) else Series(result, sql_name(label), series.name)


@Series.method("to_frame")
def to_frame(series: Series, name: Any = None) -> DataFrame:
    return DataFrame(series.as_state(None if name is None else label_of(name)))


@Series.method("droplevel")
def drop_level(series: Series, level: Any) -> PandasObject:
    return reset_series_index(series, level, drop=True)


@Series.method("reset_index")
def reset_series_index(
    series: Series, level: Any = None, drop: bool = False, name: Any = None
) -> PandasObject:
    if series.has_group_keys:
        if not drop:
            raise CannotFollowError
        return series.with_sql(series.sql)
    if drop:
        return _through_frame("reset_index", series, level, drop)
    return DataFrame(columns.reset_index(to_frame(series, name), level))


Series.operations |= {name: partial(_through_frame, name) for name in (*_OF_A_SERIES, *_NAMES_THE_COLUMN)}
for _owner, _indexer in ((DataFrame, Indexer), (Series, SeriesIndexer)):
    for _name in ("loc", "at", "iloc", "iat"):
        _owner.operations[_name] = attribute(_name)(partial(_indexer, by_position=_name.startswith("i")))
