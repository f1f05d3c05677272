"""The DataFrame in full: its transformations, and what groups, fetches, shows or writes its rows."""

from typing import Any

from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.outside_calls import call_later
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    Unknown,
    attribute,
    operation,
)
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.dataframe.spark.combining import Combinations
from callisto_dagster.readers.dataframe.spark.fetched import Fields, Rows, SparkSchema
from callisto_dagster.readers.dataframe.spark.grouping import GroupedData, MissingValues
from callisto_dagster.readers.dataframe.spark.select_items import select_items
from callisto_dagster.readers.dataframe.spark.storage import merges
from callisto_dagster.readers.dataframe.spark.storage.writers import FrameWriter, TableWriter

_ALSO_GIVE_FRAMES = ("agg", "fillna", "dropna", "replacena", "unpivot", "melt")


class DataFrame(Combinations):
    # For a Snowpark `Table`, which can be merged into: its name.
    table: Any = None

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        result = super().unfollowed(name, args, keywords)
        gives_frame = (name in Combinations.operations and name != "col") or name in _ALSO_GIVE_FRAMES
        return self.next(Frame.of_unknown(result, self.flavor.engine)) if gives_frame else result

    @operation("groupBy", "groupby", "group_by")
    def group_by(self, *cols: Any) -> GroupedData:
        return GroupedData(self, flat(cols))

    @operation()
    def rollup(self, *cols: Any) -> GroupedData:
        return GroupedData(self, flat(cols), "ROLLUP")

    @operation()
    def cube(self, *cols: Any) -> GroupedData:
        return GroupedData(self, flat(cols), "CUBE")

    @operation()
    def agg(self, *exprs: Any) -> "DataFrame":
        return GroupedData(self, []).agg(*exprs)

    @operation("unpivot", "melt")
    def unpivot(
        self, ids: Any, values: Any, variable_column_name: Any, value_column_name: Any = None
    ) -> "DataFrame":
        flavor = self.flavor
        if flavor.is_snowpark:  # its arguments are the value's name, the variable's name, and the columns
            value_column_name, variable_column_name, values = ids, values, variable_column_name
        if not values:
            raise CannotFollowError
        columns = [self.column(one) for one in flat([values])]
        labels = fragments.literal(self.py, [one.aliases[0] if one.aliases else one.name for one in columns])
        sources = ", ".join(one.sql for one in columns)
        kept = [f"__drop({sources})"] if flavor.is_snowpark else select_items(self.frame, flavor, [ids]).sql
        variable = f"unpivoted({labels}) AS {flavor.name(variable_column_name)}"
        value = f"unpivoted({sources}) AS {flavor.name(value_column_name)}"
        return self.next(self.frame.select([f"__tagged({labels})", *kept, variable, value]))

    @attribute()
    def na(self) -> MissingValues:
        return MissingValues(self)

    @operation()
    def fillna(self, value: Any, subset: Any = None) -> "DataFrame":
        return self.na().fill(value, subset)

    @operation()
    def dropna(self, how: str = "any", thresh: Any = None, subset: Any = None) -> "DataFrame":
        return self.na().drop(how, thresh, subset)

    @operation()
    def replace(self, to_replace: Any, value: Any = None, subset: Any = None) -> "DataFrame":
        return self.na().replace(to_replace, value, subset)

    @operation("show", "printSchema", "print_schema", "explain", "display")
    def show(self, *args: Any, **keywords: Any) -> None:
        self.frame.is_run = True

    @operation("describe", "summary")
    def summary(self, *cols: Any) -> Unknown:
        return Unknown(self.py, f"{self.frame}.summary({fragments.constant(self.py, cols)})", is_inert=True)

    @operation()
    def count(self) -> Unknown:
        self.frame.is_run = True
        return fragments.Scalar(self.py, f"(SELECT count(*) FROM {self.frame})")

    @operation("isEmpty")
    def is_empty(self) -> Unknown:
        return Unknown(self.py, f"{self.frame}.isEmpty()", is_inert=True)

    @operation("collect", "collect_nowait", "to_local_iterator")
    def collect(self, **options: Any) -> Rows:
        return Rows(self, is_one=False)

    @operation("first", "head", "take")
    def first(self, num: Any = None) -> Rows:
        return Rows(self if num is None else self.limit(num), is_one=num is None)

    @operation()
    def tail(self, num: Any) -> Rows:
        return Rows(self.sample("tail", num), is_one=False)

    @attribute()
    def schema(self) -> SparkSchema:
        return SparkSchema(self)

    @attribute()
    def dtypes(self) -> list[Fields]:
        return [Fields(self, as_pairs=True)]

    @attribute("isStreaming", "storageLevel", "queries")
    def facts(self) -> Unknown:
        return Unknown(self.py, f"{self.frame}.facts", is_inert=True)

    @attribute("sparkSession", "session", "sql_ctx")
    def session(self) -> Any:
        return self.py.external(
            "snowflake.snowpark.Session" if self.flavor.is_snowpark else "pyspark.SparkSession"
        )

    @operation("toPandas", "to_pandas")
    def to_pandas(self) -> Any:
        self.frame.is_run = True
        return self.frame.wrapped("pandas")

    @operation(
        "createOrReplaceTempView", "createTempView", "registerTempTable", "create_or_replace_temp_view"
    )
    def create_temporary_view(self, name: Any) -> None:
        py, key = self.py, view_key(name)
        py.shared(SessionState).views[key] = self

        def publish() -> None:
            """If the job never reads it, other code in the same session may."""
            if self.frame not in py.shared(SessionState).used_views:
                lowering.write_table(self.frame, name, "view")

        call_later(py, lambda: call_later(py, publish))

    @operation("createOrReplaceGlobalTempView", "createGlobalTempView")
    def create_global_view(self, name: str) -> None:
        """Other jobs on the cluster can read it too."""
        lowering.write_table(self.frame, "global_temp." + name, "view")

    @operation("create_or_replace_view", "createOrReplaceView")
    def create_view(self, name: Any, comment: Any = None) -> None:
        lowering.write_table(self.frame, name, "view")

    @operation("create_or_replace_dynamic_table")
    def create_dynamic_table(
        self, name: Any, warehouse: Any = None, comment: Any = None, **settings: Any
    ) -> None:
        self.py.effect(
            "the settings of a dynamic table", fragments.constant(self.py, settings), only_if_lost=True
        )
        lowering.write_table(self.frame, name, "replace")

    @operation()
    def copy_into_table(self, table_name: Any, **options: Any) -> Unknown:
        writer = self.write().options(options).option("mergeSchema", True)
        return writer.save_as_table(table_name, mode="append", column_order="name")

    @attribute()
    def write(self) -> FrameWriter:
        return FrameWriter(self)

    @attribute("writeStream")
    def write_stream(self) -> FrameWriter:
        return FrameWriter(self, is_stream=True)

    @operation("writeTo")
    def write_to(self, table: Any) -> TableWriter:
        return TableWriter(self, table)

    @operation()
    def merge(self, source: Any, join_expr: Any, clauses: Any, **options: Any) -> Unknown:
        merge = merges.Merge(self._as_target(), source, join_expr)
        merge.clauses = flat([clauses])
        return merge.execute()

    @operation()
    def update(self, assignments: dict[Any, Any], condition: Any = None, source: Any = None) -> Unknown:
        if source is None:
            return self._as_target().update(condition, assignments)
        return self.merge(source, condition, [merges.MergeClause(self.py, "MATCHED").update(assignments)])

    @operation()
    def delete(self, condition: Any = None, source: Any = None) -> Unknown:
        if source is None:
            return self._as_target().delete(condition)
        return self.merge(source, condition, [merges.MergeClause(self.py, "MATCHED").delete()])

    def _as_target(self) -> merges.TargetTable:
        if self.table is None:
            raise CannotFollowError
        return merges.TargetTable(self, self.table)


def use_view(py: Evaluator, key: str) -> DataFrame:
    view = py.shared(SessionState).views[key]
    py.shared(SessionState).used_views.add(view.frame)
    return view


def view_key(name: Any) -> str:
    """A temporary view's name may hold a parameter, as long as its readers use the same one."""
    return str.lower(name).strip('`"')
