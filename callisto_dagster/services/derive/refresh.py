"""Brings the store up to date: every source, then every derived table, then the snapshot."""

import pkgutil
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from typing import Any

import polars as pl

from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, STEP_STATE, SnapshotRow
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services import steps
from callisto_dagster.services.derive.cleaning import erase_earlier_versions
from callisto_dagster.services.derive.merged_batches import merging_batches
from callisto_dagster.services.derive.step import Step, run_step
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.store import Store


@cache
def all_steps() -> list[Step]:
    """Every step, each after those that write what it reads."""
    modules = (
        import_module(f"{steps.__name__}.{found.name}") for found in pkgutil.iter_modules(steps.__path__)
    )
    named: dict[str, Step] = {module.STEP.name: module.STEP for module in modules}
    writer = {table.name: step.name for step in named.values() for table in step.writes}
    needs = {name: [writer[t.name] for t in step.reads if t.name in writer] for name, step in named.items()}
    return [named[name] for name in TopologicalSorter(needs).static_order()]


def snapshot_tables() -> list[Table[Any]]:
    return [INGESTED_NAMESPACES, *(table for step in all_steps() for table in step.writes)]


def refresh(workspace: Workspace) -> dict[str, Outcome]:
    """Reads the configured sources and publishes the result. Returns each step's outcome by name."""
    workspace.progress("waiting for any other writer")
    with workspace.store.locked(), merging_batches(workspace) as workspace:
        outcomes = {step.name: run_step(workspace, step) for step in all_steps()}
        take_snapshot(workspace)
    return outcomes


def forget_derived_steps(store: Store) -> None:
    """Deletes the state of every derived step, so that each starts from scratch on its next run."""
    store.replace(STEP_STATE, [], pl.col("step").is_in([s.name for s in all_steps() if not s.is_source]))


def take_snapshot(workspace: Workspace) -> SnapshotRow:
    """Runs each derived step that is behind, then publishes the tables, so that they always agree."""
    with workspace.store.locked():
        for step in all_steps():
            if step.precedes_snapshot:
                run_step(workspace, step)
        published = workspace.store.publish(snapshot_tables(), code_version())
        erase_earlier_versions(workspace, snapshot_tables(), published)
        return published
