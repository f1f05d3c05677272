"""A frame of pandas or polars at one moment: its SQL, and what the SQL does not say."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import Engine, Frame
from callisto_dagster.readers.dataframe.in_memory.functions import constant, first_row, has_window
from callisto_dagster.readers.dataframe.in_memory.names import ColumnNames, Label, folded, sql_name, text_of
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.marks import END, NAME, plain
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Unknown, describe
from callisto_dagster.sql.expressions.python_steps import SAME_ROWS

_NAMES = re.compile(f"{NAME}[=~]([0-9a-f]*){END}")
_TAKEN_OVER = "SELECT __respelled() FROM "
_MISSING_COLUMN = re.compile(r"KeyError|ColumnNotFound")
_SHORT_TRY_LINES = 3
TESTED_TYPE = "the type of a column"


def engine_for(dialect: str) -> Engine:
    return Engine(dialect, is_python=True)


class FrameState:
    """Each change makes a new one. The columns of a pandas index are in `frame` like any other."""

    def __init__(self, frame: Frame, names: ColumnNames | None = None, index: Sequence[Label] = ()) -> None:
        self.py, self.frame, self.index = frame.py, frame, tuple(index)
        self.names = names or ColumnNames()
        # pandas matches rows by their labels. The first item stands for the frame that gave the rows their
        # labels, and each later one for a filter.
        self.labels: tuple[object, ...] = (object(),)
        self.positions = object()  # the same in all states that have these rows in this order
        self.is_numbered = not index  # its labels are 0, 1, 2 and so on
        self.parent: FrameState | None = None
        self.changed: Collection[str] | None = None  # the columns that differ from the parent's; None for any
        self.condition = ""  # if it is its parent, filtered
        # If it is its parent with one function applied to each column: that function.
        self.each: Callable[[Any], Any] | None = None
        self._described: Frame | None = None

    @staticmethod
    def of_frame(frame: Frame, *, is_eager: bool = True) -> "FrameState":
        """Takes over the result of a query, or another library's frame."""
        engine = replace(engine_for(frame.engine.dialect), is_eager=is_eager)
        return FrameState(Frame(frame.py, engine, f"{_TAKEN_OVER}{frame}"))

    @staticmethod
    def of_unknown(value: Unknown) -> "FrameState":
        return FrameState(Frame.of_unknown(value, engine_for(value.py.environment.dialect)))

    @staticmethod
    def of_sql(py: Evaluator, sql: str, labels: Iterable[Label]) -> "FrameState":
        return FrameState(Frame(py, engine_for(py.environment.dialect), sql), ColumnNames.of(labels))

    @property
    def described(self) -> str:
        """Names the frame for code that we cannot follow, to which the order of its rows may matter."""
        if self._described is None or self._described.inputs != [self.frame]:
            self._described = self.frame.tagged(first_row([]))
        return str(self._described)

    @property
    def without_index(self) -> Frame:
        return self.frame.drop(list(map(sql_name, self.index))) if self.index else self.frame

    def stored(self, *, keeps_case: bool = False) -> Frame:
        """The frame with its names as they are stored. With `keeps_case`, those in mixed case are quoted."""
        taken = [one for one in self.frame.steps if _TAKEN_OVER in one.sql]
        mixed = [text for text in self.names.spelled.values() if text not in (text.lower(), text.upper())]
        names = [fragments.name(text, exact=True) for text in mixed if keeps_case]
        names += [] if self.names.case else [str(one.inputs[0]) for one in taken]
        return self.frame.select([f"__unique(__restored({', '.join(names)}))"])

    def column_list(self) -> list[Any]:
        """`frame.columns`."""
        if self.names.order is not None:
            return list(self.names.order)
        return [EachName(self.frame).changed(excluding=tuple(map(text_of, self.index)))]

    def column(self, label: Label, *, in_index: bool = False) -> str:
        """A column that the code reads. It fails here if it is missing, or without `in_index`, the index."""
        text, name = text_of(label), sql_name(label)
        if self.may_lack(label):
            self.frame = self.frame.select([f"__or_null({name})"])
        elif label in self.index:
            if not in_index:
                self.fail(f"column {text} is the frame's index, and no longer one of its columns", text)
        elif self.names.is_misspelled(label):
            if any(step.is_opaque for step in self.frame.steps):
                raise CannotFollowError  # The frame may have the name in both spellings.
            self.fail(f"column {text} does not exist in this letter case", text)
        elif folded(label) not in self.names.spelled:
            self.note_spelling(label)
            self.names.spelled[folded(label)] = text
            self.frame = self.frame.require([fragments.column(self.py, label if text == label else text)])
        return fragments.place_of(self.py, label).mark + name

    def columns(self, labels: Iterable[Label], *, in_index: bool = False) -> list[str]:
        return [self.column(label, in_index=in_index) for label in labels]

    def fail(self, message: str, column: str = "") -> None:
        self.frame = self.frame.fail(message, column)

    def note_spelling(self, label: Label) -> None:
        """The case that a source gives its names is not known, so an edit to the case alone is unread."""
        if folded(label) not in self.names.spelled:
            what = f"the letter case of column {code(folded(label))}"
            self.py.note_detail(what, None if self.names.case else text_of(label))

    def has(self, label: Label) -> bool | Unknown:
        """`label in frame.columns`."""
        if self.names.order is not None:
            return label in self.names.order
        if self.names.is_misspelled(label) or label in self.index:
            return False
        return Unknown(self.py, f"({describe(label)} in [each column of {self.frame}])", is_inert=True)

    def may_lack(self, label: Label) -> bool:
        """Whether the job allows for this column being missing, so that reading it proves no failure."""
        test, (file, line) = f"{describe(label)} in [each column of", self.py.place
        for decision in self.py.trace.decisions.values():
            is_just_after = decision.place.file == file and 0 < line - decision.place.line <= _SHORT_TRY_LINES
            if test in decision.text or (
                is_just_after and _MISSING_COLUMN.search(" ".join(decision.outcomes))
            ):
                return True
        # A frame with no columns at all stands for "no data", and a guard keeps it from most reads.
        return self.names.order == () and not self.index

    def untyped(self, sql: str) -> str:
        """Hides a column's type from the binder where the job has branched on types."""
        is_tested = any(TESTED_TYPE in decision.text for decision in self.py.trace.decisions.values())
        return f"python({sql})" if is_tested else sql

    def same_rows(
        self, frame: Frame, names: ColumnNames | None = None, changed: Iterable[Label] | None = None
    ) -> "FrameState":
        state = copy(self)
        state.frame, state.names, state.parent = frame, names or self.names.copy(), self
        state.changed, state.condition = None if changed is None else set(map(folded, changed)), ""
        state.each = None
        return state

    def reordered(self, frame: Frame) -> "FrameState":
        state = self.same_rows(frame, changed=())
        state.positions, state.is_numbered = object(), False
        return state

    def fewer_rows(self, frame: Frame) -> "FrameState":
        state = self.reordered(frame)
        state.labels = (*self.labels, object())
        return state

    def relabelled(self, frame: Frame, names: ColumnNames, index: Sequence[Label]) -> "FrameState":
        """The same rows in the same order, with another index."""
        state = self.same_rows(frame, names.copy())
        state.index, state.labels, state.is_numbered = tuple(index), (object(),), not index
        return state

    def with_index(self, keys: Mapping[Label, str]) -> "FrameState":
        """The same rows, whose index is now these expressions."""
        if any(folded(label) in self.names.spelled and label not in self.index for label in keys):
            raise CannotFollowError
        items = [f"{sql} AS {sql_name(label)}" for label, sql in keys.items()]
        frame = self.frame.select([*items, f"__drop({', '.join(map(sql_name, self.index))})"])
        state = self.same_rows(frame, self.names.without(self.index))
        state.index, state.is_numbered = tuple(keys), False
        return state

    def or_null(self, labels: Iterable[Label]) -> "FrameState":
        """Adds an empty column for each of these names that the frame lacks."""
        frame = self.frame.select([f"__or_null({', '.join(map(sql_name, labels))})"])
        return self.same_rows(frame, self.names.adding(labels), ())

    def with_columns(self, values: Mapping[Label, str]) -> "FrameState":
        names = self.names.adding(values)
        for label in values:
            self.note_spelling(label)
        frame = self.frame.with_columns({sql_name(label): sql for label, sql in values.items()})
        state = self.same_rows(frame, names, values)
        state.index = () if any(label in self.index for label in values) else self.index
        return state

    def with_existing(self, values: Mapping[Label, str]) -> "FrameState":
        """Replaces those of these columns that the frame has."""
        kept = {label: sql for label, sql in values.items() if not self.names.is_misspelled(label)}
        for label in kept:
            self.note_spelling(label)
        pairs = ", ".join(f"{sql_name(label)}, {sql}" for label, sql in kept.items())
        return self.same_rows(self.frame.select([f"__with_existing({pairs})"]), changed=kept)

    def selecting(self, labels: Sequence[Label]) -> "FrameState":
        items = [*map(sql_name, self.index), *self.columns(labels)]
        names = ColumnNames.of(labels)
        kept = self.same_rows(self.frame.select(items or ["__require()"]), names)
        kept.names.spelled.update({folded(label): text_of(label) for label in self.index})
        return kept

    def dropping(self, labels: Sequence[Label], *, must_exist: bool) -> "FrameState":
        if must_exist:
            self.columns(labels)
        dropped = [
            label for label in labels if not self.names.is_misspelled(label) and label not in self.index
        ]
        for label in dropped:
            self.note_spelling(label)
        return self.same_rows(
            self.frame.drop(list(map(sql_name, dropped))), self.names.without(dropped), dropped
        )

    def renaming(self, new: Mapping[Label, Label]) -> "FrameState":
        """A name that the frame lacks is passed over."""
        new = {old: label for old, label in new.items() if not self.names.is_misspelled(old)}
        if self.names.order is None and len(set(new.values())) < len(new):
            raise CannotFollowError  # The frame may have only one of the names that get the same new one.
        for old in new:
            self.note_spelling(old)
        frame = self.frame.rename({sql_name(old): sql_name(label) for old, label in new.items()})
        return self.same_rows(frame, self.names.renaming(new), [*new, *new.values()])

    def is_filtered_by(self, condition: str) -> bool:
        return plain(self.condition) == plain(condition)

    def first_rows(self, count: Any) -> "FrameState":
        return self.fewer_rows(self.frame.limit(constant(self.py, count)))

    def picked(self, how: str) -> "FrameState":
        """Some of its rows, chosen by their positions in a way that `how` describes."""
        return self.fewer_rows(self.frame.tagged(f"python({how}, {first_row([])})"))

    def filtered(self, condition: str) -> "FrameState":
        keep = self.frame.qualify if has_window(condition) else self.frame.filter
        state = self.fewer_rows(keep(condition))
        state.condition = condition
        return state

    def sorted(self, keys: Sequence[str]) -> "FrameState":
        """`keys` are expressions, and constants that say how they are used."""
        return self.reordered(self.frame.select([f"__sorted({', '.join(keys)})", "*"]))

    def first_of_each(self, keys: Sequence[str], order: Sequence[str] = ()) -> "FrameState":
        """`order` is as for `sorted`, and says which row counts as the first."""
        return self.fewer_rows((self.sorted(order) if order else self).frame.first_of_each(keys))

    def value(self, sql: str) -> str:
        """A subquery over this frame."""
        return f"(SELECT {sql} FROM {self.frame})"

    def value_in(self, later: "FrameState", sql: str) -> str:
        """An expression over this frame, for use in another that has the same rows or some of them."""
        names = {bytes.fromhex(name).decode().lower() for name in _NAMES.findall(sql)}
        state: FrameState | None = later
        is_plain = "*)" not in sql and (later.positions is self.positions or not has_window(sql))
        while is_plain and state and state is not self:
            is_plain = state.changed is not None and names.isdisjoint(state.changed)
            state = state.parent
        is_direct = state is self and (is_plain or later is self)
        return sql if is_direct else self.row_value(sql)

    def row_value(self, sql: str, frame: Frame | None = None) -> str:
        """An expression over this frame or a selection from it, to be taken row by row in a later one."""
        return f"(SELECT {sql} FROM {frame or self.frame} AS {SAME_ROWS})"

    def whole_row(self) -> str:
        """One value that depends on all of its columns."""
        return self.row_value("python(*)", self.without_index) if self.index else "python(*)"
