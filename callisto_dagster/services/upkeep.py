"""Looks after the store: rebuilding what is derived, and keeping a long-lived store small and quick."""

from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from callisto_dagster.model.errors import DamageError, StoreError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.control import SNAPSHOT, STEP_STATE
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import EVENT_FILES, RAW_EVENTS, RUNS
from callisto_dagster.model.tables.reports import IMPACT_REPORT, PULL_QUEUE
from callisto_dagster.services.damage import lost_tables
from callisto_dagster.services.refresh import all_steps, snapshot_tables, take_snapshot
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.store import Store

# A reader keeps its snapshot for seconds, so this leaves every running one whole.
UNUSED_HOURS = 24
# Reviews write these, without the lock and outside the snapshot.
_REVIEWS: tuple[Table[Any], ...] = (IMPACT_REPORT, PULL_QUEUE)


def all_tables() -> list[Table[Any]]:
    return [*snapshot_tables(), *_REVIEWS, STEP_STATE, SNAPSHOT]


def rebuild(workspace: Workspace) -> Outcome:
    """Works out every derived table again from the raw ones. Readers keep the old tables until it is done."""
    store = workspace.store
    derived = [step for step in all_steps() if not step.is_source]
    tables = [table for step in derived for table in step.writes]
    with store.locked():
        _clear_if_damaged(store, SNAPSHOT)
        store.snapshot()  # Refuses a newer store before anything else is written to it.
        _clear_if_damaged(store, STEP_STATE)
        workspace.progress("checking the raw tables")
        raw = [table for table in snapshot_tables() if table.raw]
        _refuse_damaged(store, [*raw, *_REVIEWS])
        if lost := lost_tables(store, store.rows(STEP_STATE), raw):
            store.clear(EVENT_FILES)
            store.clear(STEP_STATE)
        store.replace(STEP_STATE, [], pl.col("step").is_in([step.name for step in derived]))
        for table in tables:
            store.clear(table)
        take_snapshot(workspace)
    notes = [f"{name} has lost rows. The next refresh reads what the sources still hold." for name in lost]
    return Outcome({"tables rebuilt": len(tables), "rows": sum(map(store.count, tables))}, notes=notes)


def _clear_if_damaged(store: Store, table: Table[Any]) -> None:
    try:
        store.verify(table)
    except DamageError:
        store.clear(table)


def _refuse_damaged(store: Store, tables: list[Table[Any]]) -> None:
    try:
        for table in tables:
            store.verify(table)
    except DamageError as error:
        next_step = "It cannot be rebuilt. Restore it, or move its folder away and rebuild without it."
        raise StoreError(error.problem, place=error.place, next_step=next_step) from None


def maintain(workspace: Workspace, unused_hours: int = UNUSED_HOURS) -> Outcome:
    """Applies the retention setting, joins small files, and deletes those that nothing uses any more."""
    store, tables = workspace.store, all_tables()
    with store.locked():
        # After a killed refresh the snapshot may name old files, which must not be vacuumed under it.
        take_snapshot(workspace)
        workspace.progress("deleting unused files")
        deleted = sum(store.vacuum(table, unused_hours) for table in tables)
        expired = _expire_events(workspace)
        workspace.progress("joining small files")
        joined = sum(store.compact(table) for table in tables if table not in _REVIEWS)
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
