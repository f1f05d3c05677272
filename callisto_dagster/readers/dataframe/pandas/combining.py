"""`merge`, `join` and `concat`."""

from typing import Any

from callisto_dagster.readers.dataframe.frame import JOIN_KINDS
from callisto_dagster.readers.dataframe.in_memory import combining, functions
from callisto_dagster.readers.dataframe.in_memory.frames import state_of
from callisto_dagster.readers.dataframe.in_memory.names import (
    ColumnNames,
    Label,
    label_of,
    labels_of,
    sql_name,
)
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame
from callisto_dagster.readers.dataframe.pandas.series import Series
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, describe

_FROM_LEFT, _FROM_RIGHT = "in left frame", "in right frame"


def _keyed(state: FrameState, keys: list[Label]) -> FrameState:
    """The frame with the part of its index that is a key as columns, and without the rest."""
    state.columns(keys, in_index=True)
    kept = [label for label in state.index if label in keys]
    others = [sql_name(label) for label in state.index if label not in keys]
    frame = state.frame.drop(others) if others else state.frame
    return FrameState(frame, ColumnNames.of(kept).beside(state.names))


@DataFrame.method("merge")
def merge(
    left: Any, right: Any, how: str = "inner", on: Any = None, left_on: Any = None, right_on: Any = None,
    left_index: bool = False, right_index: bool = False, sort: bool = False, suffixes: Any = ("_x", "_y"),
    indicator: Any = False, validate: Any = None,
) -> FrameState:  # fmt: skip
    first, second = state_of(left), state_of(right)
    py = first.py
    if validate is not None:
        py.effect("a check that may stop the job", describe(validate))
    if (left_index and not first.index) or (right_index and not second.index):
        if how not in ("left", "inner") or not (left_index and right_index):
            raise CannotFollowError
        return _side_by_side(first, [DataFrame(second)])
    given = [
        list(state.index)
        if by_index
        else labels_of(own if on is None else on)
        if (on, own) != (None, None)
        else None
        for state, by_index, own in ((first, left_index, left_on), (second, right_index, right_on))
    ]
    if given == [None, None] and how != "cross":
        given = [_common(first, second)] * 2
    ours, theirs = (keys or [] for keys in given)
    sides = [_keyed(first, ours), _keyed(second, theirs)]
    if indicator:
        sides = [
            side.with_columns({name: "TRUE"})
            for side, name in zip(sides, (_FROM_LEFT, _FROM_RIGHT), strict=True)
        ]
    pairs = list(zip(ours, theirs, strict=True))
    dropped = [other for own, other in pairs if own == other or right_index]
    endings = (suffixes[0] or "", suffixes[1] or "")
    is_natural = given == [None, None] and how != "cross"
    result = combining.joined(
        sides[0], sides[1], JOIN_KINDS[how], None if is_natural else pairs, dropped, endings
    )
    if indicator:
        which = functions.call("pandas.merge", sql_name(_FROM_LEFT), sql_name(_FROM_RIGHT))
        result = result.with_columns({"_merge" if indicator is True else label_of(indicator): which})
        result = result.dropping([_FROM_LEFT, _FROM_RIGHT], must_exist=False)
    if sort or how == "outer":
        result = FrameState(
            result.sorted(list(map(sql_name, dropped)) if not right_index else []).frame, result.names
        )
    if ours and set(ours) <= set(first.index) and set(theirs) <= set(second.index):
        return result.relabelled(result.frame, result.names.without(ours), ours)
    return result


def _common(first: FrameState, second: FrameState) -> list[Label] | None:
    ours, theirs = first.names.order, second.names.order
    return None if ours is None or theirs is None else [label for label in ours if label in theirs] or None


def merge_asof(
    py: Evaluator, left: Any, right: Any, on: Any = None, *, left_on: Any = None, right_on: Any = None,
    by: Any = None, left_by: Any = None, right_by: Any = None, suffixes: Any = ("_x", "_y"), **how: Any,
) -> DataFrame:  # fmt: skip
    ours = [label_of(left_on or on), *labels_of(left_by or by or [])]
    theirs = [label_of(right_on or on), *labels_of(right_by or by or [])]
    pairs = list(zip(ours, theirs, strict=True))
    sides = _keyed(state_of(left), ours), _keyed(state_of(right), theirs)
    return DataFrame(
        combining.nearest(*sides, pairs, [b for a, b in pairs if a == b], (suffixes[0], suffixes[1]), how)
    )


@DataFrame.method("join")
def join(
    df: DataFrame, other: Any, on: Any = None, how: str = "left", lsuffix: str = "", rsuffix: str = ""
) -> FrameState:
    if on is not None and df.state.index:
        raise CannotFollowError  # The result keeps an index that a merge leaves out.
    if on is None and not df.state.index and (lsuffix or rsuffix):
        raise CannotFollowError
    return merge(
        df, other, how, left_on=on, left_index=on is None, right_index=True, suffixes=(lsuffix, rsuffix)
    )


def _side_by_side(state: FrameState, others: list[Any]) -> FrameState:
    """Only frames that are known to have the same rows can be put side by side."""
    frames = [DataFrame(state_of(one)) for one in others]
    if not all(one.is_beside(state) and len(one.state.labels) == len(state.labels) for one in frames):
        raise CannotFollowError
    names = state.names
    for one in frames:
        names = names.beside(one.state.names)
    return state.same_rows(
        state.frame.select(["*", *(f"__columns_of({one.state.without_index})" for one in frames)]), names
    )


def concat(
    py: Evaluator,
    objs: Any,
    axis: Any = 0,
    join: str = "outer",
    ignore_index: bool = False,
    sort: bool = False,
    copy: Any = None,
) -> Any:
    given = [one for one in py.items(objs) or () if one is not None]
    states = [state_of(one) for one in given]
    first, *others = [state for state in states if state.names.order != ()] or states
    if sort or (axis in (1, "columns") and ignore_index):
        raise CannotFollowError
    if axis in (1, "columns"):
        if first.index and all(
            len(one.index) == len(first.index) and one.labels != first.labels for one in others
        ):
            for other in others:
                how = "outer" if join == "outer" else "inner"
                first = merge(
                    DataFrame(first),
                    DataFrame(other),
                    how,
                    left_index=True,
                    right_index=True,
                    suffixes=("", ""),
                )
            return DataFrame(first)
        return DataFrame(_side_by_side(first, list(map(DataFrame, others))))
    index = first.index if not ignore_index and all(one.index == first.index for one in others) else ()
    parts = [one if index else one.same_rows(one.without_index) for one in (first, *others)]
    if join != "outer" or any(isinstance(one, Series) for one in given):
        raise CannotFollowError
    result = combining.stacked(parts)
    result = FrameState(result.frame, result.names, index)
    result.is_numbered = bool(ignore_index)
    return DataFrame(result)


@DataFrame.method("append")
def append(df: DataFrame, other: Any, ignore_index: bool = False, sort: bool = False) -> Any:
    """pandas 2 removed it, and older jobs are full of it."""
    return concat(
        df.py, [df, *(other if isinstance(other, list) else [other])], ignore_index=ignore_index, sort=sort
    )
