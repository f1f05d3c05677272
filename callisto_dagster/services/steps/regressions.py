"""Finds and ranks lasting increases in what jobs cost."""

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.catalog import DATASET_IDENTITIES
from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VARIANTS, JOB_VERSIONS, REGRESSIONS
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, _: str | None) -> Outcome:
    from callisto_dagster.services.derive.regressions import compute_regressions

    found = compute_regressions(workspace.store, workspace.config.runtime)
    workspace.store.replace(REGRESSIONS, found)
    return Outcome({"regressions": len(found)})


STEP = Step(
    "regressions",
    "runtime",
    reads=(EXECUTIONS, JOB_VERSIONS, JOB_VARIANTS, DATASET_IDENTITIES),
    writes=(REGRESSIONS,),
    run=_run,
    settings=lambda config: config.runtime,
)
