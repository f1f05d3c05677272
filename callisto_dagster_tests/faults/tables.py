"""Compares what two stores hold."""

import polars as pl

from callisto_dagster.model.tables.events import (
    DATASET_EVENTS,
    FACET_SETS,
    JOB_EVENTS,
    RUNS,
    SQL_TEXTS,
)
from callisto_dagster.services.derive.refresh import snapshot_tables

# These say when and in what portions rows arrived.
_ARRIVAL = ("batch", "received_at", "read_at", "read_by")
# A schema's history says when it was first seen, which depends on the order of arrival.
ORDERLESS = [table for table in snapshot_tables() if not table.name.endswith("schema_history")]


def contents(workspace, tables=None):
    """Each table of the snapshot, as sorted lines of JSON."""
    snapshot = workspace.store.snapshot()
    frames = {table: snapshot.frame(table) for table in snapshot_tables()}
    # A run that was seen before its last event leaves its facets of that time behind.
    in_use = "".join(frames[table].write_ndjson() for table in (RUNS, JOB_EVENTS, DATASET_EVENTS))
    for table in (FACET_SETS, SQL_TEXTS):
        used = [key in in_use for key in frames[table][table.key[0]]]
        frames[table] = frames[table].filter(pl.Series(used, dtype=pl.Boolean))
    return {table.name: lines_of(frames[table]) for table in tables or frames}


def lines_of(frame):
    readable = frame.drop(_ARRIVAL, strict=False).with_columns(pl.col(pl.Binary).bin.encode("hex"))
    return sorted(readable.write_ndjson().splitlines())


def differences(found, expected):
    """For each table that differs, a row that only the first has, and one that only the second has."""
    return {
        name: (
            min(set(found[name]) - set(rows), default=f"{len(found[name])} rows"),
            min(set(rows) - set(found[name]), default=f"{len(rows)} rows"),
        )
        for name, rows in expected.items()
        if found[name] != rows
    }
