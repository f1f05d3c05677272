"""Gives each execution a version. All are read, since a new run can show that a literal is a parameter."""

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.events import FACET_SETS, JOB_EVENTS, SQL_TEXTS
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.model.tables.runtime import COMMITS, EXECUTIONS, FOLDED_RUNS, JOB_VARIANTS, JOB_VERSIONS
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, _: str | None) -> Outcome:
    from callisto_dagster.services.derive.versioning import write_versions

    return write_versions(workspace.store)


STEP = Step(
    "job_versions",
    "runtime",
    reads=(FOLDED_RUNS, JOB_EVENTS, FACET_SETS, SQL_TEXTS, QUERIES, PULL_REQUESTS, COMMITS),
    writes=(EXECUTIONS, JOB_VERSIONS, JOB_VARIANTS),
    run=_run,
)
