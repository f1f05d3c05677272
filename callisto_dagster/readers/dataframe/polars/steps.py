"""Puts expressions to work on a frame: in `select`, `with_columns`, `filter` and `agg`."""

from collections.abc import Callable, Sequence

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.in_memory import combining, functions
from callisto_dagster.readers.dataframe.in_memory.names import ColumnNames
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.polars.expression import Expr


def _items(
    state: FrameState, exprs: Sequence[Expr], finish: Callable[[str], str], excluding: Sequence[str] = ()
) -> list[str]:
    """Arguments for `__unique` and `__overlay`."""
    items = []
    for expr in exprs:
        if expr.each is not None:
            items.append(expr.item(state, finish, excluding))
        else:
            items += [
                f"__as({fragments.column(state.py, name)}, {finish(sql)})" for sql, name in expr.within(state)
            ]
    return items


def _named(exprs: Sequence[Expr]) -> list[str]:
    return [output.name for expr in exprs if expr.each is None for output in expr.outputs]


def _names(state: FrameState, exprs: Sequence[Expr]) -> ColumnNames:
    if all(expr.each is None for expr in exprs):
        return ColumnNames.of(_named(exprs))
    is_renamed = any(expr.renaming for expr in exprs if expr.each is not None)
    return (ColumnNames() if is_renamed else state.names.unlisted()).adding(_named(exprs))


def values(state: FrameState, exprs: Sequence[Expr]) -> list[str]:
    """The SQL of each output, as a sort or a filter takes it."""
    return [
        functions.over(one.sql) for expr in exprs for part in expr.each_as_one() for one in part.within(state)
    ]


def with_columns(state: FrameState, exprs: Sequence[Expr]) -> FrameState:
    items, named = _items(state, exprs, functions.over), _named(exprs)
    if not items:
        return state
    for name in named:
        state.note_spelling(name)
    adds_unnamed = any(expr.each is not None and expr.renaming for expr in exprs)
    names = (ColumnNames() if adds_unnamed else state.names).adding(named)
    changed = named if all(expr.each is None for expr in exprs) else None
    return state.same_rows(state.frame.select([f"__overlay({', '.join(items)})"]), names, changed)


def select(state: FrameState, exprs: Sequence[Expr]) -> FrameState:
    names = _names(state, exprs)
    if all(expr.is_single for expr in exprs):
        items = _items(state, exprs, functions.grouped)
        return FrameState(state.frame.select(["__require(count(*))", f"__unique({', '.join(items)})"]), names)
    items = _items(state, exprs, functions.over)
    frame = state.frame.select([f"__unique({', '.join(items)})"])
    if not any(expr.changes_rows for expr in exprs):
        return state.same_rows(frame, names)
    is_distinct = len(items) == 1 and exprs[0].is_distinct
    return FrameState(frame.distinct() if is_distinct else frame.tagged("python(*)"), names)


def aggregate(state: FrameState, keys: Sequence[Expr], exprs: Sequence[Expr]) -> FrameState:
    """An expression that gives no single value gives a list for each group."""
    if any(key.each is not None or len(key.outputs) > 1 for key in keys):
        keys = [
            one.changed(outputs=[one.outputs[0]._replace(sql=one.sql)])
            for key in keys
            for one in key.each_as_one()
        ]
    listed = [
        one if one.is_single else one.apply(lambda sql: functions.aggregate("Expr", "list", sql))
        for one in exprs
    ]
    names = list(map(fragments.name, _named(keys)))
    grouping = list(zip(names, values(state, keys), strict=True))
    items = _items(state, listed, functions.grouped, names)
    grouped = combining.grouped(state.frame, grouping, [f"__unique({', '.join(items)})"])

    return FrameState(grouped.select(["__unique(*)"]), _names(state, [*keys, *exprs]))
