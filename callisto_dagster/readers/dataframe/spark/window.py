"""The window that a column is computed over."""

from typing import Any

from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.values import Arguments, Keywords, PythonValue, operation
from callisto_dagster.readers.dataframe.spark.column import as_column, as_key, as_value
from callisto_dagster.readers.dataframe.spark.flavors import Flavor

# Spark reads any number this large as an end of the partition.
_UNBOUNDED = 2**62


class SparkWindow(PythonValue):
    def __init__(
        self, py: Evaluator, flavor: Flavor, partition: str = "", order: str = "", frame: str = ""
    ) -> None:
        super().__init__(py)
        self.flavor, self.partition, self.order, self.frame_clause = flavor, partition, order, frame

    @property
    def sql(self) -> str:
        return " ".join(filter(None, (self.partition, self.order, self.frame_clause)))

    def other_attribute(self, name: str) -> Any:
        bounds = {"unboundedpreceding": -_UNBOUNDED, "unboundedfollowing": _UNBOUNDED, "currentrow": 0}
        return bounds[name.lower().replace("_", "")]

    def call(self, args: Arguments, keywords: Keywords) -> "SparkWindow":
        return self

    @operation("partitionBy", "partition_by")
    def partition_by(self, *cols: Any) -> "SparkWindow":
        keys = ", ".join(as_key(self.py, self.flavor, one) for one in flat(cols))
        return SparkWindow(
            self.py, self.flavor, keys and f"PARTITION BY {keys}", self.order, self.frame_clause
        )

    @operation("orderBy", "order_by")
    def order_by(self, *cols: Any) -> "SparkWindow":
        keys = ", ".join(as_column(self.py, self.flavor, one).sort_key for one in flat(cols))
        return SparkWindow(
            self.py, self.flavor, self.partition, keys and f"ORDER BY {keys}", self.frame_clause
        )

    @operation("rowsBetween", "rows_between")
    def rows_between(self, start: Any, end: Any, unit: str = "ROWS") -> "SparkWindow":
        clause = f"{unit} BETWEEN {self._bound(start)} AND {self._bound(end)}"
        return SparkWindow(self.py, self.flavor, self.partition, self.order, clause)

    @operation("rangeBetween", "range_between")
    def range_between(self, start: Any, end: Any) -> "SparkWindow":
        return self.rows_between(start, end, "RANGE")

    def _bound(self, offset: Any) -> str:
        if not isinstance(offset, int):
            return f"{as_value(self.py, self.flavor, offset)} PRECEDING"
        size = "UNBOUNDED" if abs(offset) >= _UNBOUNDED else abs(offset)
        return f"{size} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"
