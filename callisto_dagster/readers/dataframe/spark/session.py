"""A Spark or Snowpark session, and Databricks' `dbutils`."""

import re
from typing import Any

from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.control import Raised
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import is_known
from callisto_dagster.readers.dataframe.python.standard_library import Settings
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    attribute,
    describe,
    describe_call,
    operation,
)
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.dataframe.spark.actions import DataFrame, use_view, view_key
from callisto_dagster.readers.dataframe.spark.datatypes import fields_of
from callisto_dagster.readers.dataframe.spark.flavors import Flavor
from callisto_dagster.readers.dataframe.spark.functions import UserFunction, make_udf, register
from callisto_dagster.readers.dataframe.spark.statements import run_sql
from callisto_dagster.readers.dataframe.spark.storage.readers import Reader

# These settings size and tune a cluster, or sign in. Any other may change results.
_TUNING = re.compile(
    r"spark\.(?:app|master|executor|driver|memory|dynamicallocation|shuffle|serializer|kryo\w*|ui|eventlog"
    r"|jars|network|default\.parallelism|scheduler|speculation|task|cores|yarn|kubernetes|log|local\.dir|rdd|python"
    r"|hadoop\.fs|sql\.(?:shuffle|adaptive|autobroadcast\w*|broadcasttimeout|execution\.arrow|cbo"
    r"|extensions|files\.max\w*|parquet\.compression|debug|repl)"
    r"|databricks\.(?:io\.cache|adaptive|delta\.(?:optimizewrite|autocompact|retentiondurationcheck)))\b"
)


_ENGINE_SETTINGS = ("spark.", "hive.", "mapreduce.", "delta.", "pipelines.", "parquet.")


class Session(PythonValue):
    """It keeps its state in `SessionState`."""

    def __init__(self, py: Evaluator, flavor: Flavor) -> None:
        super().__init__(py)
        self.flavor = flavor

    @attribute("builder", "catalog", "sparkContext", "spark_session", "udf", "conf", "create_dynamic_frame")
    def part(self) -> "Session":
        """The methods of these parts do not clash, so one class has them all."""
        return self

    @operation(
        "appName", "app_name", "master", "remote", "serverless", "profile", "enableHiveSupport", "create",
        "getOrCreate", "getActiveSession", "active", "newSession", "setLogLevel", "setCheckpointDir", "stop",
        "setAppName", "setJobDescription", "setMaster", "close", "clearCache", "cacheTable", "uncacheTable",
        "refreshTable", "use_warehouse", "use_role", "add_packages", "add_import",
    )  # fmt: skip
    def unchanged(self, *args: Any, **keywords: Any) -> "Session":
        return self

    def call(self, args: Arguments, keywords: Keywords) -> "Session":
        return self

    def set_attribute(self, name: str, value: Any) -> None:
        if name != "query_tag":
            raise CannotFollowError

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        asks = name.startswith(("list", "get", "current", "is")) or name.endswith("Exists")
        return self.py.call_unknown(f"session.{name}", name, args, keywords, is_inert=asks)

    @operation()
    def configs(self, options: Any) -> "Session":
        """Snowpark's connection. Its database and schema are the defaults of names."""
        for key, value in sorted(options.items()) if isinstance(options, dict) else [("account", options)]:
            self.set_option(key, value)
        return self

    @operation("config", "set")
    def set_option(self, key: Any = None, value: Any = None, conf: Any = None) -> "Session":
        if key is None and isinstance(conf, Session):
            return self
        key = key.lower()
        self.py.shared(SessionState).conf[key] = value

        if self.flavor.is_snowpark:
            if key in ("database", "schema") and is_known(value):
                self.use(key, value)
            elif key in ("database", "schema", "account", "connection_name", "session_parameters"):
                self.py.effect("the session's connection", describe([key, value]), only_if_lost=True)
        elif not _TUNING.match(key) and key.startswith(_ENGINE_SETTINGS):
            shown = str(value).lower() if isinstance(value, bool | int) else value
            self.py.effect("a setting of the session", describe([key, shown]))
        return self

    @operation("get")
    def variable(self, key: Any, default: Any = None) -> Any:
        known = self.py.shared(SessionState).conf
        if isinstance(key, str) and key.lower() in known:
            return known[key.lower()]
        return Settings(self.py, "parameter", self.py.widgets).get(key, default)

    def use(self, kind: str, name: Any) -> None:
        if kind in ("warehouse", "role"):
            return
        # In Spark a database is a schema.
        is_outer = kind == "catalog" or (self.flavor.is_snowpark and kind in ("database", ""))
        word = ("DATABASE" if self.flavor.is_snowpark else "CATALOG") if is_outer else "SCHEMA"
        text, uses = strings.shown(self.py, name), self.py.shared(SessionState).use
        uses.pop("SCHEMA", None)
        if is_outer and not is_known(text):  # names stay partial, and so match any catalog
            uses.clear()
            self.py.effect("the session's catalog", describe(text), only_if_lost=True)
        else:
            uses[word] = f"USE {word} {fragments.table(self.py, text + '.t').rpartition('.')[0]}"

    @operation("setCurrentDatabase", "use_schema")
    def use_schema(self, name: Any) -> None:
        self.use("schema", name)

    @operation("setCurrentCatalog", "use_database")
    def use_catalog(self, name: Any) -> None:
        self.use("catalog", name)

    @operation("dropTempView")
    def drop_view(self, name: Any) -> None:
        self.py.shared(SessionState).views.pop(view_key(name), None)

    @operation()
    def register(self, *args: Any, **keywords: Any) -> Any:
        """`spark.udf.register(name, f)`, or Snowpark's `session.udf.register(f, name=...)`."""
        if self.flavor.is_snowpark:
            return make_udf(self.flavor, self.py, *args, **keywords)
        name, function, *types = args
        if not isinstance(function, UserFunction):
            function = make_udf(self.flavor, self.py, function, *types, **keywords)
        register(self.py, name, function)
        return function

    @operation()
    def broadcast(self, value: Any) -> "_Broadcast":
        return _Broadcast(self.py, value)

    @attribute()
    def read(self) -> Reader:
        return Reader(self)

    @attribute("readStream")
    def read_stream(self) -> Reader:
        return Reader(self, is_stream=True)

    @operation()
    def table(self, table_name: Any = None, name: Any = None) -> DataFrame:
        py, name = self.py, table_name or name
        if isinstance(name, str) and view_key(name) in py.shared(SessionState).views:
            view = use_view(py, view_key(name))
            return DataFrame(view.frame, self.flavor, view.names)
        table = DataFrame(Frame.of_table(py, self.flavor.engine, name), self.flavor)
        table.table = name
        return table

    @operation()
    def from_catalog(self, database: Any, table_name: Any, transformation_ctx: Any = None) -> DataFrame:
        """AWS Glue's way to read a table."""
        return self.table([database, table_name])

    @operation()
    def sql(self, sql_query: Any = None, args: Any = None, **named: Any) -> Any:
        text = named.pop("query", None) or sql_query
        return run_sql(self, text, named.pop("params", args), named)

    @operation("range")
    def numbers(self, *bounds: Any, **named: Any) -> DataFrame:
        tag = fragments.constant(self.py, [bounds, named])
        frame = Frame(self.py, self.flavor.engine, f"SELECT __tagged({tag}), explode(range({tag})) AS id")
        return DataFrame(frame, self.flavor, ["id"])

    @operation("createDataFrame", "create_dataframe")
    def create_frame(self, data: Any, schema: Any = None) -> DataFrame:
        py, flavor = self.py, self.flavor
        if isinstance(getattr(data, "frame", None), Frame):  # from pandas
            result = DataFrame(Frame(py, flavor.engine, f"SELECT * FROM {data.frame}"), flavor)
            return result if schema is None else result.to_df([name for name, _ in _fields(schema)])
        rows = data if isinstance(data, list | tuple) else None
        if schema is None and rows and all(isinstance(row, dict) for row in rows):
            schema = sorted({name for row in rows for name in row})
        if schema is None or isinstance(schema, Unknown):
            made = py.call_unknown("session.createDataFrame", "createDataFrame", [data, schema], {})
            return DataFrame(Frame.of_unknown(made, flavor.engine), flavor)
        fields = _fields(schema)
        items = []
        for at, (name, kind) in enumerate(fields):
            values = fragments.constant(py, [kind, _cells(rows, at, name) if rows else data])
            items.append(f"python({values}) AS {flavor.name(name)}")
        count = fragments.constant(py, data if rows is None else len(rows))
        frame = Frame(py, flavor.engine, f"SELECT __tagged({count}), {', '.join(items)} FROM VALUES (1), (2)")
        return DataFrame(frame, flavor, [name for name, _ in fields])

    @operation()
    def write_pandas(
        self, df: Any, table_name: Any, database: Any = None, schema: Any = None, **options: Any
    ) -> Any:
        name = fragments.dotted(self.py, database, schema, table_name)
        mode = "overwrite" if options.pop("overwrite", False) else "append"
        options.pop("auto_create_table", None)
        DataFrame(df.frame, self.flavor).write().save_as_table(
            name, mode=mode, column_order="name", **options
        )
        return self.table(name)

    @operation("call")
    def call_procedure(self, name: str, *args: Any) -> Unknown:
        given = ", ".join(fragments.literal(self.py, one) for one in args)
        procedure = fragments.table(self.py, name)
        lowering.run_statement(self.py, self.flavor.engine.dialect, procedure, f"CALL {procedure}({given})")
        return Unknown(self.py, describe_call(name, args, {}), is_inert=True)


def _fields(schema: Any) -> list[tuple[str, str]]:
    return (
        [(name, "") for name in schema]
        if isinstance(schema, list | tuple) and is_known(schema)
        else fields_of(schema)
    )


def _cells(rows: Any, at: int, name: str) -> list[Any]:
    return [
        row.get(name) if isinstance(row, dict) else row[at] if isinstance(row, list | tuple) else row
        for row in rows
    ]


class _Broadcast(PythonValue):
    def __init__(self, py: Evaluator, held: Any) -> None:
        super().__init__(py)
        self.held = held

    @attribute()
    def value(self) -> Any:
        return self.held


class DatabricksUtilities(PythonValue):
    """`dbutils`, or one of its parts."""

    def __init__(self, py: Evaluator, path: str = "dbutils") -> None:
        super().__init__(py)
        self.path = path

    def other_attribute(self, name: str) -> Any:
        return DatabricksUtilities(self.py, f"{self.path}.{name}")

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        py, (*_, part, name) = self.py, ("", *self.path.split("."))
        widgets = py.widgets
        given = [*args, *(keywords[key] for key in ("name", "defaultValue") if key in keywords)]
        if part == "widgets" and name in ("get", "getArgument"):
            return Settings(py, "parameter", widgets).get(*given[:2])
        if part == "widgets" and name in ("text", "dropdown", "combobox", "multiselect"):
            widgets.setdefault(given[0], given[1] if given[1:] else None)
            return None
        if (part, name) == ("notebook", "exit"):
            raise Raised("SystemExit")
        is_inert = part in ("widgets", "secrets", "library") or name in (
            "ls",
            "head",
            "mkdirs",
            "getDbutils",
            "get",
        )
        return self if part == "" else py.call_unknown(self.path, name, args, keywords, is_inert=is_inert)
