"""Gives each execution its job and its version."""

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.events import FACET_SETS, JOB_EVENTS, SQL_TEXTS
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.model.tables.runtime import COMMITS, EXECUTIONS, FOLDED_RUNS, JOB_VARIANTS, JOB_VERSIONS
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.model.tables.summaries import JOB_CHECKPOINTS, JOB_PLACEMENTS, VERSION_ARRIVALS
from callisto_dagster.services.derive.step import Step, since_whole_run
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    from callisto_dagster.services.derive.versions.versioning import write_versions

    return write_versions(workspace.store, since_whole_run(workspace, STEP), cursor)


STEP = Step(
    "job_versions",
    "runtime",
    reads=(FOLDED_RUNS, JOB_EVENTS, FACET_SETS, SQL_TEXTS, QUERIES, PULL_REQUESTS, COMMITS),
    writes=(EXECUTIONS, JOB_VERSIONS, JOB_VARIANTS, JOB_PLACEMENTS, JOB_CHECKPOINTS, VERSION_ARRIVALS),
    run=_run,
)
