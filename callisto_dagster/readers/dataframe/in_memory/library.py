"""The names of the packages that open a database or a store for pandas and polars."""

from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import databases, storage
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.libraries import Library
from callisto_dagster.readers.dataframe.python.values import Unknown, describe_call

_CONNECTING = (
    "sqlalchemy.create_engine", "sqlalchemy.engine.create_engine", "psycopg2.connect", "psycopg.connect",
    "sqlite3.connect", "pymysql.connect", "pyodbc.connect", "redshift_connector.connect", "duckdb.connect",
    "snowflake.connector.connect", "google.cloud.bigquery.Client",
)  # fmt: skip
# These only give a value, which shows in the connection or the write that it goes into.
_DESCRIBING = (
    "sqlalchemy.URL.create", "sqlalchemy.engine.URL.create", "sqlalchemy.engine.url.URL.create",
    "google.cloud.bigquery.LoadJobConfig", "google.cloud.bigquery.SchemaField",
)  # fmt: skip


def _described(name: str, py: Evaluator, /, *args: Any, **keywords: Any) -> Unknown:
    return Unknown(py, describe_call(name, args, keywords), is_inert=True)


def _on_default_duckdb(method: str, py: Evaluator, /, *args: Any, **keywords: Any) -> Any:
    return py.call(databases.Connection(py, "duckdb").get_attribute(method), args, keywords)


def _write_files(file_format: str, py: Evaluator, path: Any, df: Any, **options: Any) -> None:
    storage.write_files(df.stored(options.pop("index", None)), path, file_format, options)


LIBRARY = Library(adopt=databases.adopted)
LIBRARY.functions |= {
    **{name: partial(databases.connect, name) for name in _CONNECTING},
    **{name: partial(_described, name) for name in _DESCRIBING},
    **dict.fromkeys(("sqlalchemy.text", "sqlalchemy.sql.text"), lambda py, text: text),
    **{
        f"duckdb.{name}": partial(_on_default_duckdb, name)
        for name in ("sql", "query", "execute", "register")
    },
    **dict.fromkeys(
        ("deltalake.write_deltalake", "deltalake.writer.write_deltalake"), partial(_write_files, "delta")
    ),
    "pandasql.sqldf": lambda py, query, env=None: databases.query_frames(py, query, env).frame.wrapped(
        "pandas"
    ),
    "awswrangler.s3.to_parquet": lambda py, df, path, **options: _write_files(
        "parquet", py, path, df, **options
    ),
    "awswrangler.s3.read_parquet": lambda py, path, **options: storage.read_files(
        py, path, "parquet", options
    ).frame.wrapped("pandas"),
}
