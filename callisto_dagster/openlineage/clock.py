"""Guards against wrong clocks: one event with a wrong time must not make everything else look stale."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import polars as pl

# A time with no zone is taken as UTC, and no zone is more than 14 hours ahead of that.
MAX_AHEAD = timedelta(hours=15)
# True for a raw event that is dated after it was received. It is kept, and nothing is derived from it.
IN_FUTURE = pl.col("event_time") > pl.col("received_at") + MAX_AHEAD

_SHORTEST_SILENCE = timedelta(days=1)
_TIMES_COMPARED = 1_000
_FEWEST_GAPS = 3


def present(newest: datetime | None, times: pl.LazyFrame) -> datetime | None:
    """The time that ages are measured from, given the time `at` of every run and query.

    It is `newest`, unless that lies in the future, or is a single time after an unusually long gap.
    """
    if newest is None:
        return None
    at, limit = pl.col("at"), datetime.now(UTC) + MAX_AHEAD
    latest = at.unique().top_k(_TIMES_COMPARED).sort(descending=True)
    # A busy store has enough times in its last day, and the files of its other days are then skipped.
    last_day = times.filter(at.is_between(min(newest, limit) - _SHORTEST_SILENCE, limit))
    known: list[datetime] = last_day.select(latest).collect()["at"].to_list()
    if len(known) < _TIMES_COMPARED:
        known = times.filter(at <= limit).select(latest).collect()["at"].to_list()
    if not known:
        return newest
    gaps = [later - earlier for later, earlier in pairwise(known)]
    if len(gaps) > _FEWEST_GAPS and gaps[0] > max(_SHORTEST_SILENCE, 2 * max(gaps[1:])):
        return min(newest, known[1])
    return newest if newest <= limit else known[0]
