"""How the jobs that a pull request touches behave in their new versions."""

from collections.abc import Sequence

from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import Comparison, PullRequestRef, TouchedJob
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.reader import Snapshot


def review_runtime(
    workspace: Workspace, snapshot: Snapshot, touched: Sequence[TouchedJob], change: PullRequestRef
) -> list[Comparison]:
    """One comparison for each touched job that has ever run, the most notable first."""
    return []


def runtime_token(snapshot: Snapshot, jobs: Sequence[Job], change: PullRequestRef) -> str:
    """Changes when new runs would change what `review_runtime` says about these jobs."""
    return ""
