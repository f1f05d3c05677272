"""Reads a history view a stretch of time after another, so that no query or page of it is large."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import polars as pl

from callisto_dagster.sources.warehouses.snowflake import live, views
from callisto_dagster.sources.warehouses.snowflake.session import SnowflakeSession
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

WINDOW_ROWS = 100_000
# A row of ACCESS_HISTORY lists every column that its query touched, and is several times as large.
ACCESS_WINDOW_ROWS = 20_000

_HOUR = timedelta(hours=1)


class HistoryWindow(NamedTuple):
    start: datetime
    # None for the last, which takes all that the view has.
    end: datetime | None


def plan_windows(session: SnowflakeSession, view: UsageView, since: datetime) -> list[HistoryWindow]:
    """Counts the rows by hour, then joins quiet hours and divides busy ones."""
    most = ACCESS_WINDOW_ROWS if view is views.ACCESS_HISTORY else WINDOW_ROWS
    sql = (
        f"select date_trunc('hour', {view.time}) as hour, count(*) as n from {live.account_usage(view)} "
        f"where {view.time} >= %(since)s::timestamp_tz group by 1 order by 1"
    )
    pages = session.pages(sql, {"since": since.isoformat()})
    cuts, rows = set[datetime](), 0
    for hour, count in (row for page in pages for row in zip(*page.values(), strict=True)):
        rows += count
        if rows > most:
            parts = ceil(count / most)
            cuts.update(hour + _HOUR * part / parts for part in range(parts))
            rows = ceil(count / parts)
    starts = [since, *sorted(cut for cut in cuts if cut > since)]
    return [*(HistoryWindow(*ends) for ends in pairwise(starts)), HistoryWindow(starts[-1], None)]


def read_window(session: SnowflakeSession, view: UsageView, window: HistoryWindow) -> Iterator[pl.DataFrame]:
    """Page by page, oldest first. The rows of one query, such as the two of a SWAP, stay in one page."""
    conditions = [f"{view.time} >= %(start)s::timestamp_tz"]
    values = {"start": window.start.isoformat()}
    if window.end:
        conditions.append(f"{view.time} < %(end)s::timestamp_tz")
        values["end"] = window.end.isoformat()
    clauses = f"where {' and '.join(conditions)} order by {view.time}, {view.keys[0]}"
    pages = live.read_pages(session, view, live.account_usage(view), clauses, values)
    held = next(pages)
    for page in pages:
        if view is views.ACCESS_HISTORY:
            goes_on = pl.col("query_id").eq_missing(page["query_id"][0])
            held, page = held.filter(~goes_on), pl.concat([held.filter(goes_on), page])
        yield held
        held = page
    yield held
