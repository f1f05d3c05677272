"""Times as people type them."""

from datetime import UTC, date, datetime, time

from callisto_dagster.model.errors import InputError


def read_time(text: str, place: str) -> datetime:
    """An ISO 8601 time, in UTC unless it says otherwise. A date alone means the end of that day.

    >>> read_time("2026-03-01", "--at").hour, read_time("2026-03-01 09:30+02:00", "--at").hour
    (23, 7)
    """
    written = text.strip().upper().removesuffix("UTC").strip().replace("/", "-")
    try:
        if len(written) <= len("2026-03-01"):
            return datetime.combine(date.fromisoformat(written), time.max, UTC)
        found = datetime.fromisoformat(written)
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        next_step = "Write the year first, such as 2026-03-01 or 2026-03-01T09:30+02:00."
        raise InputError(f"`{text}` is not a date or a time", place=place, next_step=next_step) from None
