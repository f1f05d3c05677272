"""`groupby` and `resample`."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import EACH_COLUMN, each_column
from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.names import (
    ColumnNames,
    Label,
    label_of,
    labels_of,
    sql_name,
)
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas import accessors, elementwise, rows
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame
from callisto_dagster.readers.dataframe.pandas.series import UNNAMED, Series
from callisto_dagster.readers.dataframe.python.values import (
    Builtin,
    CannotFollowError,
    Value,
    describe,
    operation,
)

_OWN_PREFIXES = ("numpy.", "pandas.Series.")


class Grouper(Value):
    """Groups by periods of a column, or of the index."""

    def __init__(self, py: Any, key: Any = None, **how: Any) -> None:
        super().__init__(py)
        self.key, self.how = key, how


class Figures(Value):
    """`pd.Series({...})` of single values, which a function returns for one group."""

    def __init__(self, py: Any, values: dict[Any, Any]) -> None:
        super().__init__(py)
        self.values = values


def aggregate_with(function: Any, column: Series) -> str:
    """SQL that waits for its window, for an aggregate that is named or given as a function."""
    name = function_name(function)
    if name in elementwise.AGGREGATES:
        return elementwise.aggregate(name, column)
    return fragments.udf(column.py, function, functions.aggregate("Series", "list", column.sql))


def function_name(function: Any) -> str:
    name = (
        function
        if isinstance(function, str)
        else getattr(function, "dotted", None) or getattr(function, "name", "")
    )
    for prefix in _OWN_PREFIXES:
        name = name.removeprefix(prefix)
    is_users = type(function).__name__ == "Function"
    return (
        f"<{name}>"
        if is_users and name in (*elementwise.AGGREGATES, "lambda")
        else {"len": "size"}.get(name, name)
    )


class GroupBy(Value):
    def __init__(
        self, state: FrameState, by: Any = None, level: Any = None, as_index: bool = True, sort: bool = True,
        dropna: bool = True, group_keys: bool = True, observed: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(state.py)
        levels = (
            [state.index[one] if isinstance(one, int) else one for one in labels_of(level or 0)]
            if by is None
            else []
        )
        self.state, self.as_index, self.sort, self.dropna = state, as_index, sort, dropna
        self.keys: dict[Label, str] = {}
        for key in levels or (by if isinstance(by, list) else [by]):
            self.add_key(key)
        self.selection: Any = None  # a list of names, or one Series
        self.py.note_detail(
            "which categories a grouping keeps", None if observed is None else describe(observed)
        )

    def add_key(self, key: Any) -> None:
        state = self.state
        if isinstance(key, Grouper):
            column = (
                Series.of_index(state) if key.key is None else Series.of_column(state, key.key, in_index=True)
            )
            key = elementwise.called("pandas.Grouper", "", column, **key.how) if key.how else column
        column = key if isinstance(key, Series) else Series.of_column(state, label_of(key), in_index=True)
        label = (
            column.name if column.name is not None else f"level_{len(self.keys)}" if self.keys else "index"
        )
        if label in self.keys:
            raise CannotFollowError
        self.keys[label] = column.within(state)

    def describe(self, inner: Callable[[Any], str]) -> str:
        how = [list(self.keys.items()), self.selection, self.as_index, self.sort, self.dropna]
        return f"{self.state.described}.groupby({inner(how)})"

    @property
    def partition(self) -> list[str]:
        return [*self.keys.values(), *([] if self.py.is_true(self.dropna) else ["'with missing keys'"])]

    def get_item(self, key: Any) -> "GroupBy":
        chosen = copy(self)
        chosen.selection = (
            labels_of(key)
            if isinstance(key, list)
            else Series.of_column(self.state, label_of(key), in_index=True)
        )
        self.state.columns(key if isinstance(key, list) else (), in_index=True)
        return chosen

    def other_attribute(self, name: str) -> Any:
        if name in _NOT_FOLLOWED or isinstance(self.selection, Series):
            return super().other_attribute(name)
        return self.get_item(name)

    def grouped(self, values: dict[Label, str] | str, names: ColumnNames | None = None) -> FrameState:
        """One row for each group. `values` are aggregates by their names, or a select item that gives many."""
        state, keys = self.state, self.keys
        items = (
            [values] if isinstance(values, str) else [f"{sql} AS {sql_name(n)}" for n, sql in values.items()]
        )
        source = state.frame
        if self.py.is_true(self.dropna):
            source = state.filtered(" AND ".join(f"NOT {key} IS NULL" for key in keys.values())).frame
        if any(map(functions.has_window, keys.values())):
            source = source.with_columns({sql_name(label): sql for label, sql in keys.items()})
            keys = {label: sql_name(label) for label in keys}
        frame = source.group(
            [f"{sql} AS {sql_name(n)}" for n, sql in keys.items()], list(map(functions.grouped, items))
        )
        frame = frame.order(list(map(sql_name, keys))) if self.py.is_true(self.sort) else frame
        names = names or ColumnNames.of(values)
        if self.py.is_true(self.as_index):
            return FrameState(frame, names, list(keys))
        return FrameState(frame, ColumnNames.of(keys).beside(names))

    def _single(self, sql: str, name: Label | None) -> Any:
        """A result of one column is a Series, unless the keys are columns too."""
        label = UNNAMED if name is None or name in self.keys else name
        state = self.grouped({label: sql})
        return Series(state, sql_name(label), name) if state.index else DataFrame(state)

    def _listed(self) -> list[Label] | None:
        order = self.state.names.order
        return self.selection or (order and [label for label in order if label not in self.keys])  # type: ignore[return-value]

    def reduce(self, compute: Callable[[Series], str], *, numbers_only: bool = False) -> Any:
        state, listed = self.state, None if isinstance(self.selection, Series) else self._listed()
        if isinstance(self.selection, Series):
            return self._single(compute(self.selection), self.selection.name)
        if listed is not None and not (numbers_only and self.selection is None):
            return DataFrame(
                self.grouped({n: compute(Series.of_column(state, n, in_index=True)) for n in listed})
            )
        template = functions.grouped(compute(Series(state, EACH_COLUMN)))
        others = list(map(sql_name, [*self.keys, *state.index]))
        item = each_column(template, excluding=others, types=["number", "boolean"] if numbers_only else [])
        return DataFrame(self.grouped(item, state.names.unlisted()))

    @operation()
    def size(self) -> Any:
        name = (
            self.selection.name if isinstance(self.selection, Series) else None if self.as_index else "size"
        )
        return self._single(functions.aggregate("Series", "size", ""), name if self.as_index else "size")

    @operation("agg", "aggregate")
    def agg(self, func: Any = None, /, **named: Any) -> Any:
        def column(name: Any) -> Series:
            return Series.of_column(self.state, label_of(name), in_index=True)

        own = self.selection if isinstance(self.selection, Series) else None
        func = named.pop("func") if func is None and list(named) == ["func"] else func
        if func is None:
            pairs = {name: (own, how) if own else (column(how[0]), how[1]) for name, how in named.items()}
        elif named or "**" in named:
            raise CannotFollowError
        elif isinstance(func, list) and own:
            pairs = {function_name(one): (own, one) for one in func}
        elif isinstance(func, list | dict):
            given = func if isinstance(func, dict) else dict.fromkeys(self._listed(), func)  # type: ignore[arg-type]
            pairs = _by_column({name: (column(name), how) for name, how in given.items()})
        else:
            return self.reduce(partial(aggregate_with, func))
        return DataFrame(
            self.grouped({label_of(n): aggregate_with(how, one) for n, (one, how) in pairs.items()})
        )

    def same_rows(self, compute: Callable[[Series], Series]) -> Any:
        if isinstance(self.selection, Series):
            return compute(self.selection)
        listed = self._listed()
        if listed is None:
            raise CannotFollowError
        state = self.state.selecting(listed)
        return DataFrame(
            state.with_columns({n: compute(Series.of_column(self.state, n)).within(state) for n in listed})
        )

    @operation()
    def transform(self, func: Any, /, *args: Any, **keywords: Any) -> Any:
        name = function_name(func)
        if name in (*elementwise.ACROSS_ROWS, "rank"):
            return _across_rows(name, self, *args, **keywords)

        def compute(column: Series) -> Series:
            sql = functions.over(aggregate_with(func, column), self.partition)
            is_plain = name in elementwise.AGGREGATES and not (args or keywords)
            return (
                column.with_sql(sql)
                if is_plain
                else elementwise.called(
                    "GroupBy.transform", "", column.with_sql(sql), column, *args, **keywords
                )
            )

        return self.same_rows(compute)

    @operation()
    def cumcount(self, ascending: bool = True) -> Series:
        state = self.state if ascending else self.state.sorted(["'reversed'"])
        return Series(state, f"({functions.first_row(self.partition)} - 1)")

    @operation()
    def ngroup(self) -> Series:
        sql = functions.call("GroupBy.ngroup", functions.constant(self.py, self.sort), *self.partition)
        return Series(self.state, functions.over(sql + functions.ROW_WINDOW))

    def some_rows(self, kind: str, n: Any = 5) -> DataFrame:
        if self.selection is not None:
            raise CannotFollowError
        state = self.state.sorted(["'reversed'"]) if kind == "tail" else self.state
        position, bound = functions.first_row(self.partition), functions.constant(self.py, n)
        return DataFrame(
            state.filtered(f"{position} = {bound} + 1" if kind == "nth" else f"{position} <= {bound}")
        )

    def extreme_rows(self, name: str) -> Series:
        """`df.loc[df.groupby(key)[column].idxmax()]` keeps one row of each group."""
        picked = self.reduce(lambda column: elementwise.aggregate(name, column))
        labels = rows.Labels(picked.state, picked.sql)
        labels.choice = picked.state.value(picked.sql)
        return labels

    @operation()
    def apply(self, func: Any, include_groups: bool = True) -> Any:
        """Follows a function that reduces a group to figures. It is given a frame that stands for any one group."""
        if isinstance(self.selection, Series) and function_name(func) in ("list", "set", "tuple", "join"):
            return self.agg(func)
        group = DataFrame(self.state.picked(functions.call("GroupBy.apply", *self.partition)))
        chosen = self.selection
        given = (
            Series(group.state, chosen.row_wise_sql(), chosen.name)
            if isinstance(chosen, Series)
            else group.get_item(chosen)
            if chosen
            else group
        )
        result = self.py.call(func, [given])
        if isinstance(result, Fetched):
            return self._single(f"any_value({result.sql})", getattr(chosen, "name", None))
        values = {label_of(name): functions.constant(self.py, one) for name, one in result.values.items()}
        return DataFrame(self.grouped({name: f"any_value({sql})" for name, sql in values.items()}))

    @operation()
    def value_counts(self, normalize: bool = False, dropna: bool = True) -> Any:
        both = copy(self)
        both.keys, both.selection = {**self.keys, self.selection.name: self.selection.sql}, None
        return counted(both, normalize, dropna, list(map(sql_name, self.keys)))

    @operation()
    def resample(self, rule: Any, on: Any = None, **how: Any) -> "GroupBy":
        both = copy(self)
        both.keys = dict(self.keys)
        both.add_key(Grouper(self.py, on, freq=rule, **how))
        return both


_NOT_FOLLOWED = frozenset(
    [
        "filter",
        "groups",
        "indices",
        "ngroups",
        "get_group",
        "describe",
        "corr",
        "cov",
        "ohlc",
        "sample",
        "take",
        "plot",
        "hist",
        "pipe",
        "fillna",
        "asfreq",
    ]
)


def _by_column(given: dict[Any, tuple[Series, Any]]) -> dict[Any, tuple[Series, Any]]:
    """If any column has a list of aggregates, each result is named by a pair."""
    if not any(isinstance(how, list) for _, how in given.values()):
        return given
    return {
        (str(name), function_name(one)): (column, one)
        for name, (column, how) in given.items()
        for one in (how if isinstance(how, list) else [how])
    }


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
    return groups.same_rows(lambda one: elementwise.across_rows(name, one, groups.partition, args, keywords))


def _rolling(kind: str, groups: GroupBy, /, *args: Any, **keywords: Any) -> accessors.Rolling:
    return accessors.rolling(kind, groups.selection, groups.partition, args, keywords)


GroupBy.operations |= {
    **{name: partial(_reduced, name) for name in elementwise.AGGREGATES if name != "size"},
    **{name: partial(_across_rows, name) for name in (*elementwise.ACROSS_ROWS, "rank")},
    **{name: partial(_rolling, name) for name in ("rolling", "expanding", "ewm")},
    **{name: lambda groups, n=5, kind=name: groups.some_rows(kind, n) for name in ("head", "tail", "nth")},
    **{name: lambda groups, name=name: groups.extreme_rows(name) for name in ("idxmax", "idxmin")},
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
