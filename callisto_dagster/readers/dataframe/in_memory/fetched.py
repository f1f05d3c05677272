"""A number or a list that the job computes from a frame, such as `df.amount.max()`."""

from typing import Any

from callisto_dagster.readers.dataframe.fragments import Scalar
from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.values import PythonValue, Unknown, operation

_ARITHMETIC = ("+", "-", "*", "/", "//", "%", "**")


class Fetched(Scalar):
    """It stays SQL through arithmetic, so that it keeps the columns that it comes from."""

    def __init__(self, py: Evaluator, sql: str, members: str = "") -> None:
        """For a list, `members` is a subquery that gives its items in no order."""
        check_size(len(sql), is_text=True)
        super().__init__(py, sql)
        self.members = members

    @staticmethod
    def row_count(state: FrameState) -> "Fetched":
        return Fetched(state.py, state.value("count(*)"))

    @staticmethod
    def is_empty(state: FrameState) -> "Fetched":
        return Fetched(state.py, f"({state.value('count(*)')} = 0)")

    @staticmethod
    def column(state: FrameState, sql: str, *, is_distinct: bool = False) -> "Fetched":
        listed = state.value(
            functions.grouped(functions.aggregate("Series", "unique" if is_distinct else "list", sql))
        )
        return Fetched(state.py, listed, state.value(sql))

    def get_attribute(self, name: str) -> Any:
        return (
            PythonValue.get_attribute(self, name) if name in self.operations else super().get_attribute(name)
        )

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if symbol not in _ARITHMETIC or self.members or not isinstance(other, int | float | Unknown):
            return NotImplemented
        operands = (self.sql, functions.constant(self.py, other))
        return Fetched(self.py, functions.operator(symbol, *(operands[::-1] if reflected else operands)))

    @operation("item", "tolist", "to_list", "__float__", "__list__", "__set__")
    def itself(self) -> "Fetched":
        return self

    @operation("__int__")
    def truncated(self) -> "Fetched":
        return Fetched(self.py, functions.call("builtins.int", self.sql))

    @operation("round", "__round__")
    def rounded(self, digits: Any = 0) -> "Fetched":
        return Fetched(
            self.py, functions.call("builtins.round", self.sql, functions.constant(self.py, digits))
        )
