"""`groupBy` and its aggregates, pivots, and the methods for missing values."""

from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import EACH_COLUMN, each_column
from callisto_dagster.readers.dataframe.python.natives import flat, is_known
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    operation,
)
from callisto_dagster.readers.dataframe.spark.column import SparkColumn, as_value
from callisto_dagster.readers.dataframe.spark.functions import function
from callisto_dagster.readers.dataframe.spark.select_items import select_items

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.spark.actions import DataFrame


class GroupedData(PythonValue):
    def __init__(self, source: "DataFrame", keys: list[Any], subtotals: str = "") -> None:
        super().__init__(source.py)
        self.source, self.keys, self.subtotals = source, keys, subtotals
        self.pivoted: tuple[SparkColumn, list[Any] | None] | None = None

    def _aggregate(self, name: str, column: Any) -> Any:
        return (function(self.source.flavor, name.lower()) or _refuse)(self.py, column)

    @operation()
    def agg(self, *exprs: Any) -> "DataFrame":
        source = self.source
        if len(exprs) == 1 and isinstance(exprs[0], dict):
            exprs = tuple(self._aggregate(name, column) for column, name in exprs[0].items())
        pairs = [one for one in exprs if isinstance(one, tuple) and isinstance(one[-1], str)]  # Snowpark's
        columns = [self._aggregate(one[1], one[0]) for one in pairs] if pairs else flat(exprs)
        keys = select_items(source.frame, source.flavor, self.keys, for_keys=True)
        if self.pivoted and self.pivoted[1] is None:
            each = ", ".join(one.sql for one in (self.pivoted[0], *columns))
            names = fragments.constant(self.py, [one.aliases for one in columns])
            return source.next(source.frame.group(keys.sql, [f"__unlisted(pivoted({each}, {names}))"]))
        values = select_items(
            source.frame, source.flavor, self._for_each_value(columns) if self.pivoted else columns
        )
        known = None if keys.names is None or values.names is None else keys.names + values.names
        return source.next(source.frame.group(keys.sql, values.sql, self.subtotals), known)

    def _for_each_value(self, columns: list[SparkColumn]) -> list[SparkColumn]:
        pivot, values = self.pivoted or _refuse()
        pivoted = []
        for value in values or ():
            constant = fragments.literal(self.py, value)
            name = str(value).lower() if isinstance(value, bool) else str(value)
            if self.source.flavor.is_snowpark and isinstance(value, str):
                name = f"\"'{value}'\""
            for column in columns:
                own = column.aliases[0] if column.aliases else column.name
                sql = f"pivoted({column.sql}, {pivot.sql} = {constant})"
                pivoted.append(column.derived(sql, f"{name}_{own}" if columns[1:] else name))
        return pivoted

    @operation()
    def pivot(self, pivot_col: Any, values: Any = None) -> "GroupedData":
        grouped = GroupedData(self.source, self.keys)
        is_listed = isinstance(values, list | tuple) and is_known(values)
        if values is not None and not is_listed:
            raise CannotFollowError
        grouped.pivoted = (self.source.column(pivot_col), list(values) if is_listed else None)
        return grouped

    @operation()
    def count(self) -> "DataFrame":
        return self.agg(SparkColumn(self.py, self.source.flavor, "count(*)", "count"))

    def simple(self, name: str, *cols: Any) -> "DataFrame":
        if cols:
            return self.agg(*(self._aggregate(name, one) for one in flat(cols)))
        source = self.source
        keys = select_items(source.frame, source.flavor, self.keys, for_keys=True)
        numbers = each_column(
            f"{name}({EACH_COLUMN})", types=["number"], renaming=[["affix", f"{name}(", ")"]]
        )
        return source.next(source.frame.group(keys.sql, [numbers], self.subtotals))


for _name in ("sum", "avg", "mean", "min", "max", "median"):
    GroupedData.operations[_name] = lambda self, *cols, _name=_name: self.simple(_name, *cols)


def _refuse(*args: Any) -> Any:
    raise CannotFollowError


class MissingValues(PythonValue):
    """`df.na`."""

    def __init__(self, source: "DataFrame") -> None:
        super().__init__(source.py)
        self.source = source

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        return self.source.unfollowed(f"{name}na", args, keywords)

    def _replaced(self, template: str, sample: Any, subset: Any) -> "DataFrame":
        """Spark leaves alone a column whose type does not fit the value."""
        frame = self.source.frame
        kind = "boolean" if isinstance(sample, bool) else "text" if isinstance(sample, str) else "number"
        types = [kind] if isinstance(sample, str | int | float) else []
        given = flat([subset]) if subset is not None else [EachName(frame)]
        if len(given) == 1 and isinstance(given[0], EachName):
            return self.source.same_columns(frame.each(template, types=types, **given[0].selection(frame)))
        columns = {self.source.flavor.name(name): self.source.column(name).sql for name in given}
        filled = {name: template.replace(EACH_COLUMN, column) for name, column in columns.items()}
        return self.source.same_columns(frame.with_columns(filled))

    @operation()
    def fill(self, value: Any, subset: Any = None) -> "DataFrame":
        source = self.source
        if not isinstance(value, dict):
            return self._replaced(
                f"coalesce({EACH_COLUMN}, {fragments.literal(self.py, value)})", value, subset
            )
        filled = {
            source.flavor.name(
                name
            ): f"coalesce({source.column(name).sql}, {as_value(self.py, source.flavor, one)})"
            for name, one in value.items()
        }
        return source.same_columns(source.frame.with_columns(filled))

    @operation()
    def replace(self, to_replace: Any, value: Any = None, subset: Any = None) -> "DataFrame":
        olds = list(to_replace) if isinstance(to_replace, dict) else flat([to_replace])
        news = list(to_replace.values()) if isinstance(to_replace, dict) else flat([value])
        pairs = zip(olds, news if news[1:] else news * len(olds), strict=True)
        cases = (
            f"WHEN {EACH_COLUMN} = {fragments.literal(self.py, old)} THEN {fragments.literal(self.py, new)}"
            for old, new in pairs
        )
        return self._replaced(f"CASE {' '.join(cases)} ELSE {EACH_COLUMN} END", olds[0], subset)

    @operation()
    def drop(self, how: str = "any", thresh: Any = None, subset: Any = None) -> "DataFrame":
        source = self.source
        columns = ["*"] if subset is None else source.keys(subset)
        if thresh is not None or subset is None:
            condition = f"dropna({fragments.constant(self.py, [how, thresh])}, {', '.join(columns)})"
        else:
            condition = {"any": " AND ", "all": " OR "}[how].join(f"{one} IS NOT NULL" for one in columns)
        return source.same_columns(source.frame.filter(condition))
