"""A job's latest production runs, and the cadence that they show."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median

from callisto_dagster.catalog.build.dating import SAME_OCCASION
from callisto_dagster.model.answers import RunSummary
from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.runtime import ExecutionRow

_GAPS_FOR_A_CADENCE = 3
_GRACE = timedelta(minutes=10)


def summary_of(run: ExecutionRow, error: str | None = None) -> RunSummary:
    return RunSummary(
        job=Job(run.job_namespace, run.job_name),
        run_id=run.run_id,
        state=run.state,
        started_at=run.started_at,
        ended_at=run.ended_at,
        version=run.version,
        duration_ms=run.duration_ms,
        rows_returned=run.rows_returned,
        bytes_scanned=run.bytes_scanned,
        credits=run.credits,
        cached=run.cached,
        environment=run.environment,
        repository=run.repository,
        pull_request=run.pull_request,
        error=error,
    )


def landed_at(run: ExecutionRow) -> datetime:
    return run.ended_at or run.started_at


class Timeline:
    def __init__(self, job: Job, runs: Sequence[ExecutionRow]) -> None:
        self.job = job
        self.runs = sorted(runs, key=lambda run: run.started_at)
        self.successes = [run for run in self.runs if run.state == "COMPLETE"]

    @cached_property
    def _gaps(self) -> list[timedelta]:
        gaps = (later.started_at - earlier.started_at for earlier, later in pairwise(self.runs))
        return sorted(gap for gap in gaps if gap >= SAME_OCCASION)

    @property
    def cadence(self) -> timedelta | None:
        return self._gaps[len(self._gaps) // 2] if len(self._gaps) >= _GAPS_FOR_A_CADENCE else None

    @property
    def usual_duration(self) -> timedelta | None:
        taken = [(landed_at(run) - run.started_at).total_seconds() for run in self.successes]
        return timedelta(seconds=median(taken)) if taken else None

    def is_overdue(self, since: datetime, at: datetime) -> bool:
        """Whether the silence since a run began is clearly longer than the job's own pauses.

        The second longest gap stands for those, so that weekends count and a single outage does not.
        """
        return self.cadence is not None and at - since > self._gaps[-2] + max(self.cadence / 4, _GRACE)

    def last_success(self, by: datetime | None = None) -> ExecutionRow | None:
        return next((run for run in reversed(self.successes) if by is None or landed_at(run) <= by), None)
