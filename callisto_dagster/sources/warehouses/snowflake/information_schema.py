"""INFORMATION_SCHEMA, for a role that may not read ACCOUNT_USAGE. It shows only what the role may use."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import polars as pl

from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.cells import empty_frame
from callisto_dagster.sources.warehouses.snowflake.live import columns_in, read_frame
from callisto_dagster.sources.warehouses.snowflake.names import quoted
from callisto_dagster.sources.warehouses.snowflake.session import Refused, SnowflakeSession
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

OBJECTS = (views.TABLES, views.COLUMNS, views.VIEWS, views.STAGES, views.PIPES)
_OBJECTS_COST = (
    "drops are not noticed, and secure views' SQL and objects that the role has no privilege on are left out"
)
_QUERIES_COST = (
    "only the last 7 days are read, only on warehouses that the role may monitor, and without rows updated "
    "or deleted, partitions or cache use"
)

# The function keeps 7 days, and asking for more is an error.
HISTORY_KEPT = timedelta(days=7) - timedelta(minutes=10)
RESULT_LIMIT = 10_000


def cost_of(view: UsageView) -> str | None:
    """What is lost by reading the view from here; None if it is not here."""
    return _OBJECTS_COST if view in OBJECTS else _QUERIES_COST if view is views.QUERY_HISTORY else None


def databases(session: SnowflakeSession) -> list[str]:
    return [name for name in session.first_page("show terse databases")["name"] if name != "SNOWFLAKE"]


def read_objects(session: SnowflakeSession, view: UsageView, database: str) -> pl.DataFrame:
    """A query that Snowflake finds too broad is asked again for each schema, then for each table."""
    inside = f"{quoted(database)}.information_schema"
    columns = ", ".join(columns_in(session, view, f"{inside}.{view.name}"))
    _, schema_column, name_column = view.keys[:3]
    # With parameters, the connector reads % as the start of one.
    inside = inside.replace("%", "%%")
    select = f"select {columns} from {inside}.{view.name} where {schema_column}"
    tables = f"from {inside}.tables where table_schema"

    def read(schema: str | None = None, table: str | None = None) -> list[pl.DataFrame]:
        values = {"schema": schema or "INFORMATION_SCHEMA", "table": table}
        condition = f"{'=' if schema else '<>'} %(schema)s" + (
            f" and {name_column} = %(table)s" if table else ""
        )
        try:
            return [read_frame(session, view, f"{select} {condition}", values)]
        except Refused as error:
            if table or not error.too_much_data or (schema and name_column != "table_name"):
                raise
        if schema:
            return [
                frame
                for name in names(f"table_name {tables} = %(schema)s", values)
                for frame in read(schema, name)
            ]
        schemas = names(f"schema_name from {inside}.schemata where schema_name <> %(schema)s", values)
        return [frame for name in schemas for frame in read(name)]

    def names(query: str, values: dict[str, str | None]) -> list[str]:
        return [
            name
            for page in session.pages(f"select {query}", values)
            for column in page.values()
            for name in column
        ]

    return pl.concat([empty_frame(view), *read()])


def read_queries(
    session: SnowflakeSession, database: str, since: datetime, now: datetime
) -> Iterator[pl.DataFrame]:
    """Recent queries. Snowflake returns only the newest of a range, so a full result is paged backwards."""
    sql = (
        f"select * from table({quoted(database).replace('%', '%%')}.information_schema.query_history("
        "end_time_range_start => %(start)s::timestamp_ltz, end_time_range_end => %(end)s::timestamp_ltz, "
        "result_limit => %(limit)s))"
    )
    start, end = max(since, now - HISTORY_KEPT), now
    while start < end:
        values = {"start": start.isoformat(), "end": end.isoformat(), "limit": RESULT_LIMIT}
        frame = read_frame(session, views.QUERY_HISTORY, sql, values)
        yield frame
        ends = frame["end_time"].filter(frame["end_time"] >= start)
        if frame.height < RESULT_LIMIT or ends.is_empty():
            return
        end = min(ends.sort()[0], end - timedelta(milliseconds=1))
