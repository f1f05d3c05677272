"""`spark.read`, `spark.readStream` and Snowpark's `session.read`."""

import re
from typing import TYPE_CHECKING, Any, Self

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import DIALECT_WORDS, Frame
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.marks import PLACES
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Unknown, operation
from callisto_dagster.readers.dataframe.spark.actions import DataFrame
from callisto_dagster.readers.dataframe.spark.datatypes import fields_of
from callisto_dagster.readers.dataframe.spark.storage.options import Configured
from callisto_dagster.readers.sandbox.messages import HOLE_START

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.spark.session import Session

_FILE_FORMATS = ("parquet", "csv", "json", "orc", "text", "xml", "avro")
_SUBQUERY = re.compile(r"\s*\((.*)\)\s*(?:as\s+)?\w*\s*", re.DOTALL | re.IGNORECASE)
_KAFKA = ("key", "value", "topic", "partition", "offset", "timestamp", "timestampType", "headers")
_CHANGE_FEED = ("_change_type", "_commit_version", "_commit_timestamp")


class Reader(Configured):
    def __init__(self, session: "Session", *, is_stream: bool = False) -> None:
        super().__init__(session.py)
        self.session, self.given_schema = session, None
        self.settings = {"stream": True} if is_stream else {}

    @operation()
    def schema(self, schema: Any) -> Self:
        return self.changed(given_schema=schema)

    def _finished(self, frame: Frame, *, of_files: bool = False) -> DataFrame:
        flavor, names = self.session.flavor, None
        frame = self.with_options(frame, of_files=of_files)
        if isinstance(self.given_schema, Unknown):
            frame = frame.tagged(fragments.constant(self.py, self.given_schema))
        elif self.given_schema is not None:
            fields = fields_of(self.given_schema)
            pairs = ", ".join(f"{flavor.name(name)}, {fragments.string(kind)}" for name, kind in fields)
            frame, names = frame.select([f"__declared({pairs})"]), [name for name, _ in fields]
        supplied = [*_CHANGE_FEED * (self.is_on("readchangefeed") or self.is_on("readchangedata"))]
        supplied += ["_rescued_data"] * (self.source_format == "cloudfiles")
        if supplied:
            values = {fragments.name(name): f"python({fragments.string(name)})" for name in supplied}
            frame, names = frame.with_columns(values), None
        return DataFrame(frame, flavor, names)

    @operation()
    def table(self, table_name: Any) -> DataFrame:
        source = self.session.table(table_name)
        result = self._finished(source.frame)
        return source if result.frame is source.frame else result

    @operation()
    def load(self, path: Any = None, format: Any = None, schema: Any = None, **options: Any) -> DataFrame:
        self.options(options).changed(
            source_format=format or self.source_format, given_schema=schema or self.given_schema
        )
        py, engine = self.py, self.session.flavor.engine
        table, query = self.connector_table(), self.settings.get("query")
        if isinstance(table, str) and (found := _SUBQUERY.fullmatch(table)):
            query = strings.derived(table, found[1])
        if query is not None:
            return self._finished(Frame.of_query(py, engine, self._translated(query)))
        path = path or self.settings.get("path")
        is_table = self.source_format in ("iceberg", "bigquery") and isinstance(path, str) and "/" not in path
        if table is not None or is_table:
            return self._finished(Frame.of_table(py, engine, table or path))
        if self.source_format == "kafka":
            topic = Frame.of_files(py, engine, ["kafka://" + strings.shown(py, self.settings["subscribe"])])
            fields = (f"python({fragments.string(name)}, *) AS {fragments.name(name)}" for name in _KAFKA)
            return self._finished(topic.select(fields))
        if path is None:
            raise CannotFollowError
        return self._finished(Frame.of_files(py, engine, flat([path])), of_files=True)

    def _translated(self, query: Any) -> Any:
        """A connector's query runs in the other database, so it is put into Spark's dialect."""
        where = f"{self.source_format} {self.settings.get('url', '')}".lower()
        dialect = next((dialect for word, dialect in DIALECT_WORDS.items() if word in where), None)
        if dialect is None:
            return query
        sql = PLACES.sub("", fragments.user_sql(self.py, query, dialect))
        try:
            tree = sqlglot.parse_one(sql, dialect)
            ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
            database, schema = (
                None if HOLE_START in one else one or None for one in self.connector_defaults()
            )
            for table in (one for one in tree.find_all(exp.Table) if one.name.lower() not in ctes):
                table.set("db", table.args.get("db") or exp.to_identifier(schema))
                table.set(
                    "catalog", table.args.get("catalog") or (table.db and exp.to_identifier(database)) or None
                )
            return strings.derived(query, tree.sql("databricks"))
        except SqlglotError:
            return query

    @operation()
    def jdbc(
        self, url: Any, table: Any, *splitting: Any, properties: Any = None, **options: Any
    ) -> DataFrame:
        self.options(properties if isinstance(properties, dict) else {"**": properties})
        options.pop("column", None)
        return self.load(None, "jdbc", url=url, dbtable=table, **options)

    def of_format(self, source_format: str, *paths: Any, path: Any = None, **options: Any) -> DataFrame:
        if source_format != "parquet" and len(paths) == 2:
            options["schema"], paths = paths[1], paths[:1]
        return self.load(flat(paths) or path, source_format, **options)


for _format in _FILE_FORMATS:
    Reader.operations[_format] = lambda self, *paths, _format=_format, **options: self.of_format(
        _format, *paths, **options
    )
