"""A Series of polars."""

from collections.abc import Callable
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.names import sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.polars import methods, steps
from callisto_dagster.readers.dataframe.polars.expression import Expr, OutputColumn
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    BoundOperation,
    Builtin,
    Keywords,
    PythonValue,
    operation,
)


class Series(PythonValue):
    """An expression over one frame. Its methods are an expression's."""

    type_names = ("Series",)

    def __init__(self, state: FrameState, expr: Expr) -> None:
        super().__init__(state.py)
        self.state, self.expr = state, expr

    def describe(self, inner: Callable[[Any], str]) -> str:
        return self.as_state().described

    def as_expression(self, state: FrameState | None = None) -> Expr:
        own, (output,) = self.state, self.expr.within(self.state)
        if state is not None and state.positions is own.positions and not self.expr.changes_rows:
            return Expr(self.py, [OutputColumn(own.value_in(state, functions.over(output.sql)), output.name)])
        sql = functions.call(
            "Series.values", own.value(functions.over(output.sql)), own.value(functions.first_row([]))
        )
        return Expr(self.py, [OutputColumn(sql + functions.ROW_WINDOW, output.name)])

    def result(self, result: Any) -> Any:
        if isinstance(result, Expr):
            is_fetched = result.is_single
            return (
                Fetched(self.py, self.state.value(functions.grouped(result.within(self.state)[0].sql)))
                if is_fetched
                else Series(self.state, result)
            )
        return (
            _Delegate(self, result)
            if isinstance(result, BoundOperation | Builtin | methods.Accessor)
            else result
        )

    def own(self, value: Any) -> Any:
        return value.as_expression(self.state) if isinstance(value, Series) else value

    def other_attribute(self, name: str) -> Any:
        return self.result(self.expr.get_attribute(name))

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        return self.result(self.expr.binary(symbol, self.own(other), reflected))

    def unary(self, symbol: str) -> Any:
        return self.result(self.expr.unary(symbol))

    def get_item(self, key: Any) -> Any:
        return self.result(methods.aggregated("get", self.expr, key + 0))

    def as_state(self) -> FrameState:
        return steps.select(self.state, [self.expr])

    @operation("to_list", "to_numpy", "__list__")
    def to_list(self) -> Fetched:
        state = self.as_state()
        return Fetched.column(state, sql_name(self.expr.outputs[0].name))


class _Delegate(PythonValue):
    """A method or a namespace of a Series' expression, whose results are Series again."""

    def __init__(self, series: Series, inner: PythonValue) -> None:
        super().__init__(series.py)
        self.series, self.inner = series, inner

    def other_attribute(self, name: str) -> Any:
        return self.series.result(self.inner.get_attribute(name))

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        return self.series.result(self.inner.call(list(map(self.series.own, args)), keywords))
