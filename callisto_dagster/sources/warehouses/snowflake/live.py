"""Reading the views of a live account into the same frames that exports give."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import polars as pl

from callisto_dagster.model.spelling import split_name
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.cells import TYPES
from callisto_dagster.sources.warehouses.snowflake.names import quoted
from callisto_dagster.sources.warehouses.snowflake.session import Page, Refused, SnowflakeSession
from callisto_dagster.sources.warehouses.snowflake.usage_view import Kind, UsageView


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


def read_pages(
    session: SnowflakeSession, view: UsageView, source: str, clauses: str, values: dict[str, Any]
) -> Iterator[pl.DataFrame]:
    """The view's rows. Its columns are looked up only if Snowflake refuses those that we ask for."""

    def start(columns: Iterable[str]) -> Iterator[Page]:
        listed = ", ".join(quoted(name.upper()) for name in columns)
        pages = session.pages(f"select {listed} from {source} {clauses}", values)
        return chain([next(pages)], pages)

    try:
        pages = start(view.columns)
    except Refused as error:
        if error.denied or error.passing:
            raise
        pages = start(columns_in(session, view, source))
    return (frame_of(view, page) for page in pages)


def _conditions(view: UsageView, databases: Sequence[str]) -> str:
    """Selects the objects that exist, and the tables dropped of late. Older drops far outnumber both."""
    conditions = [view.condition or "true"]
    if view is views.TABLES:
        conditions.append("(deleted is null or deleted >= %(since)s::timestamp_tz)")
    elif view.deleted:
        conditions.append(f"{view.deleted} is null")
    if databases and view.database:
        conditions.append(f"{view.database} in (%(databases)s)")
    return " and ".join(conditions)


def read_objects(
    session: SnowflakeSession,
    view: UsageView,
    databases: Sequence[str],
    since: datetime,
    table_ids: Sequence[int] | None = None,
) -> pl.DataFrame:
    clauses = f"where {_conditions(view, databases)}" + (" and table_id in (%(ids)s)" if table_ids else "")
    values = {"since": since.isoformat(), "databases": list(databases), "ids": table_ids}
    return pl.concat(read_pages(session, view, account_usage(view), clauses, values))


def digests(
    session: SnowflakeSession, wanted: Sequence[UsageView], databases: Sequence[str]
) -> dict[str, str]:
    """By the name of each view, a hash of the rows that `read_objects` would give. It takes one statement."""
    selects = (
        f"select '{view.name}' as name, hash_agg(*)::varchar as digest from {account_usage(view)} "
        f"where {_conditions(view, databases)}"
        for view in wanted
    )
    page = session.first_page(" union all ".join(selects), {"databases": list(databases)})
    return dict(zip(page["name"], page["digest"], strict=True))


def show(session: SnowflakeSession, view: UsageView, databases: Sequence[str]) -> pl.DataFrame:
    """Objects that no view defines. SHOW needs no warehouse."""
    frame = read_frame(session, view, f"show {view.name.replace('_', ' ')} in account")
    return frame.filter(pl.col(view.keys[0]).is_in(databases)) if databases else frame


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
