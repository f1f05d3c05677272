"""`pd.col("amount")`: an expression that waits for its frame."""

from collections.abc import Callable
from typing import Any

from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    describe,
    describe_call,
)


class ColumnExpression(PythonValue):
    """`build` does to a frame what was done to this."""

    def __init__(self, py: Evaluator, text: str, build: Callable[[Any], Any]) -> None:
        super().__init__(py)
        self.text, self.build = text, build

    @staticmethod
    def of_name(py: Evaluator, col_name: str) -> "ColumnExpression":
        return ColumnExpression(py, f"pandas.col({describe(col_name)})", lambda df: df.get_item(col_name))

    def describe(self, inner: Callable[[Any], str]) -> str:
        return self.text

    def _then(self, text: str, step: Callable[..., Any], *given: Any) -> "ColumnExpression":
        def build(df: Any) -> Any:
            return step(
                *(one.build(df) if isinstance(one, ColumnExpression) else one for one in (self, *given))
            )

        return ColumnExpression(self.py, describe_call(text, [self, *given], {}), build)

    def get_attribute(self, name: str) -> Any:
        return self._then(name, lambda own: self.py.get_attribute(own, name))

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        if any(isinstance(one, ColumnExpression) for one in keywords.values()):
            raise CannotFollowError
        return self._then(
            describe(dict(keywords)), lambda own, *rest: self.py.call(own, rest, keywords), *args
        )

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        return self._then(f"{symbol} {reflected}", lambda own, one: own.binary(symbol, one, reflected), other)

    def unary(self, symbol: str) -> Any:
        return self._then(symbol, lambda own: own.unary(symbol))
