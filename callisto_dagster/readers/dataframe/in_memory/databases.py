"""Connections and cursors: of SQLAlchemy, the DB-API drivers, DuckDB, BigQuery and Airflow's hooks."""

import re
from collections.abc import Callable
from itertools import count
from typing import Any

from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.frame import Engine, Frame
from callisto_dagster.readers.dataframe.in_memory import functions, storage
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.marks import FRAMES, plain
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
from callisto_dagster.readers.dialects import DEFAULT
from callisto_dagster.readers.sql_text import created_names, without_comments, without_layout
from callisto_dagster.sql import detect_dialect

_TUNING = re.compile(
    r"echo\w*|pool\w*|max_overflow|future|fast_executemany|\w*timeout|application\w*|read_only"
)
_QUERY = re.compile(r"(?is)[\s(]*(?:select|with)\b(?!.*\b(?:insert|update|delete|merge|into)\b).*\bfrom\b")
_STRING = r"'(?:[^']|'')*+'"
_MARKER = re.compile(rf"{_STRING}|%\((\w+)\)s|(?<![:\w]):(\w+)|(%s|\?)")
_TABLE = re.compile(rf"(?i){_STRING}|\b(?:from|join|using)\s+([\w.\"`]+)(?![\w(.])")
_OF_A_CONNECTION = ("cursor", "get_pandas_df", "get_df", "get_sqlalchemy_engine", "load_table_from_dataframe")
_AS_PANDAS = ("df", "fetchdf", "fetch_df", "to_df", "fetch_pandas_all", "to_dataframe", "to_pandas")


def dialect_of(py: Evaluator, connection: Any, sql: str = "") -> str:
    """What the connection states, else what the query shows, else the repository's."""
    usual, shown = py.environment.dialect, detect_dialect([plain(sql)]) if sql else None
    is_shown = shown is not None and (shown.proved or usual == DEFAULT.dialect)
    return storage.stated_dialect(connection) or (shown.dialect if shown and is_shown else usual)


def is_query(sql: Any) -> bool:
    return isinstance(sql, str) and _QUERY.match(re.sub(_STRING, "", without_comments(sql))) is not None


def read_query(py: Evaluator, sql: Any, connection: Any, parameters: Any = None) -> FrameState:
    if not is_query(sql):
        raise CannotFollowError
    storage.note_connection(py, next(iter(_tables(sql)), ""), connection)
    text = _with_parameters(py, sql, parameters)
    if _is_duckdb(py, connection) and _frames_named(py, sql):
        return query_frames(py, text)
    return FrameState.of_frame(
        Frame.of_query(py, Engine(dialect_of(py, connection, sql), is_eager=False), text)
    )


def query_frames(py: Evaluator, sql: Any, given: Any = None) -> FrameState:
    """A query that may name frames, as those of DuckDB, polars and pandasql do."""
    frames = _frames_named(py, sql, given)
    if not (frames and is_query(sql)):
        raise CannotFollowError
    views = ", ".join(f"{fragments.name(name)} AS (SELECT * FROM {frame})" for name, frame in frames.items())
    query = f"WITH {views} SELECT * FROM ({fragments.user_sql(py, sql, 'duckdb')}) AS query"
    return FrameState.of_frame(Frame(py, Engine("duckdb", is_eager=False), query))


def read_table(py: Evaluator, table: str, connection: Any) -> FrameState:
    storage.note_connection(py, table, connection)
    return FrameState.of_frame(Frame.of_table(py, Engine(dialect_of(py, connection), is_eager=False), table))


def _with_parameters(py: Evaluator, sql: str, parameters: Any) -> str:
    """Puts each value in the place of its marker."""
    positions = count()

    def value(found: re.Match[str]) -> str:
        key = found[1] or found[2] or (next(positions) if found[3] else None)
        if key is None or (found[2] and isinstance(parameters, dict) and key not in parameters):
            return found[0]
        given = parameters.get_item(key) if isinstance(parameters, PythonValue) else parameters[key]
        return f"({functions.constant(py, given)})"

    return sql if parameters is None else strings.derived(sql, _MARKER.sub(value, sql))


def _tables(sql: str) -> list[str]:
    return list(filter(None, _TABLE.findall(without_comments(plain(sql)))))


def _is_duckdb(py: Evaluator, connection: Any) -> bool:
    if dialect := storage.stated_dialect(connection):
        return dialect == "duckdb"
    return "duckdb" in (py.sources.text(py.place.file) + describe(connection)).lower()


def _frames_named(py: Evaluator, sql: str, given: Any = None) -> dict[str, Frame]:
    """The tables of this SQL that are frames: given, registered, or in a variable of the calling code."""
    known, frames = py.shared(SessionState).duckdb_views | (given or {}), {}
    for name in _tables(sql):
        held = known.get(name) or py.namespace.find(name)
        if isinstance(held, Connection) and held.query:
            frames[name] = held.result().frame
        elif isinstance(held, Unknown) and FRAMES.search(held.text):
            frames[name] = FrameState.of_unknown(held).frame
        elif isinstance(frame := getattr(held, "frame", None), Frame):
            frames[name] = frame
    return frames


class Connection(PythonValue):
    """An engine, a connection, a cursor or a client. `source` describes the call that made it."""

    def __init__(self, py: Evaluator, source: str) -> None:
        super().__init__(py)
        self.source = source
        self.query: tuple[str, Any] | None = None  # the last that it ran, with its parameters

    def describe(self, inner: Callable[[Any], str]) -> str:
        return self.source if self.query is None else f"{self.source} {inner(self.query)}"

    @operation(
        "connect", "begin", "cursor", "raw_connection", "get_conn", "get_connection", "get_sqlalchemy_engine",
        "get_uri",
    )  # fmt: skip
    def another(self, *args: Any, **options: Any) -> "Connection":
        return Connection(self.py, describe_call(self.source, (), options) if options else self.source)

    @operation()
    def get_snowpark_session(self) -> Any:
        return self.py.external("snowflake.snowpark.Session")

    @attribute("connection")
    def driver(self) -> "Connection":
        return self

    @operation("close", "dispose")
    def close(self) -> None:
        """It changes no data."""

    @operation()
    def commit(self) -> None:
        self.py.effect("a commit", "commit", only_if_lost=True)

    @operation("register")
    def register(self, view_name: str, python_object: Any) -> None:
        python_object.frame  # noqa: B018  (anything but a frame declines here)
        self.py.shared(SessionState).duckdb_views[view_name] = python_object

    @operation("execute", "sql", "query", "exec_driver_sql")
    def execute(self, query: Any, parameters: Any = None, params: Any = None) -> "Connection":
        py, parameters = self.py, params if parameters is None else parameters
        if is_query(query):
            result = Connection(py, self.source)
            self.query = result.query = (query, parameters)
            return result
        self.query, frames = None, _frames_named(py, query + "") if _is_duckdb(py, self.source_value) else {}
        if not frames:
            raise CannotFollowError  # The reader of scripts has this statement.
        if not (targets := created_names(query)):
            py.call_unknown(self.source, "execute", [without_layout(query), *map(str, frames.values())], {})
            return self
        views = [
            f"CREATE TEMPORARY VIEW {fragments.name(name)} AS {frame};\n" for name, frame in frames.items()
        ]
        statement = fragments.user_sql(py, _with_parameters(py, query, parameters), "duckdb")
        lowering.run_statement(py, "duckdb", min(targets), "".join(views) + statement)
        storage.note_connection(py, min(targets), self.source_value)
        return self

    @property
    def source_value(self) -> Unknown:
        return Unknown(self.py, self.source, is_inert=True)

    def result(self) -> FrameState:
        if self.query is None:
            raise CannotFollowError
        return read_query(self.py, self.query[0], self.source_value, self.query[1])

    @operation(*_AS_PANDAS)
    def as_pandas(self) -> Any:
        return self.result().frame.wrapped("pandas")

    @operation("pl")
    def as_polars(self) -> Any:
        return self.result().frame.wrapped("polars")

    @operation("result", "mappings")
    def itself(self) -> "Connection":
        return self

    @operation("fetchall", "all")
    def fetch_all(self) -> "QueryRows":
        return QueryRows(self)

    @operation("get_pandas_df", "get_df")
    def read(self, sql: Any, parameters: Any = None, df_type: str = "pandas") -> Any:
        return read_query(self.py, sql, self.source_value, parameters).frame.wrapped(df_type)

    @operation("load_table_from_dataframe")
    def load(self, dataframe: Any, destination: Any, job_config: Any = None) -> "Connection":
        mode: lowering.WriteMode = "replace" if "WRITE_TRUNCATE" in describe(job_config) else "append"
        storage.write_table(dataframe.stored(index=None), destination, mode, [self.source_value, job_config])
        return Connection(self.py, self.source)

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        """Fetching a query's rows changes nothing by itself."""
        is_fetching = self.query is not None and name.startswith(("fetch", "scalar", "first", "one", "keys"))
        return self.py.call_unknown(f"{describe(self)}.{name}", name, args, keywords, is_inert=is_fetching)


class QueryRows(Unknown):
    """All rows of a query, as a list. A frame that is made of them has the query's columns."""

    def __init__(self, cursor: Connection) -> None:
        super().__init__(cursor.py, f"{describe(cursor)}.fetchall()", is_inert=True)
        self.cursor = Connection(cursor.py, cursor.source)
        self.cursor.query = cursor.query


def connect(name: str, py: Evaluator, /, *args: Any, **keywords: Any) -> Connection:
    kept = {key: value for key, value in keywords.items() if not _TUNING.fullmatch(key)}
    return Connection(py, describe_call(name, args, kept))


def adopted(value: Unknown, name: str) -> Connection | None:
    """An object of unknown type that has one of these methods is a connection."""
    is_duckdb = name in ("execute", "sql", "register") and _is_duckdb(value.py, value)
    return Connection(value.py, value.text) if is_duckdb or name in _OF_A_CONNECTION else None
