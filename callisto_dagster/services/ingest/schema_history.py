"""Keeps each distinct list of a dataset's columns, with when it appeared."""

from datetime import UTC, datetime

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.store import Store

_DATASET = ("namespace", "name")


def record_schemas(store: Store, history: Table[SchemaHistoryRow], *states: pl.DataFrame) -> int:
    """Takes rows that lack only a version, oldest state first. Returns how many changes they show.

    All go into one commit, since a dataset that a killed run left half recorded would pass for known.
    """
    rows = store.frame(history)
    stored = rows.height
    for state in states:
        rows = pl.concat([rows, to_frame(history, _changes(rows, state))])
    store.add(history, rows[stored:])
    return rows[stored:].filter(pl.col("version") > 1).height


def retract_schemas(store: Store, history: Table[SchemaHistoryRow], state: pl.DataFrame) -> None:
    """Takes back each last version that differs from `state`, for when both were read from the same files."""
    rows = store.frame(history)
    if (misread := _changes(rows, state).select(*_DATASET, version=pl.col("version") - 1)).height:
        store.replace(history, rows.join(misread, on=history.key, how="anti"))


def _changes(history: pl.DataFrame, state: pl.DataFrame) -> pl.DataFrame:
    """The source's time is used only if it is later than the last change: otherwise it is about that one."""
    last = history.sort("version").unique(_DATASET, keep="last")
    rows = state.join(last, on=_DATASET, how="left", suffix="_before")
    rows = rows.filter(pl.col("columns").ne_missing(pl.col("columns_before")))
    dated = pl.col("version").is_null() | (pl.col("changed_at") > pl.col("changed_at_before"))
    return rows.with_columns(
        version=pl.col("version").fill_null(0) + 1,
        changed_at=pl.when(dated).then("changed_at").fill_null(datetime.now(UTC)),
        changed_by=pl.when(dated).then("changed_by"),
    )
