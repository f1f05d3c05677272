"""The tables that `run_query` and `load_result` give, as far as templates use them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

from callisto_dagster.model.fetched import COUNT, SINGLE, Placeholder
from callisto_dagster.readers.sandbox.environment import StopError
from callisto_dagster.readers.sandbox.warehouse.fetches import Fetch, derived

# What a template writes if it prints a whole table.
UNPRINTABLE = "<agate.Table>"
# A query's column names, or None if some are unknown.
ColumnNames = Callable[[], Sequence[str] | None]


class Cell(str):
    """A placeholder by itself. Its type is unknown, so it may be a method of a date, too."""

    __slots__ = ()

    def __call__(self, *args: object, **kwargs: object) -> "Cell":
        return Cell(derived(self, args, kwargs))


class Count(int):
    """A number of rows, or a row's number. It counts the placeholders, and is written as one."""

    text: str
    is_written_plainly: bool

    def __new__(cls, number: int, text: str, *, is_written_plainly: bool) -> Self:
        count = super().__new__(cls, number)
        count.text, count.is_written_plainly = text, is_written_plainly
        return count

    @classmethod
    def of(cls, number: int, fetch: Fetch, row: object = SINGLE) -> Self:
        return cls(number, str(fetch.placeholder(COUNT, row)), is_written_plainly=fetch.lists_columns)

    def __str__(self) -> str:
        return str(int(self)) if self.is_written_plainly else self.text

    def __repr__(self) -> str:
        return self.text


class Items(list[Any]):
    """A result's rows, or the values of one of its columns. Any index is valid."""

    is_tuple = False  # which matters only when it is printed

    def __init__(self, count: int, item: Callable[[object, object], Any], name: str = "") -> None:
        """`item` makes one from a loop's row, or from `SINGLE` and an index."""
        super().__init__(item(row, None) for row in range(count))
        self._item, self.name = item, name

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not int:
            return super().__getitem__(index)
        return self._item(SINGLE, index)

    def __repr__(self) -> str:
        return repr(tuple(self) if self.is_tuple else list(self))

    def values(self, *, is_tuple: bool = True) -> "Items":
        copy = Items(0, self._item, self.name)
        copy.extend(self)
        copy.is_tuple = is_tuple
        return copy

    values_distinct = values_without_nulls = values_sorted = values


def cell(one: Placeholder, *step: object) -> Cell:
    return Cell(derived(str(one), *step))


class ResultTable:
    def __init__(self, fetch: Fetch, names: ColumnNames) -> None:
        self._fetch, self._find_names = fetch, names

    @cached_property
    def _names(self) -> Sequence[str] | None:
        return self._find_names()

    @property
    def column_names(self) -> Sequence[str]:
        if self._names is None:
            raise StopError("it lists the columns of a query, which are not all known")
        return self._names

    @property
    def rows(self) -> Items:
        return Items(self._fetch.row_count, lambda row, index: ResultRow(self, row, index))

    @property
    def columns(self) -> "ResultColumns":
        return ResultColumns(self)

    def __iter__(self) -> Iterator["ResultRow"]:
        return iter(self.rows)

    def __len__(self) -> int:
        return self._fetch.row_count

    def __getitem__(self, index: object) -> Any:
        return self.rows[index]

    def __repr__(self) -> str:
        return str(self._fetch.placeholder(0, SINGLE))

    def __str__(self) -> str:
        return UNPRINTABLE

    def print_table(self, *_: object, **__: object) -> None:
        """It writes only to the log."""

    def cell(self, column: object, row: object, index: object, *, is_required: bool = False) -> Cell:
        steps: list[tuple[str, object]] = [("row", index)] if index else []
        if isinstance(column, str) and self._names is None:
            steps.append(("column", column.lower()))
            column = 0
        elif isinstance(column, str):
            column = self._position(column, is_required)
        if not isinstance(column, int):
            raise KeyError(column)
        at = column if column >= 0 else len(self.column_names) + column
        return cell(self._fetch.placeholder(at, row), *steps)

    def _position(self, name: str, is_required: bool) -> int:
        names = [one.lower() for one in self.column_names]
        if name.lower() not in names:
            reason = f"it takes `{name.lower()}` from a query that has no such column"
            raise StopError(reason, "Change the template with the query.", certain=is_required)
        return names.index(name.lower())


class _ByColumn:
    """What a row and a table's `columns` share: an entry for each column, by position or by name."""

    _table: ResultTable

    def __getitem__(self, column: object) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def __len__(self) -> int:
        return len(self._table.column_names)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return repr(self[0])

    def get(self, column: object, default: object = None) -> Any:
        return self[column]

    def keys(self) -> Sequence[str]:
        return self._table.column_names

    def values(self) -> tuple[Any, ...]:
        return tuple(self)

    def items(self) -> list[tuple[str, Any]]:
        return list(zip(self.keys(), self, strict=True))

    def dict(self) -> "ByName":
        return ByName(self)


class ResultRow(_ByColumn):
    def __init__(self, table: ResultTable, row: object, index: object) -> None:
        self._table, self._row, self._index = table, row, index

    def __getitem__(self, column: object) -> Cell:
        return self._table.cell(column, self._row, self._index)


class ResultColumns(_ByColumn):
    def __init__(self, table: ResultTable) -> None:
        self._table = table

    def __getitem__(self, column: object) -> Items:
        table = self._table
        name = column if isinstance(column, str) else ""
        return Items(len(table), lambda row, index: table.cell(column, row, index, is_required=True), name)

    def __iter__(self) -> Iterator[Items]:
        return (self[name] for name in self.keys())


class ByName(_ByColumn):
    """The same entries as a dictionary, whose iteration gives the names."""

    def __init__(self, entries: _ByColumn) -> None:
        self._table, self._entries = entries._table, entries

    def __getitem__(self, column: object) -> Any:
        return self._entries[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def values(self) -> tuple[Any, ...]:
        return self._entries.values()

    def items(self) -> list[tuple[str, Any]]:
        return self._entries.items()
