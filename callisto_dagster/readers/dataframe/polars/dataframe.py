"""A DataFrame or a LazyFrame, which differ only in when they fail."""

from dataclasses import replace
from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.in_memory import functions, renaming
from callisto_dagster.readers.dataframe.in_memory.fetched import Fetched
from callisto_dagster.readers.dataframe.in_memory.frames import InMemoryFrame
from callisto_dagster.readers.dataframe.in_memory.names import ColumnNames, labels_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.polars import builders, methods, steps
from callisto_dagster.readers.dataframe.polars.expression import Expr, Selection, expression, expressions
from callisto_dagster.readers.dataframe.polars.series import Series
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    attribute,
    operation,
)

_INSPECTING = functions.words(
    """
    describe glimpse schema collect_schema dtypes estimated_size explain show_graph show width null_count
    plot style equals to_dict to_dicts to_numpy rows row iter_rows to_init_repr
    """
)
_MUTATING = ("__setitem__", "__setattr__", "extend", "insert_column", "replace_column", "drop_in_place")


class DataFrame(InMemoryFrame):
    @property
    def type_names(self) -> tuple[str]:
        return ("DataFrame",) if self.state.frame.engine.is_eager else ("LazyFrame",)

    def other_attribute(self, name: str) -> Any:
        return self.inspected(name) if name in _INSPECTING else super().other_attribute(name)

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        """Nearly all of a frame's methods give a frame."""
        result = FrameState.of_unknown(super().unfollowed(name, args, keywords))
        if name in _MUTATING or keywords.get("in_place"):
            self.state = result
        return DataFrame(result)

    def _given(self, values: Any, named: Keywords | None = None) -> list[Expr]:
        def own(value: Any) -> Any:
            return value.as_expression(self.state) if isinstance(value, Series) else value

        return expressions(
            self.py, map(own, flat(values)), {key: own(one) for key, one in (named or {}).items()}
        )

    def _keys(self, subset: Any) -> list[str]:
        return [self.state.whole_row()] if subset is None else steps.values(self.state, self._given([subset]))

    @operation()
    def lazy(self) -> FrameState:
        return self._as(is_eager=False)

    @operation()
    def collect(self, **how: Any) -> FrameState:
        return self._as(is_eager=True)

    def _as(self, *, is_eager: bool) -> FrameState:
        engine = replace(self.state.frame.engine, is_eager=is_eager)
        return self.state.same_rows(Frame(self.py, engine, f"SELECT * FROM {self.state.frame}"), changed=())

    @operation("clone", "rechunk", "cache", "shrink_to_fit", "to_arrow")
    def itself(self) -> FrameState:
        return self.state

    @operation()
    def to_pandas(self, use_pyarrow_extension_array: bool = False) -> Any:
        return self.frame.wrapped("pandas")

    @operation()
    def pipe(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return self.py.call(function, [self, *args], keywords)

    @attribute()
    def columns(self) -> list[Any]:
        return self.state.column_list()

    def set_attribute(self, name: str, value: Any) -> None:
        if name != "columns":
            raise CannotFollowError
        self.state = renaming.with_names(self.state, value)

    @attribute()
    def height(self) -> Fetched:
        return self.length()

    @attribute()
    def shape(self) -> tuple[Fetched, Any]:
        return self.length(), self.other_attribute("width")

    @operation()
    def is_empty(self) -> Fetched:
        return Fetched.is_empty(self.state)

    @operation()
    def item(self) -> Fetched:
        return Fetched(self.py, self.state.value("*"))

    @operation("get_column")
    def get_item(self, key: Any) -> Any:
        if isinstance(key, slice) and not (key.start or key.step):
            return DataFrame(self.head(key.stop))
        if isinstance(key, list | tuple) and all(isinstance(one, str | EachName) for one in key):
            return DataFrame(self.select(key))
        self.state.column(key + "")
        return Series(self.state, Expr.of_names(self.py, [key]))

    @operation()
    def to_series(self) -> Series:
        return self.get_item(self.state.names.order[0])  # type: ignore[index, no-any-return]

    @operation("select", "select_seq")
    def select(self, /, *exprs: Any, **named: Any) -> FrameState:
        return steps.select(self.state, self._given(exprs, named))

    @operation("with_columns", "with_columns_seq")
    def with_columns(self, /, *exprs: Any, **named: Any) -> FrameState:
        return steps.with_columns(self.state, self._given(exprs, named))

    @operation()
    def filter(self, /, *predicates: Any, **constraints: Any) -> FrameState:
        (test,) = steps.values(self.state, [methods.all_of(self.py, self._given(predicates), constraints)])
        return self.state.filtered(test)

    @operation()
    def remove(self, /, *predicates: Any, **constraints: Any) -> FrameState:
        (test,) = steps.values(self.state, [methods.all_of(self.py, self._given(predicates), constraints)])
        return self.state.filtered(f"({test} IS NOT TRUE)")

    @operation()
    def drop(self, *columns: Any, strict: bool = True) -> FrameState:
        given = flat(columns)
        if len(given) == 1 and isinstance(given[0], Expr) and given[0].each is not None:
            return self.select(Expr.of_selection(self.py, builders.opposite(given[0].each)))
        return self.state.dropping(
            labels_of([name for one in given for name in getattr(one, "reads", [one])]), must_exist=strict
        )

    @operation()
    def rename(self, mapping: Any, *, strict: bool = True) -> FrameState:
        renamed = renaming.renamed(self.state, mapping, must_exist=strict)

        return renamed.same_rows(renamed.frame.select(["__unique(*)"]), changed=())

    @operation()
    def cast(self, dtypes: Any, *, strict: bool = True) -> FrameState:
        given = dtypes if isinstance(dtypes, dict) else {"*": dtypes}
        columns = [expression(self.py, name, names_column=True) for name in given]
        return self.with_columns(
            [
                methods.cast(one, kind, strict=strict)
                for one, kind in zip(columns, given.values(), strict=True)
            ]
        )

    @operation()
    def sort(
        self,
        by: Any,
        *more: Any,
        descending: Any = False,
        nulls_last: Any = False,
        maintain_order: bool = False,
    ) -> FrameState:
        keys = self._keys([by, *more])
        flags = [
            one if isinstance(one, list | tuple) else [one] * len(keys) for one in (descending, nulls_last)
        ]
        return self.state.sorted([*keys, *(functions.constant(self.py, one) for one in flat(flags))])

    @operation("head", "limit")
    def head(self, n: Any = 5) -> FrameState:
        return self.state.first_rows(n)

    @operation()
    def top_k(self, k: Any, *, by: Any, reverse: bool = False) -> FrameState:
        return self.sort(by, descending=not reverse, nulls_last=True).first_rows(k)

    @operation()
    def bottom_k(self, k: Any, *, by: Any, reverse: bool = False) -> FrameState:
        return self.top_k(k, by=by, reverse=not reverse)

    @operation()
    def unique(self, subset: Any = None, *, keep: str = "any", maintain_order: bool = False) -> FrameState:
        state = self.state
        if keep == "none":
            return state.filtered(functions.over(f"count(*){functions.ROW_WINDOW} = 1", self._keys(subset)))
        if subset is None:
            return state.fewer_rows(state.frame.distinct())
        order = {"first": [], "last": ["'reversed'"], "any": ["'any'"]}[keep]
        return state.first_of_each(self._keys(subset), order)

    @operation()
    def drop_nulls(self, subset: Any = None) -> FrameState:
        keys = self._keys(self.state.names.order if subset is None else subset)
        return self.state.filtered(" AND ".join(f"NOT {key} IS NULL" for key in keys))

    @operation()
    def explode(self, *columns: Any) -> FrameState:
        exploded = self.with_columns([one.apply("explode({})".format) for one in self._given(columns)])
        return FrameState(exploded.frame, exploded.names)

    @operation()
    def unnest(self, *columns: Any) -> FrameState:
        """The fields of a struct are not known."""
        names = self.state.columns(labels_of(flat(columns)))
        fields = functions.call("DataFrame.unnest", *names)
        return self.state.same_rows(
            self.state.frame.select([f"__drop({', '.join(names)})", f"__unlisted({fields})"]), ColumnNames()
        )

    @operation("with_row_index", "with_row_count")
    def with_row_index(self, name: str = "index", offset: Any = 0) -> FrameState:
        number = f"{functions.first_row([])} - 1 + {functions.constant(self.py, offset)}"
        frame = self.state.frame.select([f"__unique(__as({sql_name(name)}, {number}), *)"])
        return self.state.same_rows(frame, ColumnNames.of([name]).beside(self.state.names), [name])


def _some_rows(name: str, df: DataFrame, /, *args: Any, **keywords: Any) -> FrameState:
    how = functions.options("", args, keywords, partial(functions.constant, df.py))
    return df.state.picked(functions.call(f"DataFrame.{name}", *how))


def _on_all(name: str, df: DataFrame, /, *args: Any, **keywords: Any) -> FrameState:
    result = Expr.operations[name](Expr.of_selection(df.py, Selection()), *args, **keywords)
    return df.select(result) if result.is_single else df.with_columns(result)


DataFrame.operations |= {
    **{name: partial(_some_rows, name) for name in ("tail", "slice", "sample", "gather_every", "reverse")},
    **{
        name: partial(_on_all, name)
        for name in [
            "fill_null",
            "fill_nan",
            "shift",
            "interpolate",
            "sum",
            "mean",
            "min",
            "max",
            "median",
            "count",
        ]
    },
}
Series.operations["to_frame"] = lambda series: DataFrame(series.as_state())
