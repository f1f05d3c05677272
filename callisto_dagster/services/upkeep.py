"""Looks after the store: rebuilding what is derived, and keeping a long-lived store small and quick."""

from datetime import UTC, datetime, timedelta

import polars as pl

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.control import SNAPSHOT, STEP_STATE
from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.services.refresh import all_steps, snapshot_tables, take_snapshot
from callisto_dagster.services.workspace import Workspace

# A reader keeps its snapshot for seconds, so this leaves every running one whole.
UNUSED_HOURS = 24


def rebuild(workspace: Workspace) -> Outcome:
    """Works out every derived table again from the raw ones. Readers keep the old tables until it is done."""
    store = workspace.store
    derived = [step for step in all_steps() if not step.is_source]
    tables = [table for step in derived for table in step.writes if not table.raw]
    with store.locked():
        store.snapshot()  # Refuses a newer store before anything is written to it.
        store.replace(STEP_STATE, [], pl.col("step").is_in([step.name for step in derived]))
        for table in tables:
            store.replace(table, [])
        take_snapshot(workspace)
    return Outcome({"tables rebuilt": len(tables), "rows": sum(map(store.count, tables))})


def maintain(workspace: Workspace, unused_hours: int = UNUSED_HOURS) -> Outcome:
    """Applies the retention setting, joins small files, and deletes those that nothing uses any more."""
    store, tables = workspace.store, [*snapshot_tables(), STEP_STATE, SNAPSHOT]
    with store.locked():
        # After a killed refresh the snapshot may name old files, which must not be vacuumed under it.
        take_snapshot(workspace)
        workspace.progress("deleting unused files")
        deleted = sum(store.vacuum(table, unused_hours) for table in tables)
        expired = _expire_events(workspace)
        workspace.progress("joining small files")
        joined = sum(map(store.compact, tables))
        take_snapshot(workspace)
    return Outcome({"events expired": expired, "small files joined": joined, "unused files deleted": deleted})


def _expire_events(workspace: Workspace) -> int:
    """Deletes whole batches of run events, but never part of a run that goes on in a later batch."""
    days, store = workspace.config.events.keep_days, workspace.store
    if days is None:
        return 0
    cut, batch = datetime.now(UTC) - timedelta(days=days), pl.col("batch")
    events = store.scan(RAW_EVENTS).select(*RUNS.key, "batch", "event_time")
    runs = events.drop_nulls("run_id").group_by(RUNS.key).agg(batch.min(), pl.col("event_time").max())
    # The newest batch always stays, since the next one takes its number from it.
    needed = pl.concat([runs.filter(pl.col("event_time") >= cut).select("batch"), events.select(batch.max())])
    first_needed = needed.select(batch.min()).collect().item()
    return store.delete(RAW_EVENTS, f"kind = 'run' and batch < {first_needed}") if first_needed else 0
