"""`df.columns`: selecting by it, and giving it new names."""

import re
from collections.abc import Callable
from typing import Any

from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.in_memory import renaming
from callisto_dagster.readers.dataframe.in_memory.names import label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python.values import (
    Builtin,
    CannotFollowError,
    PythonValue,
    Unknown,
    attribute,
    operation,
)


class ColumnIndex(PythonValue):
    """Names, or one `EachName` that stands for all of them."""

    def __init__(self, state: FrameState, names: list[Any] | None = None) -> None:
        super().__init__(state.py)
        self.state, self.is_whole = state, names is None
        self.names = state.column_list() if names is None else names

    def describe(self, inner: Callable[[Any], str]) -> str:
        return inner(self.names)

    @operation("tolist", "to_list", "__list__")
    def items(self) -> list[Any]:
        if any(isinstance(name, tuple) for name in self.names):
            return [name if isinstance(name, tuple) else (name, "") for name in self.names]
        return list(self.names)

    @attribute("values", "str")
    def itself(self) -> "ColumnIndex":
        return self

    @operation("__len__")
    def length(self) -> Any:
        is_listed = not any(isinstance(name, EachName) for name in self.names)
        return len(self.names) if is_listed else Unknown(self.py, f"len({self.names[0].text})", is_inert=True)

    def set_attribute(self, name: str, value: Any) -> None:
        """The name of the columns' own axis is never stored."""
        if name not in ("name", "names"):
            raise CannotFollowError

    def contains(self, item: Any) -> Any:
        return self.state.has(label_of(item)) if self.is_whole else super().contains(item)

    def get_item(self, key: Any) -> Any:
        if not isinstance(self.length(), int):
            raise CannotFollowError
        return ColumnIndex(self.state, self.names[key]) if isinstance(key, slice) else self.names[key]

    @operation()
    def map(self, mapper: Any) -> "ColumnIndex":
        return ColumnIndex(self.state, [renaming.name_by(self.state, mapper, name) for name in self.items()])

    @operation("drop", "difference")
    def without(self, labels: Any) -> "ColumnIndex":
        dropped = labels_of(labels)
        kept = [name for name in self.names if isinstance(name, EachName) or name not in dropped]
        names = [
            n.changed(excluding=(*n.excluding, *dropped)) if isinstance(n, EachName) else n for n in kept
        ]
        return ColumnIndex(self.state, names)

    @operation()
    def replace(self, pat: Any, repl: Any, regex: bool = False) -> "ColumnIndex":
        if regex and re.escape(pat).replace("\\ ", " ") != pat:
            raise CannotFollowError
        return self._each("replace", pat, repl)

    def other_attribute(self, name: str) -> Any:
        if name in ("lower", "upper", "strip", "title", "capitalize"):
            return Builtin(self.py, name, lambda: self._each(name))
        return super().other_attribute(name)

    def _each(self, method: str, *args: Any) -> "ColumnIndex":
        return ColumnIndex(
            self.state, [self.py.call(self.py.get_attribute(n, method), args) for n in self.names]
        )


def chosen_names(state: FrameState, key: Any) -> FrameState:
    """`df[[...]]`."""
    names = state.py.items(key) or []
    if not any(isinstance(name, EachName) for name in names):
        return state.selecting(labels_of(names))
    if any(isinstance(name, EachName) and name.renaming for name in names):
        raise CannotFollowError
    listed = {
        at: state.column(label_of(name)) for at, name in enumerate(names) if not isinstance(name, EachName)
    }
    items = [listed.get(at) or name.item(state.frame) for at, name in enumerate(names)]
    return state.same_rows(state.frame.select([*map(sql_name, state.index), *items]), state.names.unlisted())
