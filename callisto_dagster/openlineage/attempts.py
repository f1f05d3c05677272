"""Finds a run's last attempt, and how it ended, from the types of its events."""

from functools import lru_cache
from typing import NamedTuple

_FAILED = ("FAIL", "ABORT")
TERMINAL = ("COMPLETE", *_FAILED)


class Attempt(NamedTuple):
    """The places of its first event, of its start and of its end, among the run's events."""

    first: int
    start: int | None
    end: int | None


@lru_cache(maxsize=1024)
def last_attempt(types: tuple[str | None, ...], is_spark: bool) -> Attempt:
    """`types` are in time order.

    Airflow sends a cleared run again under its old id. Spark reports the end of an action and of each job in
    it, so within one attempt a COMPLETE may follow a FAIL, which stands, and a START may follow a COMPLETE.
    """
    first = 0
    start: int | None = None
    end: int | None = None
    for place, kind in enumerate(types):
        failed = end is not None and types[end] in _FAILED
        if kind == "START":
            # One START after one end is a wrong clock or a late event, not a new attempt.
            is_over = failed or (end is not None and not is_spark)
            if is_over and (start is not None or any(later in TERMINAL for later in types[place:])):
                first, start, end = place, None, None
            start = place if start is None else start
        elif kind == "COMPLETE" and failed:
            if not is_spark:  # Someone marked it as a success, or the next attempt's START is lost.
                first, start, end = place, None, place
        elif kind in TERMINAL:
            end = place
    return Attempt(first, start, end)
