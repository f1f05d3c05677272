"""Which events `callisto remove-events` is to take, and what it found."""

from datetime import datetime

from msgspec import Struct

from callisto_dagster.model.names import Job


class EventFilter(Struct, frozen=True, kw_only=True):
    """An event must meet every condition that is given."""

    future: bool = False
    job: str | None = None
    namespace: str | None = None
    run_id: str | None = None
    origin: str | None = None
    after: datetime | None = None
    until: datetime | None = None


class JobEvents(Struct):
    # None for dataset events.
    job: Job | None
    events: int
    first_event_at: datetime
    last_event_at: datetime
    # Where the latest of them came from.
    origin: str


class Removal(Struct):
    # False when the matches are only listed.
    done: bool
    matched: int
    jobs: list[JobEvents]
