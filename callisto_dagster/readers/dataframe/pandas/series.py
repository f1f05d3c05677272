"""A Series: an expression over a frame as it was when the Series was taken from it."""

from collections.abc import Callable, Iterable
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.names import ColumnNames, Label, label_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas.deferred import ColumnExpression
from callisto_dagster.readers.dataframe.python.libraries import External
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.objects import Partial, PythonFunction
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    Method,
    PythonValue,
    attribute,
    describe,
    operation,
)

# The column of a Series that has no name.
UNNAMED = 0
_OF_TIMES = functions.words(
    "year quarter month day hour minute date dayofweek weekday strftime to_period floor"
)


class PandasObject(PythonValue):
    """Its methods are spread over several modules, which register them with `method`."""

    state: FrameState

    @classmethod
    def method(cls, *names: str) -> Callable[[Method], Method]:
        def register(function: Method) -> Method:
            cls.operations.update(dict.fromkeys(names, function))
            return function

        return register

    def run_operation(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        """Adds `inplace` and `copy` to every method, but those whose keywords name columns."""
        if name in ("assign", "agg", "aggregate", "pipe", "apply"):
            return super().run_operation(name, *args, **keywords)
        keywords.pop("copy", None)
        is_in_place = self.py.is_true(keywords.pop("inplace", False))
        result = super().run_operation(name, *args, **keywords)
        return self.become(result) if is_in_place else result

    def become(self, other: Any) -> None:
        raise NotImplementedError

    @operation()
    def pipe(self, func: Any, /, *args: Any, **keywords: Any) -> Any:
        if isinstance(func, tuple):
            return self.py.call(func[0], args, {**keywords, func[1]: self})
        return self.py.call(func, [self, *args], keywords)

    @attribute()
    def empty(self) -> Fetched | bool:
        return self.state.names.order == () or Fetched.is_empty(self.state)

    def resolved(self, value: Any) -> Any:
        """Many arguments may be a function of the object itself."""
        if isinstance(value, ColumnExpression):
            return value.build(self)
        is_function = isinstance(value, PythonFunction | Partial) or (
            isinstance(value, External) and not value.is_inert
        )
        return self.py.call(value, [self]) if is_function else value


class Series(PandasObject):
    type_names = ("Series",)

    def __init__(self, state: FrameState, sql: str, name: Label | None = None) -> None:
        super().__init__(state.py)
        check_size(len(sql), is_text=True)
        self.state, self.sql, self.name = state, sql, name
        self.is_array = False  # a numpy array, whose rows are matched by position
        self.negation: str | None = None
        # For `duplicated()`: the frame without those rows, and whether this mask is the one that keeps it.
        self.deduplicated: tuple[Callable[[], FrameState], bool] | None = None
        self.write_back: Callable[[Series], None] | None = None  # to the frame whose column it is
        self.rename_back: Callable[[Any], None] | None = None  # to the frame whose index it is
        self.as_method: Callable[[Arguments, Keywords], Any] | None = None  # if it was read as `df.name`
        self.has_group_keys = False  # a rolling window over groups puts their keys in its index

    @staticmethod
    def of_column(state: FrameState, label: Label, *, in_index: bool = False) -> "Series":
        return Series(state, state.column(label, in_index=in_index), label)

    @staticmethod
    def of_index(state: FrameState) -> "Series":
        if len(state.index) > 1:
            raise CannotFollowError
        index = Series(state, index_keys(state)[0], state.index[0] if state.index else None)
        index.is_array = True
        return index

    def describe(self, inner: Callable[[Any], str]) -> str:
        return self.as_state(UNNAMED if self.name in self.state.index else None).described

    def other_attribute(self, name: str) -> Any:
        """An index of times has the attributes that a column has under `dt`."""
        if self.is_array and name in _OF_TIMES:
            return self.get_attribute("dt").get_attribute(name)
        return super().other_attribute(name)

    def as_state(self, name: Label | None = None) -> FrameState:
        """A frame of the index and this one column."""
        label = next(one for one in (name, self.name, UNNAMED) if one is not None)
        if label in self.state.index:
            raise CannotFollowError
        items = [*map(sql_name, self.state.index), f"{self.sql} AS {sql_name(label)}"]
        return self.state.same_rows(self.state.frame.select(items), ColumnNames.of([label]))

    def with_sql(self, sql: str) -> "Series":
        result = Series(self.state, sql, self.name)
        result.is_array = self.is_array
        return result

    def within(self, state: FrameState) -> str:
        """Its SQL as a column of that frame. pandas matches the rows by their labels."""
        own = self.state
        is_in_step = own.positions is state.positions and (
            self.is_array or (own.is_numbered and state.is_numbered)
        )
        if is_in_step or (not self.is_array and state.labels[: len(own.labels)] == own.labels):
            return own.value_in(state, self.sql)
        if not self.is_array and own.labels[0] is state.labels[0]:
            return own.value(self.sql)
        if self.is_array or not own.index or len(own.index) != len(state.index):
            how = describe([self.is_array, own.is_numbered, state.is_numbered])
            self.py.effect("a match of two frames' rows by their index or position", how)
            position = functions.first_row([])
            return functions.choice([(f"{position} = {own.value(position)}", own.value(self.sql))], "NULL")
        return self.looked_up(index_keys(state))

    def looked_up(self, keys: list[str]) -> str:
        """Its value in the row whose index equals these expressions of another frame."""
        pairs = zip(keys, index_keys(self.state), strict=True)
        test = " AND ".join(f"{key} = {self.state.value(own)}" for key, own in pairs)
        return functions.choice([(test, self.state.value(self.sql))], "NULL")

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if isinstance(other, PandasObject) and not isinstance(other, Series):
            return NotImplemented
        if symbol == "!=":
            return self.binary("==", other, reflected).unary("~")
        state = common_state([self, other])
        operands = [operand(state, one) for one in ((other, self) if reflected else (self, other))]
        if symbol in ("+", "-", "*", "/"):
            operands = list(map(state.untyped, operands))
        result = Series(state, functions.operator(symbol, *operands))
        result.name = None if isinstance(other, Series) and other.name != self.name else self.name
        result.is_array = self.is_array and getattr(other, "is_array", True)
        return result

    def unary(self, symbol: str) -> "Series":
        if symbol != "~":
            return self.with_sql(f"(-{self.sql})" if symbol == "-" else self.sql)
        # A comparison with a missing value is false in pandas, so its negation is true.
        result = self.with_sql(self.negation or f"({self.sql} IS NOT TRUE)")
        result.negation = self.sql
        result.deduplicated = self.deduplicated and (self.deduplicated[0], not self.deduplicated[1])
        return result

    def get_item(self, key: Any) -> Any:
        if isinstance(key, Series):
            return Series(self.state.filtered(key.within(self.state)), self.row_wise_sql(), self.name)
        found = self.state.filtered(f"{index_keys(self.state)[0]} = {operand(self.state, label_of(key))}")
        return Fetched(self.py, found.value(self.row_wise_sql()))

    def row_wise_sql(self) -> str:
        """Its SQL for a frame that is made from its own by leaving out or moving rows."""
        return self.state.row_value(self.sql) if functions.has_window(self.sql) else self.sql

    def set_item(self, key: Any, value: Any) -> None:
        if not isinstance(key, Series):
            raise CannotFollowError
        branch = (key.within(self.state), operand(self.state, value))
        self.become(self.with_sql(functions.choice([branch], self.sql)))

    def set_attribute(self, name: str, value: Any) -> None:
        if name != "name":
            raise CannotFollowError
        self.name = label_of(value)
        if self.rename_back:
            self.rename_back(value)

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        if self.as_method is None:
            raise CannotFollowError
        return self.as_method(args, keywords)

    def become(self, other: Any) -> None:
        self.state, self.sql, self.name = other.state, other.sql, other.name
        self.negation = self.deduplicated = None
        if self.write_back:
            self.write_back(self)
        elif self.rename_back:
            raise CannotFollowError

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        result = super().unfollowed(name, args, keywords)
        if keywords.get("inplace") or name in ("__setitem__", "__setattr__", "update"):
            self.become(self.with_sql(functions.constant(self.py, result)))
        return result

    def truth(self) -> bool | None:
        return None


def index_keys(state: FrameState) -> list[str]:
    if state.index:
        return list(map(sql_name, state.index))
    position = functions.first_row([])
    return [position if state.is_numbered else functions.call("pandas.Index", position)]


def operand(state: FrameState, value: Any) -> str:
    """Any value, as a column of this frame."""
    if isinstance(value, ColumnExpression):
        raise CannotFollowError
    return value.within(state) if isinstance(value, Series) else functions.constant(state.py, value)


def common_state(values: Iterable[Any]) -> FrameState:
    """Where several Series meet: in the latest frame that has the rows of all."""
    series = [value for value in values if isinstance(value, Series)]
    related = [one.state for one in series if one.state.labels[0] is series[0].state.labels[0]]
    return min(related, key=lambda state: (len(state.labels), -state.frame.number))
