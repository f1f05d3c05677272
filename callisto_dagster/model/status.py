"""What the store holds, as producers reported it: the results of `status` and `runs`."""

from datetime import datetime

from msgspec import Struct

from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.events import RunState
from callisto_dagster.model.units import plural


class Reject(Struct):
    origin: str
    line: int | None
    reason: str
    # Empty for what is nothing like an event.
    content: str = ""


class Status(Struct):
    """Distinct counts, before any folding of jobs or merging of datasets."""

    events: int
    rejected: int
    runs: int
    jobs: int
    datasets: int
    store: str
    newest_event_at: datetime | None
    refreshed_at: datetime | None
    # What went wrong when each source was last read.
    problems: list[str]
    # Only when asked for.
    rejects: list[Reject]
    # They count among `events`, and nothing is derived from them.
    future_events: int = 0
    # The server has received events that no refresh has stored yet.
    events_waiting: bool = False


class Run(Struct, gc=False):
    job: Job
    run_id: str
    state: RunState
    duration_ms: int | None
    started_at: datetime | None
    ended_at: datetime | None


class Runs(Struct):
    """Newest first. `total` counts those that matched, before any limit."""

    runs: list[Run]
    total: int


def future_warning(count: int) -> str:
    return (
        f"{plural(count, 'event')} dated in the future, and left out of runs and lineage. Check the "
        "producer's clock; `callisto remove-events --future` lists them."
    )
