"""Computes the median and range of each job version's metrics, for the versions whose executions changed."""

import polars as pl

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VERSION_STATS
from callisto_dagster.services.derive.step import Step, since_whole_run
from callisto_dagster.services.workspace import Workspace

# An exact median needs all of a version's figures, so a long history is divided by job to bound the memory.
_EXECUTIONS_AT_ONCE = 750_000


def _run(workspace: Workspace, _: str | None) -> Outcome:
    from callisto_dagster.runtime.analysis.stats import version_stats

    store, since = workspace.store, since_whole_run(workspace, STEP)
    touched = pl.lit(True)
    if since and (changes := since.changes(EXECUTIONS)) is not None:
        ids = changes.touched.select(pl.col("version_id").unique()).collect().to_series()
        touched = pl.col("version_id").is_in(ids.implode())
    count = store.count(EXECUTIONS) // _EXECUTIONS_AT_ONCE + 1
    portions = [
        pl.col("job_name").hash() % count == place if count > 1 else pl.lit(True) for place in range(count)
    ]
    stats = pl.concat(version_stats(store.scan(EXECUTIONS).filter(touched, portion)) for portion in portions)
    store.replace(JOB_VERSION_STATS, stats, touched)
    return Outcome({"figures": stats.height})


STEP = Step("job_version_stats", "runtime", reads=(EXECUTIONS,), writes=(JOB_VERSION_STATS,), run=_run)
