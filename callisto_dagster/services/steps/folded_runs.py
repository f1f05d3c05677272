"""Groups reported runs and warehouse queries into executions, for the days that changed."""

import msgspec
import polars as pl

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.events import FACET_SETS, RUNS, SQL_TEXTS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.model.tables.snowflake import CREDITS, QUERIES, SCANS
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    from callisto_dagster.services.derive.folding import BATCHED, ExecutionBuilder

    store = workspace.store
    last = {t.name: store.scan(t).select(pl.col("batch").max()).collect().item() or 0 for t in BATCHED}
    written: list[str] = []
    covered = pl.lit(cursor is None)
    for part in ExecutionBuilder(workspace, msgspec.json.decode(cursor or "{}")).slices():
        store.upsert(FOLDED_RUNS, part.rows)
        written += [row.execution_id for row in part.rows]
        covered |= pl.col("family").is_in(part.families.implode()) | (
            (pl.col("origin") == "query_history")
            & pl.col("started_at").is_between(part.start, part.end, "left")
        )
        workspace.progress(f"folding runs: {len(written):,} executions")
    # A late event can show that a stored execution is part of another. The old row then goes.
    stored = store.scan(FOLDED_RUNS).select("execution_id", "family", "origin", "started_at")
    others = stored.join(
        pl.Series("execution_id", written, pl.String).to_frame().lazy(), on="execution_id", how="anti"
    )
    if (stale := others.collect().filter(covered)["execution_id"]).len():
        store.replace(FOLDED_RUNS, [], pl.col("execution_id").is_in(stale.implode()))
    return Outcome({"executions folded": len(written)}, cursor=msgspec.json.encode(last).decode())


STEP = Step(
    "folded_runs",
    "runtime",
    reads=(RUNS, FACET_SETS, SQL_TEXTS, QUERIES, SCANS, CREDITS),
    writes=(FOLDED_RUNS,),
    run=_run,
    settings=lambda config: config.environments,
)
