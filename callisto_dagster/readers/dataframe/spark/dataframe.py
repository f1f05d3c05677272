"""The transformations of one DataFrame. `combining` and `actions` add the other methods."""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any, Self

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.python.natives import flat, is_known
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    attribute,
    operation,
)
from callisto_dagster.readers.dataframe.spark.column import (
    SparkColumn,
    as_column,
    as_condition,
    as_key,
    check_made_up_name,
    reference,
)
from callisto_dagster.readers.dataframe.spark.flavors import Flavor
from callisto_dagster.readers.dataframe.spark.select_items import select_items

_AGGREGATE = re.compile(r"(?i)\b(?:sum|count|avg|min|max)\(")
# These return something of their own. Any other name that Spark's DataFrame lacks is a column.
_OTHER_METHODS = frozenset({
    "rdd", "stat", "mapInPandas", "mapInArrow", "foreach", "foreachPartition", "toJSON", "toLocalIterator",
    "randomSplit", "approxQuantile", "corr", "cov", "crosstab", "freqItems", "pandas_api", "toArrow", "to",
    "inputFiles", "transpose", "groupingSets", "mergeInto", "lateralJoin", "plot", "sampleBy",
})  # fmt: skip


class Transformations(PythonValue):
    type_names = ("DataFrame",)

    def __init__(self, frame: Frame, flavor: Flavor, names: list[str] | None = None, alias: str = "") -> None:
        """`names` are its columns, where the code itself lists them all."""
        super().__init__(frame.py)
        self.frame, self.flavor, self.names, self.alias_name = frame, flavor, names, alias

    def describe(self, inner: Callable[[Any], str]) -> str:
        return str(self.frame)

    def next(self, frame: Frame, names: list[str] | None = None) -> Self:
        return type(self)(frame, self.flavor, names, self.alias_name)

    def same_columns(self, frame: Frame) -> Self:
        return self.next(frame, self.names)

    def column(self, value: Any) -> SparkColumn:
        return as_column(self.py, self.flavor, value)

    def keys(self, values: Any) -> list[str]:
        return [as_key(self.py, self.flavor, value) for value in flat([values])]

    def other_attribute(self, name: str) -> Any:
        if name in ("rdd", "stat"):
            return Unknown(self.py, f"{self.frame}.{name}", label=name)
        return super().other_attribute(name) if name in _OTHER_METHODS else _Attribute(self, name)

    @operation("col")
    def get_item(self, key: Any) -> Any:
        if isinstance(key, list | tuple):
            return self.select(key)
        if isinstance(key, SparkColumn):
            return self.filter(key)
        return reference(self.py, self.flavor, key, self.frame.qualifier)

    @attribute()
    def columns(self) -> list[Any]:
        if self.names is None:
            return [EachName(self.frame)]
        return [name.upper() if self.flavor.is_snowpark and name[0] != '"' else name for name in self.names]

    @operation()
    def select(self, *cols: Any) -> Self:
        items = select_items(self.frame, self.flavor, cols)
        if not items.sql:
            raise CannotFollowError
        return self.next(self.frame.select(items.sql), items.names)

    @operation("selectExpr", "select_expr")
    def select_expr(self, *expr: Any) -> Self:
        dialect = self.flavor.engine.dialect
        items = [
            one.item(self.frame) if isinstance(one, EachName) else fragments.user_sql(self.py, one, dialect)
            for one in flat(expr)
        ]
        return self.next(self.frame.select(items))

    @operation("withColumn", "with_column")
    def with_column(self, col_name: Any, col: Any) -> Self:
        if each := EachName.named(self.py, col_name):
            if each.renaming:
                return self.next(self.frame.select(["*", each.item(self.frame, self.column(col).sql, each)]))
            return self.next(self.frame.each(self.column(col).sql, **each.selection(self.frame)))
        return self.with_columns({col_name: col})

    @operation("withColumns", "with_columns")
    def with_columns(self, cols_map: Any, values: Any = None) -> Self:
        given = cols_map if values is None else dict(zip(cols_map, values, strict=True))
        if any(isinstance(name, EachName) for name in given):
            return reduce(lambda result, entry: result.with_column(*entry), given.items(), self)
        if any(isinstance(value, str) for value in given.values()):
            raise CannotFollowError
        columns = {self.flavor.name(name): self.column(value).sql for name, value in given.items()}
        if self.flavor.is_snowpark:  # It moves a replaced column to the end.
            items = [f"__drop({', '.join(columns)})", *(f"{sql} AS {name}" for name, sql in columns.items())]
            replaced = {str(name).lower() for name in given}
            names = self.names and [*(name for name in self.names if name.lower() not in replaced), *given]
            return self.next(self.frame.select(items), names)
        known = {name.lower() for name in self.names or ()}
        names = self.names and [*self.names, *(name for name in given if str(name).lower() not in known)]
        return self.next(self.frame.with_columns(columns), names)

    @operation("withColumnRenamed", "with_column_renamed")
    def with_column_renamed(self, existing: Any, new: Any) -> Self:
        if (
            isinstance(existing, EachName)
            and (each := EachName.named(self.py, new))
            and not existing.renaming
        ):
            return self.next(self.frame.each(renaming=each.renaming, **existing.selection(self.frame)))
        return self._renamed({existing: new})

    @operation("withColumnsRenamed")
    def with_columns_renamed(self, cols_map: dict[Any, Any]) -> Self:
        """Spark renames them one after the other."""
        result = self
        for existing, new in cols_map.items():
            result = result.with_column_renamed(existing, new)
        return result

    @operation()
    def rename(self, col_or_mapper: Any, new_column: Any = None) -> Self:
        return self._renamed(col_or_mapper if new_column is None else {col_or_mapper: new_column})

    def _renamed(self, given: dict[Any, Any]) -> Self:
        flavor = self.flavor
        pairs: dict[Any, Any] = {
            old.name if isinstance(old, SparkColumn) else old: new for old, new in given.items()
        }
        for old in pairs:
            check_made_up_name(self.py, old)
        renamed = {
            fragments.place_of(self.py, old).mark + flavor.name(old): flavor.name(new)
            for old, new in pairs.items()
        }
        lowered = {str(old).lower(): new for old, new in pairs.items()}
        names = self.names and [lowered.get(name.lower(), name) for name in self.names]
        return self.next(self.frame.rename(renamed, must_exist=flavor.is_snowpark), names)

    @operation("toDF", "to_df")
    def to_df(self, *cols: Any) -> Self:
        given = flat(cols)
        if len(given) == 1 and isinstance(each := given[0], EachName) and each.frame_named is self.frame:
            return self.next(self.frame.select([each.item(self.frame, alias=each)]))
        if not given:
            return self
        names = ", ".join(map(self.flavor.name, given))
        return self.next(self.frame.step(f"SELECT * FROM {self.frame} AS renamed({names})"), given)

    @operation()
    def drop(self, *cols: Any) -> Self:
        given = flat(cols)
        if not given:
            return self
        if len(given) == 1 and isinstance(each := given[0], EachName) and each.frame_named is self.frame:
            if each.excluding or each.renaming or not each.pattern or each.is_single:
                raise CannotFollowError
            return self.select(each.changed(pattern=f"^(?!{each.pattern[1:]})"))
        if not all(one.is_reference for one in given if isinstance(one, SparkColumn)):
            raise CannotFollowError
        columns = [one.sql if isinstance(one, SparkColumn) else self.flavor.name(one) for one in given]
        dropped = {one.lower() for one in given if isinstance(one, str)}
        is_listed = self.names is not None and len(dropped) == len(given)
        names = [name for name in self.names or () if name.lower() not in dropped] if is_listed else None
        return self.next(self.frame.drop(columns), names)

    @operation("filter", "where")
    def filter(self, condition: Any) -> Self:
        test = as_condition(self.py, self.flavor, condition)
        if self._aggregates_again(test):
            return self.same_columns(self.frame.tagged(fragments.constant(self.py, test)))
        return self.same_columns(self.frame.filter(test))

    def _aggregates_again(self, sql: str) -> bool:
        """After `agg`, Spark lets a filter or a sort compute further aggregates of the same groups."""
        return " GROUP BY " in self.frame.sql and bool(_AGGREGATE.search(sql)) and "SELECT" not in sql

    @operation()
    def alias(self, alias: str) -> Self:
        frame = self.frame.step(f"SELECT * FROM {self.frame} AS {self.flavor.name(alias)}")
        return type(self)(frame, self.flavor, self.names, alias)

    @operation()
    def distinct(self) -> Self:
        return self.same_columns(self.frame.distinct())

    @operation("dropDuplicates", "drop_duplicates", "dropDuplicatesWithinWatermark")
    def drop_duplicates(self, *columns: Any, subset: Any = None) -> Self:
        keys = self.keys([one for one in flat([*columns, subset]) if one is not None])
        return self.same_columns(self.frame.first_of_each(keys)) if keys else self.distinct()

    @operation("orderBy", "order_by", "sort")
    def order_by(self, *cols: Any, ascending: Any = True) -> Self:
        columns = [self.column(one) for one in flat(cols)]
        ways = ascending if isinstance(ascending, list) else [ascending] * len(columns)
        turned = [
            one if self.py.is_true(way) else one.sorted("desc")
            for one, way in zip(columns, ways, strict=True)
        ]
        keys = [one.sort_key for one in turned]
        keys = [
            f"python({fragments.constant(self.py, key)})" if self._aggregates_again(key) else key
            for key in keys
        ]
        return self.same_columns(self.frame.order(keys))

    @operation("sortWithinPartitions")
    def sort_within_partitions(self, *cols: Any, ascending: Any = True) -> Self:
        partition = SparkColumn(self.py, self.flavor, "spark_partition_id()")
        ways = [True, *ascending] if isinstance(ascending, list) else ascending
        return self.order_by(partition, *cols, ascending=ways)

    @operation()
    def limit(self, num: Any = None, n: Any = None) -> Self:
        return self.same_columns(self.frame.limit(fragments.literal(self.py, n if num is None else num)))

    @operation("sample", "offset")
    def sample(self, *args: Any, **keywords: Any) -> Self:
        return self.same_columns(
            self.frame.tagged(fragments.constant(self.py, [args, sorted(keywords.items())]))
        )

    @operation("withWatermark")
    def with_watermark(self, event_time: Any, delay_threshold: Any) -> Self:
        tag = f"python({fragments.literal(self.py, delay_threshold)}, {self.column(event_time).sql})"
        return self.same_columns(self.frame.tagged(tag))

    @operation("transform", "pipe")
    def transform(self, func: Any, *args: Any, **keywords: Any) -> Any:
        return self.py.call(func, [self, *args], keywords)

    @operation(
        "cache", "persist", "unpersist", "checkpoint", "localCheckpoint", "hint", "cache_result", "coalesce"
    )
    def unchanged(self, *args: Any, **keywords: Any) -> Self:
        return self

    @operation("repartition", "repartitionByRange", "observe")
    def spread(self, *args: Any, **keywords: Any) -> Self:
        """The rows stay as they are, but the columns that it names must exist."""
        given = [
            one
            for one in flat(args)
            if isinstance(one, SparkColumn) or (isinstance(one, str) and is_known(one))
        ]
        if given and not any(isinstance(one, SparkColumn) and not one.is_reference for one in given):
            return self.same_columns(self.frame.require([self.column(one).sql for one in given]))
        return self


class _Attribute(SparkColumn):
    """`df.name`: a column, unless the code goes on to call it."""

    def __init__(self, owner: Transformations, name: str) -> None:
        super().__init__(
            owner.py, owner.flavor, reference(owner.py, owner.flavor, name, owner.frame.qualifier).sql, name
        )
        self.is_reference, self._owner = True, owner

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        return self._owner.unfollowed(self.name or "", args, keywords)
