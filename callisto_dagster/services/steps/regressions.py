"""Finds and ranks lasting increases in what jobs cost."""

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.catalog import DATASET_IDENTITIES
from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VARIANTS, JOB_VERSIONS, REGRESSIONS
from callisto_dagster.services.derive.step import Step, since_whole_run
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    from callisto_dagster.services.derive.regression_search import write_regressions

    since = since_whole_run(workspace, STEP)
    return write_regressions(workspace.store, workspace.config.runtime, since, cursor)


STEP = Step(
    "regressions",
    "runtime",
    reads=(EXECUTIONS, JOB_VERSIONS, JOB_VARIANTS, DATASET_IDENTITIES),
    writes=(REGRESSIONS,),
    run=_run,
    settings=lambda config: config.runtime,
)
