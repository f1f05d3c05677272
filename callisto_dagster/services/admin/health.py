"""Measures the store's tables for Dagster's asset checks."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import RAW_EVENTS
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.reader import StoreReader


@dataclass(frozen=True)
class TableFacts:
    url: str
    # None for a table that has never had a row.
    version: int | None
    rows: int
    # Rows whose key another row has too.
    repeated: int


def table_facts(workspace: Workspace, table: Table[Any]) -> TableFacts:
    store = workspace.store
    rows, keys = (
        store.scan(table).select(rows=pl.len(), keys=pl.struct(table.key).n_unique()).collect().row(0)
    )
    return TableFacts(f"{store.url}/tables/{table.name}", store.version(table), rows, rows - keys)


def count_future_events(store: StoreReader) -> int:
    return int(store.scan(RAW_EVENTS).select(IN_FUTURE.sum()).collect().item())
