"""An expression. It belongs to no frame until a method such as `select` is given it."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import EACH_COLUMN, Frame, each_column
from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.names import label_of
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.marks import END, plain
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
)

# This stands for all the columns of a selector at once, as in `sum_horizontal`, until the frame is known.
_ROW = "\ue01e"
# These give the result other names, so the frame's columns are no longer known.
_RENAMING = ("prefix", "suffix", "map_alias", "keep_name", "struct.field", "struct.unnest")
_ROWS = re.compile(f"{_ROW}(\\d+){END}")


@dataclass(frozen=True)
class Selection:
    """Columns that are chosen by a pattern or by their type. It is used as an `EachName` is."""

    pattern: str = ""
    types: tuple[str, ...] = ()
    excluding: tuple[str, ...] = ()

    def selection(self, frame: Frame) -> dict[str, Any]:
        return {
            "pattern": self.pattern,
            "types": self.types,
            "excluding": list(map(fragments.name, self.excluding)),
        }


class _RowSelectors(list["Expr"]):
    """The selectors that the `_ROW` marks stand for, by their numbers."""


class OutputColumn(NamedTuple):
    sql: str
    name: str


class Expr(PythonValue):
    type_names = ("Expr",)

    def __init__(self, py: Evaluator, outputs: Sequence[OutputColumn], reads: Sequence[str] = ()) -> None:
        super().__init__(py)
        self.outputs, self.reads = list(outputs), list(reads)
        # With `each`, its one output is computed for each of those columns, and keeps that column's name.
        self.each: Selection | EachName | None = None
        self.renaming: tuple[tuple[str, ...], ...] = ()
        self.is_single = False  # one value for the frame or the group: an aggregate or a constant
        self.changes_rows = False  # it gives more rows or fewer, or gives them in another order
        self.is_distinct = False  # it ends in `unique()`

    @staticmethod
    def of_names(py: Evaluator, names: Sequence[Any]) -> "Expr":
        if len(names) == 1 and isinstance(names[0], EachName) and not names[0].renaming:
            return Expr.of_selection(py, names[0])
        if any(name == "*" or (name.startswith("^") and name.endswith("$")) for name in names):
            patterns = [name if name[0] == "^" else f"^{re.escape(name)}$" for name in names if name != "*"]
            return Expr.of_selection(py, Selection("|".join(patterns)))
        return Expr(py, [OutputColumn(fragments.column(py, name), name) for name in names], names)

    @staticmethod
    def of_selection(py: Evaluator, each: Selection | EachName) -> "Expr":
        result = Expr(py, [OutputColumn(EACH_COLUMN, "")])
        result.each = each
        return result

    @staticmethod
    def of_constant(py: Evaluator, value: Any) -> "Expr":
        result = Expr(py, [OutputColumn(functions.constant(py, value), "literal")])
        result.is_single = True
        return result

    def describe(self, inner: Callable[[Any], str]) -> str:
        each = self.each if isinstance(self.each, EachName) else repr(self.each)
        return (
            f"expression({inner([[(plain(sql), name) for sql, name in self.outputs], each, self.renaming])})"
        )

    @property
    def sql(self) -> str:
        (output,) = self.outputs
        if self.each is not None:
            raise CannotFollowError
        return output.sql

    def changed(self, **changes: Any) -> "Expr":
        other = copy(self)
        other.__class__ = Expr
        vars(other).update({"is_distinct": False, **changes})
        return other

    def apply(self, build: Callable[..., str], *others: "Expr", **changes: Any) -> "Expr":
        """Calls `build` with the SQL of each output, and of the other expressions."""
        parts = [self, *others]
        widest = max(parts, key=lambda one: (one.each is not None, len(one.outputs)))
        if any(one.each is not None and one.each != widest.each for one in parts):
            raise CannotFollowError
        rows = zip(
            *(one.outputs if one.outputs[1:] else one.outputs * len(widest.outputs) for one in parts),
            strict=True,
        )
        outputs = [OutputColumn(build(*(one.sql for one in row)), row[0].name) for row in rows]
        check_size(sum(len(one.sql) for one in outputs), is_text=True)
        if widest.each is not None and self.each is None:
            raise CannotFollowError  # All of its outputs would take this one's name.
        found = {
            "reads": list(dict.fromkeys(name for one in parts for name in one.reads)),
            "is_single": all(one.is_single for one in parts),
            "changes_rows": any(one.changes_rows for one in parts),
        }
        return self.changed(outputs=outputs, **found | changes)

    def each_as_one(self) -> list["Expr"]:
        """Its outputs, as the arguments of a function that goes across them."""
        if self.each is None:
            return [self.changed(outputs=[one]) for one in self.outputs]
        waiting = self.py.shared(_RowSelectors)
        waiting.append(self)
        return [self.changed(outputs=[OutputColumn(f"{_ROW}{len(waiting) - 1}{END}", "")], each=None)]

    def within(self, state: FrameState) -> list[OutputColumn]:
        """Its outputs in this frame. Their calls still wait for a window."""
        state.columns(self.reads)

        def row(found: re.Match[str]) -> str:
            inner = self.py.shared(_RowSelectors)[int(found[1])]
            return state.row_value("python(*)", state.frame.select([inner.item(state, functions.over)]))

        return [OutputColumn(_ROWS.sub(row, sql), name) for sql, name in self.outputs]

    def item(self, state: FrameState, finish: Callable[[str], str], excluding: Sequence[str] = ()) -> str:
        """The select item of an expression that has `each`."""
        selection = self.each.selection(state.frame)  # type: ignore[union-attr]
        selection["excluding"] = [*selection["excluding"], *excluding]
        return each_column(finish(self.within(state)[0].sql), renaming=self.renaming, **selection)

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        given = expression(self.py, other)
        if reflected and symbol not in ("==", "!=", "<", "<=", ">", ">=") and self.each is None:
            return given.apply(lambda left, right: functions.operator(symbol, left, right), self)
        return self.apply(
            lambda own, theirs: functions.operator(symbol, *((theirs, own) if reflected else (own, theirs))),
            given,
        )

    def unary(self, symbol: str) -> "Expr":
        return self.apply({"~": "(NOT {})", "-": "(-{})", "+": "{}"}[symbol].format)

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        """Whatever it does, it does with its own columns and those of its arguments."""
        unknown = super().unfollowed(name, args, keywords)
        if name in _RENAMING:
            return unknown
        result = functions.constant(self.py, unknown)
        inputs = [
            one
            for given in flat([*args, *keywords.values()])
            if isinstance(given, Expr)
            for one in given.each_as_one()
        ]
        return self.apply(
            lambda *sql: functions.call(f"Expr.{name}", *sql, result) + functions.ROW_WINDOW,
            *inputs,
            changes_rows=True,
        )

    def alias(self, name: Any) -> "Expr":
        if each := EachName.named(self.py, name):
            return self.changed(renaming=each.renaming)
        is_distinct = self.is_distinct
        return self.changed(outputs=[OutputColumn(self.sql, str(label_of(name)))], is_distinct=is_distinct)

    def exclude(self, *columns: Any) -> "Expr":
        names = [str(label_of(name)) for name in flat(columns)]
        if not isinstance(self.each, Selection) or any(name.startswith("^") for name in names):
            raise CannotFollowError
        return self.changed(each=replace(self.each, excluding=(*self.each.excluding, *names)))


def expression(py: Evaluator, value: Any, *, names_column: bool = False) -> Expr:
    """With `names_column`, a string is a column's name. Otherwise it is a constant."""
    if isinstance(value, Expr):
        return value
    if hasattr(value, "as_expression"):
        return value.as_expression()  # type: ignore[no-any-return]
    if isinstance(value, EachName) or (names_column and isinstance(value, str)):
        return Expr.of_names(py, [value])
    if names_column and isinstance(value, PythonValue) and not getattr(value, "is_inert", False):
        raise CannotFollowError  # Unknown code may have returned an expression over any column.
    if isinstance(value, Unknown) and not value.is_inert and re.search(r"polars\.|expression\(", value.text):
        return Expr(py, [OutputColumn(f"python({functions.constant(py, value)}, python(*))", "literal")])
    return Expr.of_constant(py, value)


def expressions(py: Evaluator, values: Iterable[Any], named: Keywords | None = None) -> list[Expr]:
    found = [expression(py, value, names_column=True) for value in flat(values)]
    if "**" in (named or {}):
        raise CannotFollowError
    return found + [
        expression(py, value, names_column=True).alias(name) for name, value in (named or {}).items()
    ]
