"""Computes the median and range of each job version's metrics."""

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VERSION_STATS
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, _: str | None) -> Outcome:
    from callisto_dagster.runtime.analysis.stats import version_stats

    stats = version_stats(workspace.store.scan(EXECUTIONS))
    workspace.store.replace(JOB_VERSION_STATS, stats)
    return Outcome({"figures": stats.height})


STEP = Step("job_version_stats", "runtime", reads=(EXECUTIONS,), writes=(JOB_VERSION_STATS,), run=_run)
