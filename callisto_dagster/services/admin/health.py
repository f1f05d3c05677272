"""Measures the store's tables for Dagster's asset checks."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import RAW_EVENTS
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.changes import Since
from callisto_dagster.store.frames import with_keys
from callisto_dagster.store.reader import StoreReader


@dataclass(frozen=True)
class TableFacts:
    url: str
    # None for a table that has never had a row.
    version: int | None
    rows: int
    # Rows whose key another row has too.
    repeated: int


def table_facts(workspace: Workspace, table: Table[Any], unique_at: int | None = None) -> TableFacts:
    """If no key was repeated at version `unique_at`, only the keys in the files since then are looked for."""
    store = workspace.store
    keys = store.scan(table).select(table.key)
    if unique_at is not None and (new := Since(store, {table.name: unique_at}).rewritten(table)) is not None:
        keys = with_keys(keys, new.select(table.key).collect(), table)
    repeats = keys.group_by(table.key).len().select((pl.col("len") - 1).sum())
    repeated = repeats.collect(engine="streaming").item()
    return TableFacts(f"{store.url}/tables/{table.name}", store.version(table), store.count(table), repeated)


def count_future_events(store: StoreReader) -> int:
    return int(store.scan(RAW_EVENTS).select(IN_FUTURE.sum()).collect().item())
