"""Keeps each distinct list of a dataset's columns, with when it appeared."""

from datetime import UTC, datetime

import polars as pl

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.store import Store

_DATASET = ("namespace", "name")


def record_schemas(store: Store, history: Table[SchemaHistoryRow], *states: pl.DataFrame) -> int:
    """Adds a version for each state, oldest first, whose columns differ. Returns the number of changes.

    It is one commit, since a dataset left half recorded by a kill would count as already known.
    """
    rows = store.frame(history)
    stored = rows.height
    for state in states:
        rows = pl.concat([rows, to_frame(history, _changes(rows, state))])
    store.add(history, rows[stored:])
    return rows[stored:].filter(pl.col("version") > 1).height


def retract_schemas(store: Store, history: Table[SchemaHistoryRow], state: pl.DataFrame) -> None:
    """Deletes each latest version that differs from `state`, when both came from the same files."""
    rows = store.frame(history)
    if (misread := _changes(rows, state).select(*_DATASET, version=pl.col("version") - 1)).height:
        store.replace(history, rows.join(misread, on=history.key, how="anti"))


def _changes(history: pl.DataFrame, state: pl.DataFrame) -> pl.DataFrame:
    """The new versions. The source's time and author are used only if later than the last change."""
    last = history.sort("version").unique(_DATASET, keep="last")
    rows = state.join(last, on=_DATASET, how="left", suffix="_before")
    rows = rows.filter(pl.col("columns").ne_missing(pl.col("columns_before")))
    dated = pl.col("version").is_null() | (pl.col("changed_at") > pl.col("changed_at_before"))
    return rows.with_columns(
        version=pl.col("version").fill_null(0) + 1,
        changed_at=pl.when(dated).then("changed_at").fill_null(datetime.now(UTC)),
        changed_by=pl.when(dated).then("changed_by"),
    )
