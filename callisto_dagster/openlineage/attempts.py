"""A run's last attempt. Airflow sends a cleared run again under the id that it had before."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from callisto_dagster.model.tables.events import EventRow

_FAILED = ("FAIL", "ABORT")
_TERMINAL = ("COMPLETE", *_FAILED)


class Attempt(NamedTuple):
    # The place of its first event among those of the run.
    first: int
    started_at: datetime | None
    end: EventRow | None


def last_attempt(events: Sequence[EventRow], *, is_spark: bool) -> Attempt:
    """`events` are in time order.

    Spark reports the end of an action and of each job in it. So its COMPLETE may follow a FAIL, which stands,
    and its START may follow a COMPLETE within one attempt.
    """
    first = 0
    started_at: datetime | None = None
    end: EventRow | None = None
    for place, event in enumerate(events):
        failed = end is not None and end.event_type in _FAILED
        if event.event_type == "START":
            # A lone START after a lone end is a producer's clock, or a START that was sent late.
            is_over = failed or (end is not None and not is_spark)
            if is_over and (started_at or any(later.event_type in _TERMINAL for later in events[place:])):
                first, started_at, end = place, None, None
            started_at = started_at or event.event_time
        elif event.event_type == "COMPLETE" and failed:
            if not is_spark:  # Someone marked it as a success, or the next attempt's START is lost.
                first, started_at, end = place, None, event
        elif event.event_type in _TERMINAL:
            end = event
    return Attempt(first, started_at, end)
