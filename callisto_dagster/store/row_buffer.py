"""Gathers many rows as columns. Each row can be freed at once, so the work stays in the processor's cache."""

import io
from array import array
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any, Generic, get_args, get_origin

import polars as pl
from arro3.core import Array, list_array

from callisto_dagster.model.tables.declare import Row, TableColumn, columns_of
from callisto_dagster.store.frames import frame_of, frame_of_columns


class RowBuffer(Generic[Row]):
    """For rows of plain values, lists of records, and one long text. If that is empty, it becomes null."""

    def __init__(self, kind: type[Row], long_text: str) -> None:
        self._kind, self._long_text = kind, long_text
        self._columns = [column for column in columns_of(kind) if column.name != long_text]
        self._values_of = attrgetter(*(column.name for column in self._columns))
        self._text_of = attrgetter(long_text)
        self._values: list[Any] = []
        # The long texts are written in Arrow's layout, which a frame takes over without a copy.
        self._text, self._offsets = io.BytesIO(), array("q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @property
    def text_bytes(self) -> int:
        return self._offsets[-1]

    def add(self, row: Row) -> None:
        self._values += self._values_of(row)
        self._offsets.append(self._offsets[-1] + self._text.write(self._text_of(row).encode()))

    def frame(self) -> pl.DataFrame:
        """Call `clear` before adding any more."""
        width = len(self._columns)
        columns = [self._series(one, self._values[place::width]) for place, one in enumerate(self._columns)]
        texts = _lists(self._offsets, Array.from_buffer(self._text.getbuffer())).cast(pl.Binary)
        texts = texts.cast(pl.String).alias(self._long_text)
        return pl.DataFrame(columns).with_columns(pl.when(texts != "").then(texts))

    def clear(self) -> None:
        """Uses the same memory again unless a frame still has it, since new pages are slow to come by."""
        self._values, self._offsets = [], array("q", [0])
        try:
            self._text.write(b" ")
        except BufferError:
            self._text = io.BytesIO()
        self._text.seek(0)

    def _series(self, column: TableColumn, values: list[Any]) -> pl.Series:
        if get_origin(column.type) is not list:
            return frame_of_columns(self._kind, [(column.name, values)]).to_series()
        records = frame_of(get_args(column.type)[0], list(chain.from_iterable(values))).to_struct()
        offsets = array("q", accumulate(map(len, values), initial=0))
        return _lists(offsets, Array.from_arrow(records)).alias(column.name)


def _lists(offsets: "array[int]", items: Array) -> pl.Series:
    return pl.Series(list_array(Array.from_buffer(offsets), items))
