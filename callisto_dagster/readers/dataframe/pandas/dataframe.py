"""A DataFrame: its index, its items and its attributes. Other modules add its methods."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import EACH_COLUMN
from callisto_dagster.readers.dataframe.in_memory import functions, renaming
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.frames import InMemoryFrame
from callisto_dagster.readers.dataframe.in_memory.names import (
    ColumnNames,
    Label,
    label_of,
    labels_of,
    sql_name,
)
from callisto_dagster.readers.dataframe.in_memory.state import TESTED_TYPE, FrameState
from callisto_dagster.readers.dataframe.pandas import attributes
from callisto_dagster.readers.dataframe.pandas.accessors import Parts
from callisto_dagster.readers.dataframe.pandas.column_index import ColumnIndex, chosen_names
from callisto_dagster.readers.dataframe.pandas.series import PandasObject, Series, index_keys, operand
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    Unknown,
    attribute,
    operation,
)

_MUTATING = ("__setitem__", "__delitem__", "__setattr__", "insert", "pop", "update", "isetitem")
_CHAINED = "the way in which columns are assigned (pandas 3 ignores a chained assignment)"


class DataFrame(PandasObject, InMemoryFrame):
    type_names = ("DataFrame",)

    def __init__(self, state: FrameState) -> None:
        super().__init__(state)
        self.assigned: dict[str, Any] = {}  # the attributes that the job has set on it
        self.py.note_detail(_CHAINED, None)

    def stored(
        self, index: Any, label: Any = None, unnamed: Sequence[str] = ("index", "level_0")
    ) -> FrameState:
        """What a writer stores. With `index=None`, that includes the index only if it has a name."""
        state = self.state
        if not (state.index if index is None else self.py.is_true(index)):
            return state.same_rows(state.without_index)
        if label is not None or state.index:
            named = state if label is None else with_index_names(state, label)
            keys = ", ".join(map(sql_name, named.index))
            frame = named.frame.select([keys, f"__drop({keys})"])
            return FrameState(frame, ColumnNames.of(named.index).beside(named.names))
        frame = state.frame.select(
            [f"__first_free({index_keys(state)[0]}, {', '.join(map(sql_name, unnamed))})", "*"]
        )
        free = [name for name in unnamed if name not in state.names.spelled.values()]
        return FrameState(frame, ColumnNames.of(free[:1]).beside(state.names))

    def become(self, other: Any) -> None:
        self.state = other.state

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        result = super().unfollowed(name, args, keywords)
        if keywords.get("inplace") or name in _MUTATING:
            self.state = FrameState.of_unknown(result)
        return result

    def other_attribute(self, name: str) -> Any:
        if name in attributes.INSPECTING:
            return self.inspected(name)
        if name in attributes.NOT_FOLLOWED or name.startswith("__"):
            return super().other_attribute(name)
        if name in self.assigned and name.lower() not in self.state.names.spelled:
            return self.assigned[name]
        state, frame, spelled = self.state, self.state.frame, dict(self.state.names.spelled)
        column = self.get_item(name)

        def as_method(args: Arguments, keywords: Keywords) -> Any:
            """It was a method that a plugin adds, and so the frame need have no such column."""
            state.frame.is_imported |= state.frame is not frame
            state.frame, state.names = frame, replace(state.names, spelled=spelled)
            return self.unfollowed(name, args, keywords)

        column.as_method = as_method
        return column

    def set_attribute(self, name: str, value: Any) -> None:
        state = self.state
        if name == "columns":
            self.state = renaming.with_names(state, value)
        elif name == "index":
            keyed = state.with_index({value.name or "index": value.within(state)})
            self.state = keyed.relabelled(keyed.frame, keyed.names, keyed.index)
        else:
            self.assigned[name] = value
            if state.has(name) is not False:  # pandas sets a column this way only if it exists already.
                self.state = state.with_existing({name: single(state, value)})

    @attribute()
    def columns(self) -> ColumnIndex:
        return ColumnIndex(self.state)

    @attribute()
    def index(self) -> Series:
        index = Series.of_index(self.state)
        index.rename_back = lambda name: self.become(DataFrame(with_index_names(self.state, name)))
        return index

    @attribute()
    def dtypes(self) -> Unknown:
        return Unknown(self.py, TESTED_TYPE, is_inert=True)

    @attribute()
    def shape(self) -> tuple[Fetched, Any]:
        return self.length(), self.columns().length()

    def items(self) -> list[Any] | None:
        return self.columns().items()

    def truth(self) -> bool | None:
        return None

    @operation("copy")
    def copied(self, deep: bool = True) -> FrameState:
        return self.state

    @operation("__list__")
    def listed(self) -> Any:
        return self.items()

    def get_item(self, key: Any) -> Any:
        key, state = self.resolved(key), self.state
        if isinstance(key, Series):
            return DataFrame(masked(state, key))
        if isinstance(key, slice):
            return DataFrame(sliced(state, key))
        if isinstance(key, EachName) and key.is_single and not key.renaming:
            return Series(state, EACH_COLUMN)
        if isinstance(key, list | ColumnIndex):
            return DataFrame(chosen_names(state, key))
        label = label_of(key)
        if any(isinstance(one, tuple) and one[0] == label for one in state.names.order or ()):
            raise CannotFollowError  # several columns under one heading
        column = Series.of_column(state, label)
        column.write_back = lambda changed: self._write_back(label, changed)
        return column

    def _write_back(self, label: Label, changed: Series) -> None:
        self.py.note_detail(_CHAINED, "chained")
        self.set_item(label, changed)

    def set_item(self, key: Any, value: Any) -> None:
        state = self.state
        if state.names.order == () and not state.index and isinstance(value, Series):
            state = value.state.selecting([])  # An empty frame takes its rows from its first column.
        if each := EachName.named(self.py, key):
            self.state = _set_each(state, each, operand(state, value))
        elif isinstance(key, list | ColumnIndex):
            self.state = _set_many(state, key, value)
        else:
            self.state = state.with_columns({label_of(key): single(state, value)})

    def delete_item(self, key: Any) -> None:
        self.state = self.state.dropping([label_of(key)], must_exist=True)

    def each_column(self, compute: Callable[[Series], Any]) -> FrameState:
        state = self.state
        if state.names.order is not None:
            results = {label: compute(Series.of_column(state, label)) for label in state.names.order}
            result = state.with_columns({label: _column(one).within(state) for label, one in results.items()})
        else:
            template = _column(compute(Series(state, EACH_COLUMN))).within(state)
            result = state.same_rows(state.frame.each(template, excluding=list(map(sql_name, state.index))))
        result.each = compute
        return result

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if isinstance(other, PandasObject | list | tuple | dict):
            raise CannotFollowError  # pandas matches these with the columns, by name or position.
        return DataFrame(self.each_column(lambda column: column.binary(symbol, other, reflected)))

    def unary(self, symbol: str) -> "DataFrame":
        return DataFrame(self.each_column(lambda column: column.unary(symbol)))

    def is_beside(self, state: FrameState) -> bool:
        """Whether it has a row for each row of that frame."""
        own = self.state
        is_in_step = own.positions is state.positions and own.is_numbered and state.is_numbered
        return is_in_step or state.labels[: len(own.labels)] == own.labels


def _column(result: Any) -> Series:
    if not isinstance(result, Series):
        raise CannotFollowError
    return result


def with_index_names(state: FrameState, names: Any) -> FrameState:
    return state.with_index(dict(zip(labels_of(names), index_keys(state), strict=True)))


def single(state: FrameState, value: Any) -> str:
    """What is assigned to one column, which may be a frame of one column."""
    if isinstance(value, DataFrame) and len(order := value.state.names.order or ()) == 1:
        value = value.get_item(order[0])
    return operand(state, value)


def _set_each(state: FrameState, each: EachName, template: str) -> FrameState:
    frame = state.frame
    if each.renaming:
        return state.same_rows(frame.select(["*", each.item(frame, template, each)]), ColumnNames())
    return state.same_rows(frame.each(template, **each.selection(frame)))


def _set_many(state: FrameState, key: Any, value: Any) -> FrameState:
    names = state.py.items(key) or []
    order = value.state.names.order if isinstance(value, DataFrame) else None
    if any(isinstance(name, EachName) for name in names):
        if not value.is_beside(state):
            raise CannotFollowError
        return state.same_rows(state.frame.select([f"__overlay(__columns_of({value.state.without_index}))"]))
    labels = labels_of(names)
    if order is not None:
        values = [operand(state, value.get_item(label)) for label in order]
    elif isinstance(value, Parts):
        values = [operand(state, value.get_item(at)) for at in range(len(labels))]
    elif value is None or isinstance(value, str | int | float):
        values = [operand(state, value)] * len(labels)
    else:
        values = [
            functions.call("operator.getitem", operand(state, value), str(at)) for at in range(len(labels))
        ]
    return state.with_columns(dict(zip(labels, values, strict=True)))


def masked(state: FrameState, mask: Series) -> FrameState:
    if mask.deduplicated and mask.deduplicated[1] and mask.state is state:
        return mask.deduplicated[0]()
    return state.filtered(mask.within(state))


def sliced(state: FrameState, rows: slice) -> FrameState:
    if rows.start in (None, 0) and rows.step in (None, 1):
        return state if rows.stop is None else state.first_rows(rows.stop)
    how = [functions.constant(state.py, one) for one in (rows.start, rows.stop, rows.step)]
    return state.picked(functions.call("builtins.slice", *how))
