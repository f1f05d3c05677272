"""The methods of a frame that change its columns or its index, and keep its rows."""

import re
from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import each_column
from callisto_dagster.readers.dataframe.in_memory import functions, renaming
from callisto_dagster.readers.dataframe.in_memory.names import ColumnNames, label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas import elementwise
from callisto_dagster.readers.dataframe.pandas.column_index import ColumnIndex
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame, single, with_index_names
from callisto_dagster.readers.dataframe.pandas.row_functions import columns_read_by
from callisto_dagster.readers.dataframe.pandas.series import Series, operand
from callisto_dagster.readers.dataframe.python.values import (
    CannotFollowError,
    Unknown,
    describe,
    describe_call,
)

method = DataFrame.method
COLUMN_AXIS = (1, "columns")
_COARSE_TYPES = {"int": "number", "float": "number", "number": "number", "object": "text", "str": "text",
                 "datetime": "time", "bool": "boolean"}  # fmt: skip


@method("assign")
def assign(df: DataFrame, /, **columns: Any) -> DataFrame:
    result = DataFrame(df.state)
    for name, value in columns.items():
        result.set_item(label_of(name != "**" and name), result.resolved(value))
    return result


@method("insert")
def insert(df: DataFrame, loc: int, column: Any, value: Any) -> None:
    state, label = df.state, label_of(column)
    if loc == 0:
        frame = state.frame.select([f"__unique(__as({sql_name(label)}, {single(state, value)}), *)"])
        df.state = state.same_rows(frame, ColumnNames.of([label]).beside(state.names), [label])
    elif state.names.order is not None:
        order = [*state.names.order[:loc], label, *state.names.order[loc:]]
        df.state = state.with_columns({label: single(state, value)}).selecting(order)
    else:
        df.py.note_detail(f"the place of a column that is inserted as `{label}`", describe(loc))
        df.set_item(label, value)


@method("pop")
def pop(df: DataFrame, item: Any) -> Series:
    column = Series.of_column(df.state, label_of(item))
    df.delete_item(item)
    return column


@method("get")
def get(df: DataFrame, key: Any, default: Any = None) -> Any:
    return df.get_item(key) if df.py.is_true(df.contains(key)) else default


@method("drop")
def drop(
    df: DataFrame,
    labels: Any = None,
    axis: Any = 0,
    index: Any = None,
    columns: Any = None,
    errors: str = "raise",
) -> Any:
    state, names = df.state, labels if axis in COLUMN_AXIS else columns
    if names is None:
        return _without_rows(state, index if labels is None else labels)
    if index is not None:
        raise CannotFollowError
    given = df.py.items(names) if isinstance(names, ColumnIndex) else names
    if isinstance(given, list) and len(given) == 1 and isinstance(each := given[0], EachName):
        if each.excluding or each.renaming or not each.pattern or each.frame_named is not state.frame:
            raise CannotFollowError
        kept = each_column(pattern=f"^(?!{each.pattern[1:]})")
        return state.same_rows(state.frame.select([kept]), state.names.unlisted())
    return state.dropping(labels_of(given), must_exist=errors == "raise")


def _without_rows(state: FrameState, index: Any) -> FrameState:
    """`df.drop(df[mask].index)`."""
    if not isinstance(index, Series) or index.state.parent is not state or not index.state.condition:
        raise CannotFollowError
    return state.filtered(f"({index.state.condition} IS NOT TRUE)")


@method("rename")
def rename(
    df: DataFrame, mapper: Any = None, *, columns: Any = None, axis: Any = 0, errors: str = "ignore"
) -> Any:
    new = mapper if axis in COLUMN_AXIS else columns
    if new is None:
        raise CannotFollowError
    return renaming.renamed(df.state, new, must_exist=errors == "raise")


@method("set_axis")
def set_axis(df: DataFrame, labels: Any, axis: Any = 0) -> FrameState:
    if axis not in COLUMN_AXIS:
        raise CannotFollowError
    return renaming.with_names(df.state, labels)


def _affixed(df: DataFrame, before: str, after: str) -> FrameState:
    order = df.state.names.order
    if order is None:
        (each,) = df.state.column_list()
        return renaming.some_renamed(df.state, each, each.changed(renaming=(("affix", before, after),)))
    return df.state.renaming({label: f"{before}{label}{after}" for label in order})


DataFrame.operations["add_prefix"] = lambda df, prefix: _affixed(df, prefix, "")
DataFrame.operations["add_suffix"] = lambda df, suffix: _affixed(df, "", suffix)


@method("reindex")
def reindex(df: DataFrame, *, columns: Any, fill_value: None = None) -> FrameState:
    if fill_value is not None:
        raise CannotFollowError
    return df.state.or_null(labels_of(columns)).selecting(labels_of(columns))


@method("filter")
def filter_names(
    df: DataFrame, items: Any = None, like: str = "", regex: str = "", axis: Any = 1
) -> FrameState:
    state, order = df.state, df.state.names.order
    if axis not in COLUMN_AXIS:
        raise CannotFollowError
    if items is not None and order is not None:
        return state.selecting([label for label in labels_of(items) if label in order])
    if items is not None:
        return _chosen(state, *(each_column(pattern=f"^{re.escape(name)}$") for name in items))
    return _chosen(
        state, each_column(pattern=regex or re.escape(like), excluding=list(map(sql_name, state.index)))
    )


@method("select_dtypes")
def select_dtypes(df: DataFrame, include: Any = None, exclude: Any = None) -> FrameState:
    def coarse(given: Any) -> set[str]:
        names = [
            describe(one).strip("'").removeprefix("numpy.")
            for one in (given if isinstance(given, list) else [given])
        ]
        return {
            next(kind for start, kind in _COARSE_TYPES.items() if name.startswith(start)) for name in names
        }

    try:
        kinds = coarse(include) if include else set(_COARSE_TYPES.values()) - coarse(exclude)
    except StopIteration as error:
        raise CannotFollowError from error
    df.py.note_detail("the types by which columns are selected", describe([include, exclude]))
    return _chosen(df.state, each_column(types=sorted(kinds), excluding=list(map(sql_name, df.state.index))))


def _chosen(state: FrameState, *items: str) -> FrameState:
    return state.same_rows(state.frame.select([*map(sql_name, state.index), *items]), state.names.unlisted())


@method("astype")
def astype(df: DataFrame, dtype: Any, errors: str = "raise") -> FrameState:
    if not isinstance(dtype, dict):
        return df.each_column(lambda column: elementwise.astype(column, dtype, errors))
    casts = {
        label_of(name): elementwise.astype(df.get_item(name), kind, errors) for name, kind in dtype.items()
    }
    return df.state.with_columns({label: column.sql for label, column in casts.items()})


def _by_name(df: DataFrame, name: str, values: dict[Any, Any], *others: Any, **keywords: Any) -> FrameState:
    """Applies a method of Series to those of the named columns that exist, each with its own argument."""
    state = df.state
    columns = {label_of(key): Series(state, df.py.place.mark + sql_name(label_of(key))) for key in values}
    return state.with_existing(
        {
            key: Series.operations[name](column, values[key], *others, **keywords).sql
            for key, column in columns.items()
        }
    )


def _on_each(name: str, df: DataFrame, /, *args: Any, **keywords: Any) -> FrameState:
    first = args[0] if args else next((keywords[k] for k in ("value", "decimals") if k in keywords), None)
    is_nested = isinstance(first, dict) and (args[1:] or all(isinstance(one, dict) for one in first.values()))
    if isinstance(first, dict) and name in ("fillna", "round") and len(args) + len(keywords) == 1:
        return _by_name(df, name, first)
    if is_nested and name == "replace" and args:
        return _by_name(df, name, args[0], *args[1:], **keywords)
    # An operator matches a Series with the columns, unless it is told to go down the rows.
    is_operator = name in functions.OPERATOR_METHODS
    goes_down = keywords.pop("axis", int(is_operator)) not in COLUMN_AXIS
    has_series = any(isinstance(one, Series) for one in (*args, *keywords.values()))
    fits = goes_down == has_series if is_operator else goes_down and not has_series
    if not fits or (name == "isin" and isinstance(first, dict)):
        raise CannotFollowError

    def compute(column: Series) -> Any:
        given = [_for_column(one, column) for one in args]
        return Series.operations[name](
            column, *given, **{k: _for_column(v, column) for k, v in keywords.items()}
        )

    return df.each_column(compute)


def _for_column(value: Any, column: Series) -> Any:
    """In `df.where(df.notna(), None)`, each column is tested by its own part of the argument."""
    if not isinstance(value, DataFrame):
        return value
    if value.state.each is None or value.state.parent is not column.state:
        raise CannotFollowError
    return value.state.each(column)


def _reduced(name: str, df: DataFrame, /, axis: Any = 0, **keywords: Any) -> Any:
    """Across a row it gives a column. Down the columns it gives a summary, which is not followed further."""
    state = df.state
    if axis not in COLUMN_AXIS:
        return Unknown(df.py, describe_call(f"{describe(df)}.{name}", [axis], keywords), is_inert=True)
    order = state.names.order
    columns = [state.whole_row()] if order is None else state.columns(order)
    how = functions.named_options(df.py, keywords)
    labels = [fragments.constant(df.py, order)] if name.startswith("idx") else []
    return Series(state, functions.call(f"DataFrame.{name}", *columns, *labels, *how))


DataFrame.operations |= {
    **{name: partial(_on_each, name) for name in (*elementwise.ON_EACH_COLUMN, "fillna")},
    "applymap": partial(_on_each, "map"),
    **{
        name: partial(_reduced, name)
        for name in elementwise.AGGREGATES
        if name not in ("size", "first", "last")
    },
}


@method("apply", "progress_apply")
def apply(df: DataFrame, /, func: Any, axis: Any = 0, args: Any = (), **keywords: Any) -> Any:
    py, state = df.py, df.state
    if axis not in COLUMN_AXIS:
        return df.each_column(lambda column: py.call(func, [column, *args], keywords))
    read = columns_read_by(func)
    order = state.names.order if read is None else read
    columns = [state.whole_row()] if order is None else state.columns(order)
    how = [operand(state, one) for one in args] + functions.named_options(py, keywords)
    return Series(state, fragments.udf(py, [func, order], *columns, *how))


@method("set_index")
def set_index(
    df: DataFrame, keys: Any, drop: bool = True, append: bool = False, verify_integrity: bool = False
) -> Any:
    state, labels = df.state, labels_of(keys)
    if not drop or verify_integrity:
        raise CannotFollowError
    state.columns(labels)
    index = [*(state.index if append else ()), *labels]
    return state.relabelled(
        state.frame if append else state.without_index, state.names.without(labels), index
    )


@method("reset_index")
def reset_index(df: DataFrame, level: Any = None, drop: bool = False, names: Any = None) -> FrameState:
    state = df.state
    if level is not None and not (len(state.index) == 1 and level in (0, *state.index)):
        raise CannotFollowError
    if drop and state.is_numbered:
        return state
    stored = df.stored(not drop, names)
    return state.relabelled(stored.frame, stored.names, ())


@method("rename_axis")
def rename_axis(df: DataFrame, mapper: Any = None, axis: Any = 0, columns: Any = None) -> FrameState:
    """The name of the columns' own axis is never stored."""
    is_of_columns = axis in COLUMN_AXIS or (mapper is None and columns is not None)
    return df.state if is_of_columns else with_index_names(df.state, mapper)
