"""A frame of pandas or polars at one moment: its SQL, and what the SQL does not say."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import Engine, Frame
from callisto_dagster.readers.dataframe.in_memory.functions import constant, first_row, has_window
from callisto_dagster.readers.dataframe.in_memory.names import (
    ColumnNames,
    Label,
    folded,
    labels_of,
    sql_name,
    text_of,
)
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.marks import END, NAME, plain
from callisto_dagster.readers.dataframe.python.values import Builtin, CannotFollowError, Unknown, describe
from callisto_dagster.readers.dataframe.spark.column_names import EachName
from callisto_dagster.sql.expressions.python_steps import SAME_ROWS

_NAMES = re.compile(f"{NAME}[=~]([0-9a-f]*){END}")
_TAKEN_OVER = "SELECT __respelled() FROM "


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
        frames, lineage = self.py.trace.frames, self.frame.lineage
        taken = [one for one in frames if lineage >> one.number & 1 and _TAKEN_OVER in one.sql]
        names = [] if self.names.case else [str(one.inputs[0]) for one in taken]
        mixed = [text for text in self.names.spelled.values() if text not in (text.lower(), text.upper())]
        names += [fragments.name(text, exact=True) for text in mixed if keeps_case]
        return self.frame.select([f"__restored({', '.join(names)})"]) if names else self.frame

    def column_list(self) -> list[Any]:
        """`frame.columns`."""
        if self.names.order is not None:
            return list(self.names.order)
        return [EachName(self.frame).changed(excluding=tuple(map(text_of, self.index)))]

    def column(self, label: Label, *, in_index: bool = False) -> str:
        """A column that the code reads, which fails here if it is missing. `in_index` lets it be the index."""
        text, name = text_of(label), sql_name(label)
        if self.is_tested(label):
            self.frame = self.frame.select([f"__or_null({name})"])
        elif self.names.is_misspelled(label):
            self.fail(f"column {text} does not exist in this letter case", text)
        elif label in self.index and not in_index:
            self.fail(f"column {text} is the frame's index, and no longer one of its columns", text)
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

    def is_tested(self, label: Label) -> bool:
        """Whether the job has branched on this column being there, so that it may be missing."""
        test = f"{describe(label)} in [each column of"
        return any(test in decision.text for decision in self.py.trace.decisions.values())

    def same_rows(
        self, frame: Frame, names: ColumnNames | None = None, changed: Iterable[Label] | None = None
    ) -> "FrameState":
        state = copy(self)
        state.frame, state.names, state.parent = frame, names or self.names.copy(), self
        state.changed, state.condition = None if changed is None else set(map(folded, changed)), ""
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
        for old in new:
            self.note_spelling(old)
        frame = self.frame.rename({sql_name(old): sql_name(label) for old, label in new.items()})
        return self.same_rows(frame, self.names.renaming(new), [*new, *new.values()])

    def index_renamed(self, names: Any) -> "FrameState":
        new = labels_of(names)
        frame = self.frame.rename(
            {sql_name(old): sql_name(one) for old, one in zip(self.index, new, strict=True)}
        )
        state = self.same_rows(frame, self.names.without(self.index))
        state.index = tuple(new)
        return state

    def name_by(self, function: Any, name: Any) -> Any:
        """What a function makes of a name. It may be one of `str`'s own, such as `str.lower`."""
        py, owner = self.py, getattr(function, "owner", None)
        if isinstance(owner, Builtin) and owner.name == "str":
            return py.call(py.get_attribute(name, function.name))
        return py.call(function, [name])

    def with_names(self, value: Any) -> "FrameState":
        """`frame.columns = ...`."""
        names = self.py.items(value) or []
        each = EachName.named(self.py, names[0]) if len(names) == 1 else None
        if each and not each.pattern and len(each.excluding) == len(self.index):
            return self.some_renamed(each.changed(renaming=(), frame_named=self.frame), each)
        labels = labels_of(names)
        if self.names.order is not None and len(labels) == len(self.names.order):
            return self.renaming(dict(zip(self.names.order, labels, strict=True)))
        index = ", ".join(map(sql_name, self.index))
        ordered = self.frame.select([index, f"__drop({index})"]) if index else self.frame
        frame = ordered.select([f"__by_position({', '.join(map(sql_name, [*self.index, *labels]))})"])
        return self.same_rows(frame, ColumnNames.of(labels))

    def some_renamed(self, old: EachName, new: Any) -> "FrameState":
        """Renames the columns that `old` stands for, as `new` was made from it."""
        each = EachName.named(self.py, new)
        if each is None or old.renaming:
            raise CannotFollowError
        is_whole = not old.pattern and len(old.excluding) == len(self.index)
        names = self.names.recased(each.renaming) if is_whole else ColumnNames()
        frame = self.frame.each(renaming=each.renaming, **old.selection(self.frame)).select(["__respelled()"])
        return self.same_rows(frame, names)

    def is_filtered_by(self, condition: str) -> bool:
        return plain(self.condition) == plain(condition)

    def first_rows(self, count: Any) -> "FrameState":
        return self.fewer_rows(self.frame.limit(constant(self.py, count)))

    def picked(self, how: str) -> "FrameState":
        """Some of its rows, chosen by their positions in a way that `how` describes."""
        return self.fewer_rows(self.frame.tagged(f"python({how}, {first_row([])})"))

    def filtered(self, condition: str) -> "FrameState":
        clause = "QUALIFY" if has_window(condition) else "WHERE"
        state = self.fewer_rows(self.frame.select(["*"], f"{clause} {condition}"))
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
