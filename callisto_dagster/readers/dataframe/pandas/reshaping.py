"""`melt`, and the pivots, whose columns are named by the data."""

from typing import Any

from callisto_dagster.readers.dataframe.in_memory import combining, functions
from callisto_dagster.readers.dataframe.in_memory.names import ColumnNames, label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame
from callisto_dagster.readers.dataframe.pandas.grouping import GroupBy, aggregate_with
from callisto_dagster.readers.dataframe.pandas.series import Series
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.values import CannotFollowError


@DataFrame.method("melt")
def melt(
    df: DataFrame,
    id_vars: Any = None,
    value_vars: Any = None,
    var_name: Any = None,
    value_name: Any = "value",
) -> Any:
    melted = None if value_vars is None else labels_of(value_vars)
    names = [label_of(var_name or "variable"), label_of(value_name)]
    return DataFrame(combining.unpivoted(df.state, labels_of(id_vars or []), melted, names))


def _spread(groups: GroupBy, values: list[str], headings: list[str], how: list[str]) -> FrameState:
    cells = functions.call("DataFrame.pivot", *values, *(f"max({one})" for one in headings), *how)
    return groups.grouped(f"__unlisted({cells})", ColumnNames())


@DataFrame.method("pivot_table")
def pivot_table(
    df: DataFrame,
    values: Any = None,
    index: Any = None,
    columns: Any = None,
    aggfunc: Any = "mean",
    **how: Any,
) -> Any:
    state = df.state
    groups = GroupBy(state, index if isinstance(index, list) else [index])
    if columns is None and not how:
        return groups.get_item(labels_of(values)).agg(aggfunc) if values else groups.agg(aggfunc)
    melted = list(aggfunc) if isinstance(aggfunc, dict) else values
    cells = (
        [state.whole_row()]
        if melted is None and aggfunc != "size"
        else state.columns(labels_of(melted or []))
    )
    aggregates = [aggregate_with(aggfunc, Series(state, cell)) for cell in cells or ["1"]]
    headings = state.columns(labels_of(columns), in_index=True)
    # A list of values, even of one, puts their names above those from the data.
    shape = functions.constant(df.py, isinstance(values, list) and values)
    return DataFrame(_spread(groups, aggregates, headings, [shape, *functions.named_options(df.py, how)]))


@DataFrame.method("pivot")
def pivot(df: DataFrame, *, columns: Any, index: Any, values: Any = None) -> Any:
    return pivot_table(df, values, index, columns, "first")


@Series.method("unstack")
def unstack(series: Series, level: Any = -1, fill_value: Any = None) -> DataFrame:
    state = series.state
    heading = state.index[level] if isinstance(level, int) else label_of(level)
    groups = GroupBy(state, [label for label in state.index if label != heading])
    how = [functions.constant(series.py, fill_value)]
    return DataFrame(_spread(groups, [f"max({series.sql})"], [state.column(heading, in_index=True)], how))


def crosstab(
    py: Evaluator, index: Series, columns: Series, values: Any = None, aggfunc: Any = "size", **how: Any
) -> DataFrame:
    state = index.state
    cells = aggregate_with(aggfunc, Series(state, "1" if values is None else values.within(state)))
    return DataFrame(
        _spread(GroupBy(state, index), [cells], [columns.within(state)], functions.named_options(py, how))
    )


def get_dummies(py: Evaluator, data: Any, columns: Any = None, **how: Any) -> DataFrame:
    """Each value that occurs anywhere gives a column, so the new ones depend on all rows."""
    state, labels = data.state, labels_of(columns or [])
    if not (labels or isinstance(data, Series)):
        raise CannotFollowError
    encoded = state.columns(labels) if labels else [data.sql]
    options = functions.named_options(py, {**how, "columns": labels})
    cells = functions.over(
        functions.call("pandas.get_dummies", *encoded, *options) + functions.ROW_WINDOW, order="ORDER BY 1"
    )
    kept = [f"__drop({', '.join(encoded)})"] if labels else list(map(sql_name, state.index))
    return DataFrame(state.same_rows(state.frame.select([*kept, f"__unlisted({cells})"]), ColumnNames()))
