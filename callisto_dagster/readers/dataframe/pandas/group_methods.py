"""What a grouping does beside aggregating: windows, picking rows, functions of a group, and counting."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.names import label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.pandas import accessors, elementwise, rows
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame
from callisto_dagster.readers.dataframe.pandas.grouping import GroupBy, Grouper, aggregate_with, function_name
from callisto_dagster.readers.dataframe.pandas.series import Series
from callisto_dagster.readers.dataframe.python.values import Builtin, CannotFollowError, PythonValue


class Figures(PythonValue):
    """`pd.Series({...})` of single values, which a function returns for one group."""

    def __init__(self, py: Any, values: dict[Any, Any]) -> None:
        super().__init__(py)
        self.values = values


def _same_rows(groups: GroupBy, compute: Callable[[Series], Series]) -> Any:
    if isinstance(groups.selection, Series):
        return compute(groups.selection)
    listed = groups.listed_columns()
    if listed is None:
        raise CannotFollowError
    state = groups.state.selecting(listed)
    values = {label: compute(Series.of_column(groups.state, label)).within(state) for label in listed}
    return DataFrame(state.with_columns(values))


def _transform(groups: GroupBy, func: Any, /, *args: Any, **keywords: Any) -> Any:
    name = function_name(func)
    if name in (*elementwise.ACROSS_ROWS, "rank"):
        return _across_rows(name, groups, *args, **keywords)

    def compute(column: Series) -> Series:
        result = column.with_sql(functions.over(aggregate_with(func, column), groups.partition))
        if name in elementwise.AGGREGATES and not (args or keywords):
            return result
        return elementwise.called("GroupBy.transform", "", result, column, *args, **keywords)

    return _same_rows(groups, compute)


def _cumcount(groups: GroupBy, ascending: bool = True) -> Series:
    state = groups.state if ascending else groups.state.sorted(["'reversed'"])
    return Series(state, f"({functions.first_row(groups.partition)} - 1)")


def _ngroup(groups: GroupBy) -> Series:
    sql = functions.call("GroupBy.ngroup", functions.constant(groups.py, groups.sort), *groups.partition)
    return Series(groups.state, functions.over(sql + functions.ROW_WINDOW))


def _some_rows(kind: str, groups: GroupBy, /, n: Any = 5) -> DataFrame:
    if groups.selection is not None:
        raise CannotFollowError
    state = groups.state.sorted(["'reversed'"]) if kind == "tail" else groups.state
    position, bound = functions.first_row(groups.partition), functions.constant(groups.py, n)
    return DataFrame(
        state.filtered(f"{position} = {bound} + 1" if kind == "nth" else f"{position} <= {bound}")
    )


def _extreme_rows(name: str, groups: GroupBy) -> Series:
    """`df.loc[df.groupby(key)[column].idxmax()]` keeps one row of each group."""
    picked = groups.reduce(lambda column: elementwise.aggregate(name, column))
    labels = rows.Labels(picked.state, picked.sql)
    labels.choice = picked.state.value(picked.sql)
    return labels


def _apply(groups: GroupBy, func: Any, include_groups: bool = True) -> Any:
    """Follows a function that reduces a group to figures. It gets a frame that stands for any one group."""
    py, chosen = groups.py, groups.selection
    if isinstance(chosen, Series) and function_name(func) in ("list", "set", "tuple", "join"):
        return groups.agg(func)
    group = DataFrame(groups.state.picked(functions.call("GroupBy.apply", *groups.partition)))
    group.assigned["name"] = Fetched(
        py, group.state.value(functions.call("GroupBy.name", *groups.keys.values()))
    )
    if isinstance(chosen, Series):
        result = py.call(func, [Series(group.state, chosen.row_wise_sql(), chosen.name)])
    else:
        result = py.call(func, [group.get_item(chosen) if chosen else group])
    if isinstance(result, Fetched):
        return groups.single(f"any_value({result.sql})", getattr(chosen, "name", None))
    values = {label_of(name): functions.constant(py, one) for name, one in result.values.items()}
    return DataFrame(groups.grouped({name: f"any_value({sql})" for name, sql in values.items()}))


def _value_counts(groups: GroupBy, normalize: bool = False, dropna: bool = True) -> Any:
    both = copy(groups)
    both.keys, both.selection = {**groups.keys, groups.selection.name: groups.selection.sql}, None
    return counted(both, normalize, dropna, list(map(sql_name, groups.keys)))


def _resample(groups: GroupBy, rule: Any, on: Any = None, **how: Any) -> GroupBy:
    both = copy(groups)
    both.keys = dict(groups.keys)
    both.add_key(Grouper(groups.py, on, freq=rule, **how))
    return both


def counted(groups: GroupBy, normalize: bool, dropna: bool, within: list[str]) -> Any:
    groups.dropna = dropna
    state = groups.grouped({"count": functions.aggregate("Series", "size", "")})
    count = sql_name("count")
    if normalize:
        share = f"{count} / {functions.over(f'sum({count}){functions.ROW_WINDOW}', within)}"
        state = state.with_columns({"count": share}).renaming({"count": "proportion"})
    label = "proportion" if normalize else "count"
    state = state.sorted([sql_name(label), "FALSE"])
    return Series(state, sql_name(label), label) if state.index else DataFrame(state)


def _reduced(name: str, groups: GroupBy, /, *args: Any, numeric_only: bool = False, **keywords: Any) -> Any:
    return groups.reduce(
        lambda one: elementwise.aggregate(name, one, args, keywords), numbers_only=numeric_only
    )


def _across_rows(name: str, groups: GroupBy, /, *args: Any, **keywords: Any) -> Any:
    return _same_rows(
        groups, lambda one: elementwise.across_rows(name, one, groups.partition, args, keywords)
    )


def _rolling(kind: str, groups: GroupBy, /, *args: Any, **keywords: Any) -> accessors.Rolling:
    return accessors.rolling(kind, groups.selection, groups.partition, args, keywords)


GroupBy.operations |= {
    **{name: partial(_reduced, name) for name in elementwise.AGGREGATES if name != "size"},
    **{name: partial(_across_rows, name) for name in (*elementwise.ACROSS_ROWS, "rank")},
    **{name: partial(_rolling, name) for name in ("rolling", "expanding", "ewm")},
    **{name: partial(_some_rows, name) for name in ("head", "tail", "nth")},
    **{name: partial(_extreme_rows, name) for name in ("idxmax", "idxmin")},
    "transform": _transform,
    "cumcount": _cumcount,
    "ngroup": _ngroup,
    "apply": _apply,
    "value_counts": _value_counts,
    "resample": _resample,
    "unique": lambda groups: groups.agg(Builtin(groups.py, "unique", list)),
}


def _of_series(series: Series, /, *args: Any, **keywords: Any) -> GroupBy:
    groups = GroupBy(series.state, *args, **keywords)
    groups.selection = series
    return groups


def _periods(owner: Any, /, rule: Any, on: Any = None, **how: Any) -> Any:
    return type(owner).operations["groupby"](owner, Grouper(owner.py, on, freq=rule, **how))


DataFrame.operations |= {
    "groupby": lambda df, /, *args, **keywords: GroupBy(df.state, *args, **keywords),
    "resample": _periods,
    "value_counts": lambda df, subset=None, normalize=False, dropna=True: counted(
        GroupBy(df.state, labels_of(subset or df.state.names.order)), normalize, dropna, []
    ),
}
Series.operations |= {
    "groupby": _of_series,
    "resample": _periods,
    "value_counts": lambda series, normalize=False, dropna=True: counted(
        GroupBy(series.state, series), normalize, dropna, []
    ),
}
