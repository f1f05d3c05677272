"""The methods that the DataFrames of pandas and polars have in common."""

from collections.abc import Callable
from typing import Any, Self

from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.names import label_of
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python.values import (
    CannotFollowError,
    PythonValue,
    Unknown,
    describe,
    operation,
)


class InMemoryFrame(PythonValue):
    """A change in place gives it a new `state`, which every name for it sees."""

    def __init__(self, state: FrameState) -> None:
        super().__init__(state.py)
        self.state = state

    @classmethod
    def of_frame(cls, frame: Frame) -> Self:
        return cls(FrameState.of_frame(frame))

    def stored(self, index: Any) -> FrameState:
        """What a writer stores. Only pandas has an index that it may write."""
        return self.state

    @property
    def frame(self) -> Frame:
        """Its columns, as another library takes them."""
        return self.stored(False).stored()

    def describe(self, inner: Callable[[Any], str]) -> str:
        return self.state.described

    def run_operation(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        """An operation may return a frame's state in place of the frame."""
        result = super().run_operation(name, *args, **keywords)
        return type(self)(result) if isinstance(result, FrameState) else result

    def inspected(self, name: str) -> Unknown:
        """An attribute that only looks at the frame. If that goes into data, the whole frame does."""
        return Unknown(self.py, f"{describe(self)}.{name}", label=name, is_inert=True)

    def contains(self, item: Any) -> Any:
        return self.state.has(label_of(item))

    @operation("__len__")
    def length(self) -> Fetched:
        return Fetched.row_count(self.state)


def state_of(value: Any) -> FrameState:
    """That of a frame, of a Series as a frame, or of what unknown code has returned."""
    if isinstance(value, Unknown):
        return FrameState.of_unknown(value)
    if isinstance(value, InMemoryFrame):
        return value.state
    if not hasattr(value, "as_state"):
        raise CannotFollowError
    state: FrameState = value.as_state()
    return state
