"""Groups reported runs and warehouse queries into executions, where any of them is new."""

import msgspec

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.events import FACET_SETS, RUNS, SQL_TEXTS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.model.tables.snowflake import CREDITS, QUERIES, SCANS
from callisto_dagster.services.derive.batches import last_batch
from callisto_dagster.services.derive.shards import Share, SharedWork
from callisto_dagster.services.derive.step import Step
from callisto_dagster.store.store import Store


def _fold(share: Share) -> Outcome:
    from callisto_dagster.services.derive.folding import ExecutionBuilder
    from callisto_dagster.services.derive.slices import BATCHED, Slices

    done, folded = msgspec.json.decode(share.cursor or "{}"), 0
    slices = Slices(share.inputs, done)
    builder = ExecutionBuilder(share.inputs, share.workspace.config.environments.rules)
    for part in slices.of(share.shard):
        rows = builder.rows(part)
        with share.writing() as store:
            store.upsert(FOLDED_RUNS, rows, deleted=slices.replaced(part, store))
        folded += rows.height
        share.workspace.progress(f"folding runs: {folded:,} executions")
    last = {table.name: last_batch(share.inputs, table, done.get(table.name, 0)) for table in BATCHED}
    return Outcome({"executions folded": folded}, cursor=msgspec.json.encode(last).decode())


def _clear(store: Store) -> None:
    if store.count(FOLDED_RUNS):
        store.clear(FOLDED_RUNS)


_WORK = SharedWork(_clear, _fold)

STEP: Step = Step(
    "folded_runs",
    "runtime",
    reads=(RUNS, FACET_SETS, SQL_TEXTS, QUERIES, SCANS, CREDITS),
    writes=(FOLDED_RUNS,),
    run=lambda workspace, cursor: _WORK.run(workspace, STEP, cursor),
    run_shard=lambda workspace, shard: _WORK.run_shard(workspace, STEP, shard),
    settings=lambda config: config.environments,
)
