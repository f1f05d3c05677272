"""Rebuilds the derived tables, and keeps a long-lived store small and quick."""

from typing import Any

from callisto_dagster.model.errors import DamageError, StoreError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.control import SNAPSHOT, STEP_STATE
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import EVENT_FILES, KAFKA_OFFSETS
from callisto_dagster.model.tables.reports import IMPACT_REPORT, PULL_QUEUE
from callisto_dagster.services.admin.removal import expire_events
from callisto_dagster.services.derive.damage import lost_tables
from callisto_dagster.services.derive.refresh import (
    all_steps,
    forget_derived_steps,
    snapshot_tables,
    take_snapshot,
)
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.store import Store

# Files are vacuumed after this long out of use. A reader holds its snapshot for only seconds.
UNUSED_HOURS = 24
# Reviews write these, without the lock and outside the snapshot.
_REVIEWS: tuple[Table[Any], ...] = (IMPACT_REPORT, PULL_QUEUE)


def all_tables() -> list[Table[Any]]:
    return [*snapshot_tables(), *_REVIEWS, STEP_STATE, SNAPSHOT]


def rebuild(workspace: Workspace) -> Outcome:
    """Recomputes every derived table from the raw ones. Readers see the old tables until it is done."""
    store = workspace.store
    tables = [table for step in all_steps() if not step.is_source for table in step.writes]
    with store.locked():
        _clear_if_damaged(store, SNAPSHOT)
        store.snapshot()  # Refuses a newer store before anything else is written to it.
        _clear_if_damaged(store, STEP_STATE)
        workspace.progress("checking the raw tables")
        raw = [table for table in snapshot_tables() if table.raw]
        _refuse_damaged(store, [*raw, *_REVIEWS])
        if lost := lost_tables(store, store.rows(STEP_STATE), raw):
            store.clear(EVENT_FILES)
            store.clear(KAFKA_OFFSETS)
            store.clear(STEP_STATE)
        forget_derived_steps(store)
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
    """Applies `keep_days`, compacts small files, and vacuums the files that nothing uses any more."""
    store, tables = workspace.store, all_tables()
    with store.locked():
        # After a killed refresh the snapshot may name old files, which must not be vacuumed under it.
        take_snapshot(workspace)
        workspace.progress("deleting unused files")
        deleted = sum(store.vacuum(table, unused_hours) for table in tables)
        expired = expire_events(store, days) if (days := workspace.config.events.keep_days) else 0
        workspace.progress("joining small files")
        joined = sum(store.compact(table) for table in tables if table not in _REVIEWS)
        take_snapshot(workspace)
    return Outcome({"events expired": expired, "small files joined": joined, "unused files deleted": deleted})
