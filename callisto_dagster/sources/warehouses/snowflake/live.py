"""Reading the views of a live account into the same frames that exports give."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl

from callisto_dagster.model.spelling import split_name
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.cells import TYPES
from callisto_dagster.sources.warehouses.snowflake.session import Page, SnowflakeSession
from callisto_dagster.sources.warehouses.snowflake.views import Kind, UsageView


def frame_of(view: UsageView, page: Page) -> pl.DataFrame:
    """Every column of the view; one that the result lacks is null."""
    found = {view.synonyms.get(name, name): values for name, values in page.items()}
    absent = (None,) * len(next(iter(page.values())))
    return pl.DataFrame({name: _series(found.get(name, absent), kind) for name, kind in view.columns.items()})


def _series(values: tuple[Any, ...], kind: Kind) -> pl.Series:
    convert: Any = {"text": str, "id": str, "count": int, "ratio": float, "time": _utc}[kind]
    return pl.Series([None if value in (None, "") else convert(value) for value in values], dtype=TYPES[kind])


def _utc(moment: datetime) -> datetime | None:
    # The start of 1970 stands for "no time", as in the end of a query that is still running.
    if moment.year <= 1970:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def read_frame(
    session: SnowflakeSession, view: UsageView, sql: str, values: dict[str, Any] | None = None
) -> pl.DataFrame:
    return pl.concat([frame_of(view, page) for page in session.pages(sql, values)])


def stored_names(written: Sequence[str]) -> list[str]:
    """Names from config as Snowflake stores them: in upper case, unless they are in quotes."""
    return [
        text if in_quotes else text.upper() for name in written for text, in_quotes in split_name(name)[:1]
    ]


def columns_in(session: SnowflakeSession, view: UsageView, source: str) -> list[str]:
    """The wanted columns that `source` has, since Snowflake adds and retires some. Also tests the grant."""
    offered = session.first_page(f"select * from {source} limit 0")
    return [name for name in view.columns if name in offered]


def account_usage(view: UsageView) -> str:
    return f"snowflake.account_usage.{view.name}"


def read_objects(
    session: SnowflakeSession, view: UsageView, databases: Sequence[str], since: datetime
) -> pl.DataFrame:
    """The objects that exist, and the tables dropped since then. Older drops far outnumber both."""
    columns = columns_in(session, view, account_usage(view))
    conditions = [f"{name} is null" for name in ("deleted", "object_deleted") if name in columns]
    if view is views.TABLES and conditions:
        conditions = ["(deleted is null or deleted >= %(since)s::timestamp_tz)"]
    if databases and view.database:
        conditions.append(f"{view.database} in (%(databases)s)")
    sql = f"select {', '.join(columns)} from {account_usage(view)} where {' and '.join(conditions) or 'true'}"
    return read_frame(session, view, sql, {"since": since.isoformat(), "databases": list(databases)})


def read_history(session: SnowflakeSession, view: UsageView, since: datetime) -> Iterator[pl.DataFrame]:
    """Page by page, oldest first, so that a long history is never all in memory."""
    columns = columns_in(session, view, account_usage(view))
    sql = (
        f"select {', '.join(columns)} from {account_usage(view)} "
        f"where {view.time} >= %(since)s::timestamp_tz order by {view.time}, {view.keys[0]}"
    )
    for page in session.pages(sql, {"since": since.isoformat()}):
        yield frame_of(view, page)


def show(session: SnowflakeSession, view: UsageView, databases: Sequence[str]) -> pl.DataFrame:
    """Dynamic or external tables, whose SQL and location only SHOW gives."""
    frame = read_frame(session, view, f"show {view.name.replace('_', ' ')} in account")
    return frame.filter(pl.col("table_catalog").is_in(databases)) if databases else frame


def read_operator_stats(session: SnowflakeSession, query_id: str) -> pl.DataFrame:
    columns = ", ".join(views.OPERATOR_STATS.columns)
    sql = f"select {columns} from table(get_query_operator_stats(%(id)s))"
    return read_frame(session, views.OPERATOR_STATS, sql, {"id": query_id})


def account_names(session: SnowflakeSession) -> list[str]:
    """The account's spellings. Its name and its locator cannot be derived from each other."""
    page = session.first_page(
        "select current_organization_name() as org, current_account_name() as name, "
        "current_account() as locator, current_region() as region"
    )
    organization, name, locator, region = (str(values[0] or "").lower() for values in page.values())
    names = [f"{organization}{mark}{name}" for mark in "-." if organization and name]
    names += [spelling.replace("_", "-") for spelling in names]
    cloud, _, place = region.rpartition(".")[2].partition("_")
    place = place.replace("_", "-")
    if locator:
        names.append(locator)
        names += [f"{locator}.{place}", f"{locator}.{place}.{cloud}"] if place else []
    return names
