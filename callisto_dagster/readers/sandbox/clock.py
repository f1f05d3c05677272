"""The `datetime` module with its clock stopped, so that both sides of a change see one time."""

import datetime as real
from functools import cache
from types import SimpleNamespace


class Zone(real.tzinfo):
    """Stands for any named time zone. The child cannot read the zone database, so each is UTC."""

    def utcoffset(self, dt: real.datetime | None) -> real.timedelta:
        return real.timedelta()

    dst = utcoffset

    def tzname(self, dt: real.datetime | None) -> str:
        return "UTC"

    def localize(self, dt: real.datetime) -> real.datetime:
        return dt.replace(tzinfo=self)


@cache
def stopped_datetime(clock: real.datetime) -> SimpleNamespace:
    class DateTime(real.datetime):
        @classmethod
        def now(cls, tz: real.tzinfo | None = None) -> real.datetime:  # type: ignore[override]
            return clock.astimezone(tz) if tz else clock.replace(tzinfo=None)

        utcnow = today = now  # type: ignore[assignment]

    class Date(real.date):
        @classmethod
        def today(cls) -> real.date:  # type: ignore[override]
            return clock.date()

    return SimpleNamespace(
        datetime=DateTime,
        date=Date,
        time=real.time,
        timedelta=real.timedelta,
        timezone=real.timezone,
        tzinfo=real.tzinfo,
    )
