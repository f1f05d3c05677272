"""The names of PySpark, Snowpark, Delta Lake and Databricks, and what each stands for."""

import re
from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.libraries import External, Library
from callisto_dagster.readers.dataframe.python.marks import FRAMES
from callisto_dagster.readers.dataframe.python.standard_library import Settings
from callisto_dagster.readers.dataframe.python.values import MISSING, Builtin, PythonValue, Unknown
from callisto_dagster.readers.dataframe.spark import pipelines
from callisto_dagster.readers.dataframe.spark.actions import DataFrame
from callisto_dagster.readers.dataframe.spark.column import SparkColumn, from_unknown
from callisto_dagster.readers.dataframe.spark.datatypes import TYPES
from callisto_dagster.readers.dataframe.spark.flavors import SNOWPARK, SPARK, Flavor
from callisto_dagster.readers.dataframe.spark.functions import function
from callisto_dagster.readers.dataframe.spark.session import DatabricksUtilities, Session
from callisto_dagster.readers.dataframe.spark.storage import merges
from callisto_dagster.readers.dataframe.spark.window import SparkWindow

# The start of a dotted name, and the one under which the tables list it.
_SAME_NAMES = {
    re.compile(r"pyspark\.sql\.(?:connect\.)?(?:session|window|context|dataframe)\.(?=[A-Z])"): "pyspark.",
    re.compile(r"pyspark\.(?:sql|conf|context)\.(?=[A-Z])"): "pyspark.",
    re.compile(r"databricks\.(?:connect\.(?:session\.)?|sdk\.runtime\.)"): "pyspark.",
    re.compile(r"pyspark\.(?:pipelines|dlt)\."): "dlt.",
    re.compile(r"snowflake\.snowpark\.(?:session|window|context|table)\."): "snowflake.snowpark.",
    re.compile(r"delta\.(?:tables|pip_utils)\."): "delta.",
}
# Only a Spark or Snowpark frame has these.
_OF_A_FRAME = frozenset({
    "write", "writeStream", "writeTo", "withColumn", "withColumns", "withColumnRenamed", "selectExpr",
    "groupBy", "createOrReplaceTempView", "dropDuplicates", "unionByName", "orderBy", "with_column",
    "toPandas",
})  # fmt: skip
_OF_A_SESSION = frozenset({"readStream", "createDataFrame", "sparkContext", "create_dataframe", "use_schema"})


def _canonical(dotted: str) -> str:
    for pattern, name in _SAME_NAMES.items():
        if found := pattern.match(dotted):
            return name + dotted[found.end() :]
    return dotted


def _other(py: Evaluator, dotted: str) -> Any:
    module, _, name = dotted.rpartition(".")
    flavor = {"pyspark.sql.functions": SPARK, "snowflake.snowpark.functions": SNOWPARK}.get(module)
    run = function(flavor, name) if flavor else None
    return External(py, dotted, run) if run else MISSING


def flavor_of(py: Evaluator) -> Flavor:
    """For an object that the code is handed: that of the library which the job imports."""
    imported = py.imported
    return SNOWPARK if "snowflake" in imported and "pyspark" not in imported else SPARK


def _uses_either(py: Evaluator) -> bool:
    return not {"pyspark", "snowflake", "dlt"}.isdisjoint(py.imported) or any(
        frame.engine.sees_earlier_steps for frame in py.trace.frames[:1]
    )


def _adopt(value: Unknown, name: str) -> PythonValue | None:
    py = value.py
    if isinstance(value, External) or value.is_inert:
        return None
    frames = [py.trace.frames[int(number)] for number in FRAMES.findall(value.text)]
    flavor = next((one for one in (SPARK, SNOWPARK) if frames and frames[0].engine is one.engine), None)
    column = next((one for one in value.arguments if isinstance(one, SparkColumn)), None)
    if value.text.startswith(("session.table(", "session.sql(", "reader(")):
        flavor = flavor or flavor_of(py)
    elif column and name in SparkColumn.operations and not frames:
        return from_unknown(value, column.flavor)
    is_called_session = value.label.lower().strip("_").removeprefix("get_").removesuffix("_session") in (
        "spark",
        "session",
    )
    if name in _OF_A_SESSION or (is_called_session and name in ("table", "sql", "read") and _uses_either(py)):
        return Session(py, flavor_of(py))
    is_frame = name in _OF_A_FRAME and (
        name != "write" or (_uses_either(py) and not value.text.startswith("open("))
    )
    if is_frame or (flavor and name in DataFrame.operations and value.is_result):
        flavor = flavor or flavor_of(py)
        return DataFrame(Frame.of_unknown(value, flavor.engine), flavor)
    return None


LIBRARY = Library(
    canonical=_canonical,
    other=_other,
    adopt=_adopt,
    inert=r"awsglue\.job\.Job|pyspark\.(?:storagelevel\.)?StorageLevel|delta\.DeltaTable\.isDeltaTable",
    wrappers={
        "pyspark": partial(DataFrame, flavor=SPARK),
        "snowflake.snowpark": partial(DataFrame, flavor=SNOWPARK),
    },
)


def _spark(py: Evaluator) -> Session:
    return Session(py, SPARK)


def _snowpark(py: Evaluator) -> Session:
    return Session(py, SNOWPARK)


def _sql_cell(py: Evaluator) -> Builtin:
    return Builtin(py, "sql", _spark(py).sql)


def _delta_table(is_path: bool, py: Evaluator, session: Any, name: Any) -> merges.TargetTable:
    rows = _spark(py).read().format("delta").load(name) if is_path else _spark(py).table(name)
    rows.frame.is_imported = True  # the table need not exist before the job has run
    return merges.TargetTable(rows, name, is_path=is_path)


LIBRARY.given |= {
    **dict.fromkeys(("spark", "SparkSession", "sqlContext", "spark_session"), _spark),
    **dict.fromkeys(("session", "Session"), lambda py: _snowpark(py) if flavor_of(py) is SNOWPARK else None),
    "dbutils": DatabricksUtilities,
    "%sql": _sql_cell,
}
LIBRARY.values |= {
    **{f"pyspark.{name}": _spark for name in ("SparkSession", "DatabricksSession", "spark")},
    **{f"pyspark.{name}": _spark for name in ("SparkContext", "SparkConf", "SQLContext", "HiveContext")},
    "snowflake.snowpark.Session": _snowpark,
    "snowflake.snowpark.get_active_session": _snowpark,
    "awsglue.context.GlueContext": _spark,
    "pyspark.Window": lambda py: SparkWindow(py, SPARK),
    "snowflake.snowpark.Window": lambda py: SparkWindow(py, SNOWPARK),
    **dict.fromkeys(("pyspark.dbutils", "pyspark.dbutils.DBUtils"), DatabricksUtilities),
    "delta.DeltaTable": lambda py: External(py, "delta.DeltaTable"),
}
LIBRARY.functions |= {
    **{
        f"{module}.types.{name}": make
        for module in ("pyspark.sql", "snowflake.snowpark")
        for name, make in TYPES.items()
    },
    **{f"dlt.{name}": run for name, run in pipelines.FUNCTIONS.items()},
    "delta.DeltaTable.forName": partial(_delta_table, False),
    "delta.DeltaTable.forPath": partial(_delta_table, True),
    "delta.configure_spark_with_delta_pip": lambda py, builder, **options: builder,
    "awsglue.utils.getResolvedOptions": lambda py, argv, names: Settings(py, "args"),
    "pyspark.Row": lambda py, *values, **fields: fields or values,
    "pyspark.DataFrame.union": lambda py, left, right: left.union(right),
    "pyspark.DataFrame.unionAll": lambda py, left, right: left.union(right),
    "pyspark.DataFrame.unionByName": lambda py, left, *args, **named: py.call(
        left.get_attribute("unionByName"), args, named
    ),
    "snowflake.snowpark.functions.when_matched": lambda py, condition=None: merges.MergeClause(
        py, "MATCHED", condition
    ),
    "snowflake.snowpark.functions.when_not_matched": lambda py, condition=None: merges.MergeClause(
        py, "NOT MATCHED", condition
    ),
}
