"""Estimates the warehouse credits that reading an account with its settings takes in a month."""

from contextlib import suppress
from datetime import timedelta

from callisto_dagster.model.admin import Check
from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.sources.warehouses.snowflake import live, views
from callisto_dagster.sources.warehouses.snowflake.session import QUERY_TAG, Refused, SnowflakeSession

_MONTH = timedelta(days=30)
# Snowflake bills at least this for each resume. The sensor starts a refresh no more often, either.
_MINUTE = timedelta(minutes=1)
# Stands for a read's duration until the history shows one.
_ASSUMED_READ = timedelta(minutes=2)
# A first-generation standard warehouse takes one credit an hour, and twice as many for each size up.
_SIZES = (
    *("x-small", "small", "medium", "large", "x-large"),
    *("2x-large", "3x-large", "4x-large", "5x-large", "6x-large"),
)
_PAST_READS = f"""
    select sum(total_elapsed_time) / nullif(count(distinct session_id), 0) as ms
    from {live.account_usage(views.QUERY_HISTORY)}
    where end_time > dateadd(day, -7, current_timestamp()) and query_tag = '{QUERY_TAG}'"""


def monthly_credits(interval: timedelta, read: timedelta, idle: timedelta | None, per_hour: int) -> float:
    """`idle` is the warehouse's AUTO_SUSPEND, or None if it never suspends.

    >>> monthly_credits(timedelta(hours=1), timedelta(minutes=2), timedelta(minutes=1), 1)
    36.0
    """
    awake = 1.0 if idle is None else max(read + idle, _MINUTE) / max(interval, _MINUTE)
    return min(awake, 1.0) * per_hour * (_MONTH / timedelta(hours=1))


def check_cost(session: SnowflakeSession, account: SnowflakeAccount, warehouse: str) -> Check:
    """An upper bound: it takes a read at every interval, on a warehouse that nothing else keeps awake."""
    size, idle_seconds = "", None
    with suppress(Refused):
        shown = session.first_page("show warehouses")
        for name, *settings in zip(shown["name"], shown["size"], shown["auto_suspend"], strict=True):
            if name == warehouse:
                size, idle_seconds = settings
    if size.lower() not in _SIZES:
        return Check(account.namespace, "cost", "skipped", f"the size of {warehouse} is not known")
    measured = None
    with suppress(Refused):
        (measured,) = session.first_page(_PAST_READS)["ms"]
    read = timedelta(milliseconds=float(measured)) if measured else _ASSUMED_READ
    idle = timedelta(seconds=int(idle_seconds)) if idle_seconds else None
    interval = timedelta(minutes=account.interval_minutes)
    credits = monthly_credits(interval, read, idle, 2 ** _SIZES.index(size.lower()))
    detail = (
        f"up to {credits:,.0f} credits a month: a read every {max(account.interval_minutes, 1)} min, "
        f"{'measured at' if measured else 'taken as'} {read.total_seconds():.0f} s, on {size} {warehouse}, "
        f"which {f'suspends after {idle_seconds} s' if idle else 'never suspends'}"
    )
    wasteful = size.lower() != _SIZES[0] or idle is None or idle > _MINUTE
    fix = "To spend less, give Callisto an X-Small warehouse with AUTO_SUSPEND = 60." if wasteful else None
    return Check(account.namespace, "cost", "ok", detail, fix)
