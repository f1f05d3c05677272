"""Joins and set operations."""

from typing import Any, Self

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import JOIN_KINDS, Frame, suffixed
from callisto_dagster.readers.dataframe.python.natives import flat, is_known
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Unknown, operation
from callisto_dagster.readers.dataframe.spark.column import SparkColumn
from callisto_dagster.readers.dataframe.spark.dataframe import Transformations


class Combinations(Transformations):
    @operation()
    def join(
        self,
        other: Any,
        on: Any = None,
        how: Any = None,
        *,
        join_type: Any = None,
        using_columns: Any = None,
        lsuffix: str = "",
        rsuffix: str = "",
    ) -> Self:
        kind = JOIN_KINDS[(how or join_type or "inner").lower().replace("_", "")]
        right = self.frame.joinable(self.other_frame(other))
        given = flat([using_columns if on is None else on]) if on is not None or using_columns else []
        using = [
            fragments.place_of(self.py, one).mark + self.flavor.name(one)
            for one in given
            if isinstance(one, str)
        ]
        if (using and len(using) < len(given)) or not is_known(
            [one for one in given if not isinstance(one, SparkColumn)]
        ):
            raise CannotFollowError
        condition = "" if using else " AND ".join(one.sql for one in given)
        kind = "INNER" if kind == "CROSS" and given else "CROSS" if kind == "INNER" and not given else kind
        items = "*"
        if self.flavor.is_snowpark and kind not in ("SEMI", "ANTI"):
            # With no suffixes, Snowpark gives both columns names that no code can know.
            suffixes = (lsuffix, rsuffix) if lsuffix or rsuffix else (" (left)", " (right)")
            items = suffixed(*suffixes, using)
        frame = self.frame.join(
            right, kind, on=condition or "TRUE" * (kind != "CROSS"), using=using, items=items
        )
        return type(self)(frame, self.flavor, self.names if kind in ("SEMI", "ANTI") else None)

    def other_frame(self, other: Any) -> Frame:
        if isinstance(other, Unknown):
            return Frame.of_unknown(other, self.flavor.engine)
        frame: Frame = other.frame
        return frame

    @operation("crossJoin", "cross_join")
    def cross_join(self, other: Any, **suffixes: str) -> Self:
        return self.join(other, how="cross", **suffixes)

    def _combined(self, operator: str, other: Any, *, same_columns: bool = False) -> Self:
        frame = self.frame.combine(operator, [self.other_frame(other)], same_columns=same_columns)
        return self.next(frame, self.names if same_columns or "NAME" not in operator else None)

    @operation()
    def union(self, other: Any) -> Self:
        return self._combined("UNION" if self.flavor.is_snowpark else "UNION ALL", other)

    @operation("unionAll", "union_all")
    def union_all(self, other: Any) -> Self:
        return self._combined("UNION ALL", other)

    @operation("unionByName", "union_by_name")
    def union_by_name(self, other: Any, allow_missing_columns: bool = False) -> Self:
        united = self.union_all_by_name(other, allow_missing_columns)
        return united.distinct() if self.flavor.is_snowpark else united

    @operation("unionAllByName", "union_all_by_name")
    def union_all_by_name(self, other: Any, allow_missing_columns: bool = False) -> Self:
        return self._combined(
            "UNION ALL BY NAME", other, same_columns=not self.py.is_true(allow_missing_columns)
        )

    @operation("subtract", "minus", "except_")
    def subtract(self, other: Any) -> Self:
        return self._combined("EXCEPT DISTINCT", other)

    @operation("exceptAll")
    def except_all(self, other: Any) -> Self:
        return self._combined("EXCEPT ALL", other)

    @operation()
    def intersect(self, other: Any) -> Self:
        return self._combined("INTERSECT DISTINCT", other)

    @operation("intersectAll")
    def intersect_all(self, other: Any) -> Self:
        return self._combined("INTERSECT ALL", other)
