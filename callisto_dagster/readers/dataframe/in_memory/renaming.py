"""Gives new names to all of a frame's columns, or to those that a loop picks."""

from typing import Any

from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.in_memory.names import ColumnNames, label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python.values import Builtin, CannotFollowError


def name_by(state: FrameState, function: Any, name: Any) -> Any:
    """What a function makes of a name. It may be one of `str`'s own, such as `str.lower`."""
    py, owner = state.py, getattr(function, "owner", None)
    if isinstance(owner, Builtin) and owner.name == "str":
        return py.call(py.get_attribute(name, function.name))
    return py.call(function, [name])


def renamed(state: FrameState, new: Any, *, must_exist: bool) -> FrameState:
    """`new` maps old names to new ones, or is a function of a name."""
    if not isinstance(new, dict):
        return with_names(state, [name_by(state, new, name) for name in state.column_list()])
    if len(new) == 1 and isinstance(old := next(iter(new)), EachName):
        return some_renamed(state, old, new[old])
    state.columns(labels_of(list(new)) if must_exist else ())
    return state.renaming(
        {label_of(old): label_of(one) for old, one in new.items() if old not in state.index}
    )


def with_names(state: FrameState, value: Any) -> FrameState:
    """`frame.columns = ...`."""
    names = state.py.items(value) or []
    each = EachName.named(state.py, names[0]) if len(names) == 1 else None
    if each and not each.pattern and len(each.excluding) == len(state.index):
        return some_renamed(state, each.changed(renaming=(), frame_named=state.frame), each)
    labels = labels_of(names)
    if state.names.order is not None and len(labels) == len(state.names.order):
        return state.renaming(dict(zip(state.names.order, labels, strict=True)))
    index = ", ".join(map(sql_name, state.index))
    ordered = state.frame.select([index, f"__drop({index})"]) if index else state.frame
    frame = ordered.select([f"__by_position({', '.join(map(sql_name, [*state.index, *labels]))})"])
    return state.same_rows(frame, ColumnNames.of(labels))


def some_renamed(state: FrameState, old: EachName, new: Any) -> FrameState:
    """Renames the columns that `old` stands for, as `new` was made from it."""
    each = EachName.named(state.py, new)
    if each is None or old.renaming:
        raise CannotFollowError
    is_whole = not old.pattern and len(old.excluding) == len(state.index)
    names = state.names.recased(each.renaming) if is_whole else ColumnNames()
    frame = state.frame.each(renaming=each.renaming, **old.selection(state.frame)).select(["__respelled()"])
    return state.same_rows(frame, names)
