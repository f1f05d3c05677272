"""Numbers in words, the same in every channel. A missing number is "not reported", never zero."""

from datetime import UTC, datetime

NOT_REPORTED = "not reported"


def count(number: float | None) -> str:
    return NOT_REPORTED if number is None else f"{number:,.0f}"


def plural(number: int, one: str, many: str | None = None) -> str:
    """
    >>> plural(1, "run"), plural(1200, "query", "queries")
    ('1 run', '1,200 queries')
    """
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def size(size_bytes: float | None) -> str:
    """
    >>> size(512), size(2_100_000), size(999_999)
    ('512 B', '2.1 MB', '1.0 MB')
    """
    if size_bytes is None:
        return NOT_REPORTED
    if size_bytes < 1000:
        return f"{size_bytes:.0f} B"
    for unit in ("KB", "MB", "GB", "TB"):
        size_bytes /= 1000
        if size_bytes < 999.95:
            return f"{size_bytes:.1f} {unit}"
    return f"{size_bytes / 1000:,.1f} PB"


def duration(duration_ms: float | None) -> str:
    """
    >>> duration(420), duration(3_400), duration(38_000), duration(150_000), duration(9_000_000)
    ('420 ms', '3.4 s', '38 s', '2 min 30 s', '2 h 30 min')
    """
    if duration_ms is None:
        return NOT_REPORTED
    if duration_ms < 1000:
        return f"{duration_ms:.0f} ms"
    if duration_ms < 9950:
        return f"{duration_ms / 1000:.1f} s"
    seconds = round(duration_ms / 1000)
    if seconds < 120:
        return f"{seconds} s"
    if seconds < 3600:
        return f"{seconds // 60} min {seconds % 60} s".removesuffix(" 0 s")
    minutes = round(seconds / 60)
    return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")


def span(seconds: float) -> str:
    """A length of time to the nearest unit that a person would use.

    >>> span(720), span(7_300), span(400_000)
    ('12 minutes', '2 hours', '4 days')
    """
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * length:
            return plural(int(seconds // length), unit)
    return plural(max(0, int(seconds)), "second")


def moment(time: datetime | None) -> str:
    return NOT_REPORTED if time is None else f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
