"""Removes from a store the credentials that an earlier release failed to hide.

New code first scrubs the tables. Once the clean rows are published, it erases the earlier Delta versions.
The `credentials` row of `step_state` records the progress, so the work resumes after a kill.
"""

import shutil
from functools import partial
from typing import Any

import polars as pl
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.secrets.rows import scrubbed_rows
from callisto_dagster.model.tables import events, reports, snowflake
from callisto_dagster.model.tables.control import STEP_STATE, SnapshotRow, StepStateRow
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services.derive.damage import naming_damage, refuse_lost
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.warehouses.snowflake.history import LOAD_ID, TEXT_ID
from callisto_dagster.store.store import Store

_STATE = "credentials"
_TO_ERASE = "earlier versions are to be erased"
_ROWS_AT_ONCE = 10_000

# Reviews write these without the lock.
_SHARED: tuple[Table[Any], ...] = (reports.PULL_REQUESTS, reports.IMPACT_REPORT)
# These are scrubbed like raw tables, since they hold runs whose events have expired.
_OUTLIVING: tuple[Table[Any], ...] = (events.RUNS, events.FACET_SETS, events.SQL_TEXTS)
# The columns that are a hash of others.
_HASHES: dict[Table[Any], pl.Expr] = {
    events.RAW_EVENTS: pl.col("event_json")
    .map_elements(lambda text: xxh3_128_hexdigest(text.encode()), pl.String)
    .alias("event_id"),
    snowflake.QUERIES: TEXT_ID,
    snowflake.LOADS: LOAD_ID,
}


def is_scrubbed(states: list[StepStateRow]) -> bool:
    return any((state.step, state.recipe) == (_STATE, code_version()) for state in states)


def scrub_store(workspace: Workspace, tables: list[Table[Any]]) -> None:
    """Scrubs the raw tables, and clears the derived ones if anything was found. Hold the lock."""
    store, states = workspace.store, workspace.store.rows(STEP_STATE)
    refuse_lost(store, states, tables)
    # A store that was never scrubbed may hold credentials in old versions, even if its rows are clean.
    if all(state.step != _STATE for state in states) and store.versions(tables):
        _note(store, "", _TO_ERASE)
    kept = [*(table for table in tables if table.raw or table in _OUTLIVING), reports.IMPACT_REPORT]
    workspace.progress("looking for stored credentials")
    with naming_damage(store, kept):
        for table in kept:
            if table in _OUTLIVING and store.is_retyped(table):
                store.clear(table)
            for part in _parts(store, table):
                store.rewrite(table, part, partial(_scrubbed, store, table, part))
    if to_erase := _is_to_erase(store):
        # An empty recipe matches no step's, so every step starts from scratch.
        others = (state for state in states if state.step != _STATE)
        store.upsert(
            STEP_STATE, [replace(one, recipe="", problems=list(map(scrub, one.problems))) for one in others]
        )
        for table in tables:
            if table not in kept:
                store.clear(table)
    _note(store, code_version(), _TO_ERASE if to_erase else None)


def _note(store: Store, recipe: str, cursor: str | None) -> None:
    store.upsert(STEP_STATE, [StepStateRow(_STATE, recipe, [], cursor, [])])


def _is_to_erase(store: Store) -> bool:
    return bool(store.rows(STEP_STATE, pl.col("step") == _STATE, pl.col("cursor") == _TO_ERASE))


def _scrubbed(store: Store, table: Table[Any], part: str | None, rows: pl.DataFrame) -> pl.DataFrame | None:
    """The rows of one part without their credentials, or None if they hold none."""
    clean, changed = scrubbed_rows(rows)
    if changed.is_empty():
        return None
    _note(store, "", _TO_ERASE)
    # Two rows may have differed in nothing but a credential.
    elsewhere = store.scan(table).filter(~pl.sql_expr(part or "true")).select(table.key).collect()
    new = changed.with_columns(_HASHES.get(table, ())).join(
        elsewhere, on=table.key, how="anti", nulls_equal=True
    )
    return pl.concat([clean, new]).unique(table.key, keep="first", maintain_order=True)


def _parts(store: Store, table: Table[Any]) -> list[str | None]:
    """SQL conditions that divide the table, to bound the memory that a rewrite takes."""
    if not store.count(table):
        return []
    if "batch" not in table.row.__struct_fields__:
        return [None]
    batch = pl.col("batch")
    sizes = store.scan(table).group_by(batch).len().sort(batch)
    parts = sizes.group_by(part=pl.col("len").cum_sum() // _ROWS_AT_ONCE, maintain_order=True)
    ends = parts.agg(first=batch.min(), last=batch.max()).collect()
    return [f"batch >= {first} and batch <= {last}" for _, first, last in ends.iter_rows()]


def erase_earlier_versions(workspace: Workspace, tables: list[Table[Any]], published: SnapshotRow) -> None:
    """Erases the old Delta versions if `scrub_store` found credentials. Hold the lock."""
    store = workspace.store
    if not _is_to_erase(store):
        return
    workspace.progress("erasing earlier versions of the tables")
    versions = {table.name: table.version for table in published.tables}
    for table in (*tables, reports.IMPACT_REPORT, STEP_STATE):
        store.erase_before(table, versions.get(table.name), shared=table in _SHARED)
    shutil.rmtree(store.folder / "cypher", ignore_errors=True)
    _note(store, code_version(), None)
