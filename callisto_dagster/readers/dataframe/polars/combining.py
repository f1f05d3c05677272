"""Grouping, joining, stacking and reshaping frames."""

from collections.abc import Callable
from functools import partial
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
from callisto_dagster.readers.dataframe.polars import builders, methods, steps
from callisto_dagster.readers.dataframe.polars.dataframe import DataFrame
from callisto_dagster.readers.dataframe.polars.expression import Expr, Selection, expressions
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    describe,
    operation,
)


class GroupBy(PythonValue):
    def __init__(self, df: DataFrame, /, *by: Any, maintain_order: bool = False, **named: Any) -> None:
        super().__init__(df.py)
        self.state, self.keys = df.state, expressions(df.py, by, named)

    def describe(self, inner: Callable[[Any], str]) -> str:
        return f"{self.state.described}.group_by({inner(self.keys)})"

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        return DataFrame(FrameState.of_unknown(super().unfollowed(name, args, keywords)))

    @operation()
    def agg(self, /, *aggs: Any, **named: Any) -> DataFrame:
        return DataFrame(steps.aggregate(self.state, self.keys, expressions(self.py, aggs, named)))

    @operation("len")
    def length(self, name: str = "len") -> DataFrame:
        return self.agg(builders.FUNCTIONS["len"](self.py).alias(name))

    @operation()
    def count(self) -> DataFrame:
        return self.length("count")

    @operation()
    def head(self, n: Any = 5) -> DataFrame:
        position = functions.first_row(steps.values(self.state, self.keys))
        kept = self.state.filtered(f"{position} <= {functions.constant(self.py, n)}")
        names = [key.outputs[0].name for key in self.keys]
        return DataFrame(
            steps.select(kept, [*self.keys, Expr.of_selection(self.py, Selection(excluding=tuple(names)))])
        )


def _of_all(name: str, groups: GroupBy) -> DataFrame:
    return groups.agg(methods.aggregated(name, Expr.of_selection(groups.py, Selection())))


GroupBy.operations |= {
    name: partial(_of_all, name)
    for name in ["sum", "mean", "min", "max", "median", "first", "last", "n_unique"]
}


def _group_by_dynamic(df: DataFrame, index_column: Any, *, group_by: Any = (), **how: Any) -> GroupBy:
    """Windows may overlap, so their settings also decide how many rows there are."""
    (column,) = expressions(df.py, [index_column])
    if how.get("include_boundaries"):
        raise CannotFollowError
    return GroupBy(df, group_by or (), methods.called("DataFrame.group_by_dynamic", "", column, **how))


def _key_names(state: FrameState, keys: Any, side: str) -> tuple[FrameState, list[Label], list[Label]]:
    """The frame with a column for each key that is computed, the keys' names, and the added ones'."""
    names: list[Label] = []
    added: list[Label] = []
    for key in expressions(state.py, [keys]):
        is_column = key.reads == [one.name for one in key.outputs] and not any(
            "(" in one.sql for one in key.outputs
        )
        if not is_column:
            added.append(f"{side} key {len(added) + 1}")
            state = steps.with_columns(state, [key.alias(added[-1])])
        names += key.reads if is_column else added[-1:]
    return state, names, added


def _join(
    df: DataFrame, other: Any, on: Any = None, how: str = "inner", *, left_on: Any = None,
    right_on: Any = None, suffix: str = "_right", validate: str = "m:m", nulls_equal: bool = False,
    join_nulls: bool = False, coalesce: Any = None, maintain_order: Any = None,
) -> FrameState:  # fmt: skip
    py, kind = df.py, JOIN_KINDS[how]
    if validate != "m:m":
        py.effect("a check that may stop the job", describe(validate))
    left, ours, computed = _key_names(df.state, left_on or on or (), "left")
    right, theirs, more = _key_names(state_of(other), right_on or on or (), "right")
    pairs = list(zip(ours, theirs, strict=True))
    is_merged = (kind != "FULL" if coalesce is None else coalesce) and not computed + more
    if is_merged and kind == "RIGHT":
        # The keys come from the right side, and keep their place there.
        hidden: dict[Label, Label] = {name: f"left key {at}" for at, name in enumerate(ours)}
        left.columns(ours)
        left, computed, is_merged = left.renaming(hidden), list(hidden.values()), False
        pairs = [(hidden[own], key) for own, key in pairs]
    result = combining.joined(left, right, kind, pairs, theirs if is_merged else [], ("", suffix))
    if nulls_equal or join_nulls:
        result = FrameState(result.frame.tagged("'missing keys match'"), result.names)
    return result.dropping(computed + more, must_exist=False) if computed + more else result


def _join_asof(
    df: DataFrame, other: Any, *, on: Any = None, left_on: Any = None, right_on: Any = None, by: Any = None,
    by_left: Any = None, by_right: Any = None, suffix: str = "_right", **how: Any,
) -> FrameState:  # fmt: skip
    ours = [label_of(left_on or on), *labels_of(by_left or by or [])]
    theirs = [label_of(right_on or on), *labels_of(by_right or by or [])]
    dropped = theirs if ours[0] == theirs[0] else theirs[1:]
    return combining.nearest(
        df.state, state_of(other), list(zip(ours, theirs, strict=True)), dropped, ("", suffix), how
    )


def concat(
    py: Evaluator, items: Any, *, how: str = "vertical", rechunk: bool = False, parallel: bool = True
) -> DataFrame:
    first, *others = states = [state_of(one) for one in py.items(items) or ()]
    if how == "horizontal":
        return DataFrame(_hstack(DataFrame(first), *map(DataFrame, others)))
    is_strict = {"vertical": True, "vertical_relaxed": True, "diagonal": False, "diagonal_relaxed": False}[
        how
    ]
    return DataFrame(
        combining.stacked([one for one in states if one.names.order != ()] or states, same_layout=is_strict)
    )


def _hstack(df: DataFrame, *others: DataFrame) -> FrameState:
    """Only frames that are known to have the same rows can be put side by side."""
    state, names = df.state, df.state.names
    for other in others:
        if other.state.positions is not state.positions:
            raise CannotFollowError
        names = names.beside(other.state.names)
    items = ", ".join(f"__columns_of({other.state.frame})" for other in others)
    return state.same_rows(state.frame.select([f"__unique(*, {items})"]), names)


def _extend(df: DataFrame, other: Any) -> DataFrame:
    df.state = concat(df.py, [df, other]).state
    return df


def _unpivot(
    df: DataFrame, on: Any = None, *, index: Any = None, variable_name: Any = None, value_name: Any = None
) -> FrameState:
    names = [label_of(variable_name or "variable"), label_of(value_name or "value")]
    return combining.unpivoted(df.state, labels_of(index or []), labels_of(on) if on else None, names)


def _pivot(
    df: DataFrame, on: Any = None, *, index: Any, values: Any = None, columns: Any = None, **how: Any
) -> FrameState:
    state, keys = df.state, flat([index])
    cells = [state.whole_row()] if values is None else state.columns(labels_of(values))
    lists = [f"array_agg({one})" for one in (*cells, *state.columns(labels_of(on or columns)))]
    spread = functions.call("DataFrame.pivot", *lists, *functions.named_options(df.py, how))
    frame = state.frame.group(
        [f"{sql} AS {sql_name(key)}" for sql, key in zip(state.columns(keys), keys, strict=True)],
        [f"__unlisted({spread})"],
    )
    return FrameState(frame, ColumnNames())


DataFrame.operations |= {
    **dict.fromkeys(("group_by", "groupby"), GroupBy),
    "group_by_dynamic": _group_by_dynamic,
    "join": _join,
    "join_asof": _join_asof,
    "vstack": lambda df, other: concat(df.py, [df, other]),
    "hstack": _hstack,
    "extend": _extend,
    "unpivot": _unpivot,
    "melt": lambda df, id_vars=None, value_vars=None, **names: _unpivot(
        df, value_vars, index=id_vars, **names
    ),
    "pivot": _pivot,
}
