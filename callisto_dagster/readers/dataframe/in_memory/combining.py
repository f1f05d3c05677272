"""Joins, groups, stacks and unpivots frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import Frame, JoinKind, suffixed
from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.names import ColumnNames, Label, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python.values import CannotFollowError


def _combined(frames: Sequence[Frame], sql: str) -> Frame:
    """One statement has one dialect. That of a connection beats the repository's, which may be a default."""
    py = frames[0].py
    stated = [frame.engine.dialect for frame in frames if frame.engine.dialect != py.environment.dialect]
    return Frame(py, replace(frames[0].engine, dialect=(stated or [py.environment.dialect])[0]), sql)


def joined(
    left: FrameState,
    right: FrameState,
    kind: JoinKind,
    keys: Sequence[tuple[Label, Label]] | None,
    dropped: Sequence[Label],
    suffixes: tuple[str, str],
) -> FrameState:
    """`dropped` are the right side's keys that the result leaves out. No `keys` means a natural join."""
    for own, other in keys or ():
        left.column(own)
        right.column(other)
    first, second = left.frame, left.frame.joinable(right.frame)
    words = f"LEFT {kind}" if kind in ("SEMI", "ANTI") else kind
    if keys is None:
        sql = f"SELECT {suffixed(*suffixes)} FROM {first} NATURAL {words} JOIN {second}"
        return FrameState(_combined([first, second], sql), left.names.beside(right.names))
    # Where the right side can give rows of its own, a key that appears once takes its value from either.
    is_merged = kind in ("RIGHT", "FULL") and bool(dropped)
    if is_merged and (len(dropped) < len(keys) or any(own != other for own, other in keys)):
        raise CannotFollowError
    names = list(map(sql_name, dropped))
    tests = [f"{first.qualifier}{sql_name(own)} = {second.qualifier}{sql_name(other)}" for own, other in keys]
    condition = f"USING ({', '.join(names)})" if is_merged else f"ON {' AND '.join(tests)}" if tests else ""
    columns = suffixed(*suffixes, names) if is_merged else suffixed(*suffixes, drops=names)
    items = "*" if kind in ("SEMI", "ANTI") else f"__joined({first}, {second}), __unique({columns})"
    frame = _combined([first, second], f"SELECT {items} FROM {first} {words} JOIN {second} {condition}")
    return FrameState(
        frame, left.names.copy() if items == "*" else left.names.joined(right.names, dropped, suffixes)
    )


def nearest(
    left: FrameState,
    right: FrameState,
    keys: Sequence[tuple[Label, Label]],
    dropped: Sequence[Label],
    suffixes: tuple[str, str],
    options: Mapping[str, Any],
) -> FrameState:
    """An as-of join: it is a left join to the one row that the keys and these options pick."""
    right.columns(other for _, other in keys)
    how = ", ".join(["'nearest'", *functions.named_options(left.py, options)])
    picked = right.picked(f"python({how})").first_of_each([sql_name(other) for _, other in keys])
    return joined(left, picked, "LEFT", keys, dropped, suffixes)


def grouped(frame: Frame, keys: Sequence[tuple[str, str]], aggregates: Sequence[str]) -> Frame:
    """`keys` are names with their SQL. One with a window in it is computed first."""
    if any(functions.has_window(sql) for _, sql in keys):
        frame, keys = frame.with_columns(dict(keys)), [(name, name) for name, _ in keys]
    return frame.group([f"{sql} AS {name}" for name, sql in keys], aggregates)


def stacked(states: Sequence[FrameState], *, same_layout: bool = False) -> FrameState:
    """The rows of each frame in turn. A column that only some have is empty in the others."""
    frames = [state.frame for state in states]
    listed = ", ".join(map(str, frames))
    union = _combined(frames, " UNION ALL BY NAME ".join(f"SELECT * FROM {frame}" for frame in frames))
    checks = [f"__same_layout({listed})"] if same_layout else []
    names = reduce(ColumnNames.beside, (state.names for state in states))
    return FrameState(
        union.select([*checks, f"__stacked({listed})", "*"]) if frames[1:] else union, names.copy()
    )


def unpivoted(
    state: FrameState, kept: Sequence[Label], melted: Sequence[Label] | None, names: Sequence[Label]
) -> FrameState:
    """A row for each `melted` column, or for each that is not kept. `names` are for its name and value."""
    py, order = state.py, state.names.order
    if melted is None and order is not None:
        melted = [label for label in order if label not in kept]
    identifiers = state.columns(kept)
    if melted is None:
        others = state.dropping(kept, must_exist=False)
        labels = values = state.row_value("python(*)", others.without_index)
    else:
        labels, values = fragments.constant(py, list(melted)), ", ".join(state.columns(melted))
    variable, value = (
        f"{functions.call('DataFrame.melt', sql)} AS {sql_name(name)}"
        for sql, name in zip((labels, values), names, strict=True)
    )
    frame = state.frame.select([f"__tagged({labels})", *identifiers, variable, value])
    return FrameState(frame, ColumnNames.of([*kept, *names]))
