"""`groupby` and `resample`."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import EACH_COLUMN, each_column
from callisto_dagster.readers.dataframe.in_memory import combining, functions
from callisto_dagster.readers.dataframe.in_memory.names import (
    ColumnNames,
    Label,
    label_of,
    labels_of,
    sql_name,
)
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas import elementwise
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame
from callisto_dagster.readers.dataframe.pandas.series import UNNAMED, Series
from callisto_dagster.readers.dataframe.python.objects import PythonFunction
from callisto_dagster.readers.dataframe.python.values import (
    CannotFollowError,
    PythonValue,
    describe,
    operation,
)

_OWN_PREFIXES = ("numpy.", "pandas.Series.")
_NOT_FOLLOWED = functions.words(
    """
    filter groups indices ngroups get_group describe corr cov ohlc sample take plot hist pipe fillna asfreq
    """
)


class Grouper(PythonValue):
    """Groups by periods of a column, or of the index."""

    def __init__(self, py: Any, key: Any = None, **how: Any) -> None:
        super().__init__(py)
        self.key, self.how = key, how


def aggregate_with(function: Any, column: Series) -> str:
    """SQL that waits for its window, for an aggregate that is named or given as a function."""
    name = function_name(function)
    if name in elementwise.AGGREGATES:
        return elementwise.aggregate(name, column)
    return fragments.udf(column.py, function, functions.aggregate("Series", "list", column.sql))


def function_name(function: Any) -> str:
    """A function of the user's own is never taken for the aggregate whose name it has."""
    if isinstance(function, PythonFunction):
        is_taken = function.name in (*elementwise.AGGREGATES, *elementwise.ACROSS_ROWS, "rank", "lambda")
        return f"<{function.name}>" if is_taken else function.name
    name = (
        function if isinstance(function, str) else getattr(function, "dotted", getattr(function, "name", ""))
    )
    for prefix in _OWN_PREFIXES:
        name = name.removeprefix(prefix)
    return "size" if name == "len" else str(name)


class GroupBy(PythonValue):
    def __init__(
        self, state: FrameState, by: Any = None, level: Any = None, as_index: bool = True, sort: bool = True,
        dropna: bool = True, group_keys: bool = True, observed: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(state.py)
        if by is None:
            by = [state.index[one] if isinstance(one, int) else one for one in labels_of(level)]
        self.state, self.as_index, self.sort, self.dropna = state, as_index, sort, dropna
        self.keys: dict[Label, str] = {}
        for key in by if isinstance(by, list) else [by]:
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
        """One row for each group. `values` are named aggregates, or a select item that gives many."""
        state, keys = self.state, self.keys
        if isinstance(values, dict) and not keys.keys().isdisjoint(values):
            raise CannotFollowError  # An aggregate has the name of a key.
        items = (
            [values] if isinstance(values, str) else [f"{sql} AS {sql_name(n)}" for n, sql in values.items()]
        )
        source = state.frame
        if self.py.is_true(self.dropna):
            source = state.filtered(" AND ".join(f"NOT {key} IS NULL" for key in keys.values())).frame
        named = [(sql_name(label), sql) for label, sql in keys.items()]
        frame = combining.grouped(source, named, list(map(functions.grouped, items)))

        frame = frame.order(list(map(sql_name, keys))) if self.py.is_true(self.sort) else frame
        names = names or ColumnNames.of(values)
        if self.py.is_true(self.as_index):
            return FrameState(frame, names, list(keys))
        return FrameState(frame, ColumnNames.of(keys).beside(names))

    def single(self, sql: str, name: Label | None) -> Any:
        """A result of one column is a Series, unless the keys are columns too."""
        label = UNNAMED if name is None or name in self.keys else name
        state = self.grouped({label: sql})
        return Series(state, sql_name(label), name) if state.index else DataFrame(state)

    def listed_columns(self) -> list[Label] | None:
        order = self.state.names.order
        others = None if order is None else [label for label in order if label not in self.keys]
        return self.selection or others

    def reduce(self, compute: Callable[[Series], str], *, numbers_only: bool = False) -> Any:
        state, listed = self.state, None if isinstance(self.selection, Series) else self.listed_columns()
        if isinstance(self.selection, Series):
            return self.single(compute(self.selection), self.selection.name)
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
        name = getattr(self.selection, "name", None)
        return self.single(functions.aggregate("Series", "size", ""), name if self.as_index else "size")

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
            given = func if isinstance(func, dict) else dict.fromkeys(self.listed_columns(), func)  # type: ignore[arg-type]
            pairs = _by_column({name: (column(name), how) for name, how in given.items()})
        else:
            return self.reduce(partial(aggregate_with, func))
        return DataFrame(
            self.grouped({label_of(n): aggregate_with(how, one) for n, (one, how) in pairs.items()})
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
