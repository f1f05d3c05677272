"""What the store holds, as producers reported it: the results of `status` and `runs`."""

from datetime import datetime

from msgspec import Struct

from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.events import RunState


class Reject(Struct):
    origin: str
    line: int | None
    reason: str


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
