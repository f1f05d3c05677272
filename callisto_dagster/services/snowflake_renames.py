"""Deals with an account that has left the config: under a corrected name, or for good."""

from collections.abc import Collection
from typing import Any

import polars as pl

from callisto_dagster.model.config.snowflake import account_namespace
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services.derive.refresh import forget_derived_steps
from callisto_dagster.store.store import Store

# The account as it is now, which its new name has just been read for.
_OBJECTS: tuple[Table[Any], ...] = (
    raw.TABLES, raw.COLUMNS, raw.VIEWS, raw.DEPENDENCIES, raw.STAGES, raw.PIPES, raw.EXTERNAL_TABLES,
    raw.TAGS,
)  # fmt: skip
# Snowflake may no longer have these rows, so they are moved and never deleted.
_HISTORIES: tuple[Table[Any], ...] = (
    raw.QUERIES,
    raw.SCANS,
    raw.CREDITS,
    raw.ACCESSES,
    raw.LOADS,
    raw.SESSIONS,
)


def retire_accounts(store: Store, configured: Collection[str]) -> list[str]:
    """Call it once every configured account has been read. Returns a note on each that it retired."""
    accounts = store.rows(raw.ACCOUNTS)
    given = store.rows(INGESTED_NAMESPACES, pl.col("kind") == "snowflake")
    by_hand = {account_namespace(row.namespace) for row in given}
    notes = []
    for old in accounts:
        if old.namespace in configured or old.namespace in by_hand:
            continue
        successors = (row for row in accounts if row.namespace in configured and _is_same(store, old, row))
        new = next(successors, None)
        forget_derived_steps(store)
        if new:
            _move(store, old.namespace, new.namespace)
            notes.append(f"{old.namespace} is now {new.namespace}, and its history goes with it.")
        else:
            notes.append(f"{old.namespace} is no longer configured, so its objects leave. Its queries stay.")
        # The account's own row goes last, so that the next refresh finishes what a kill interrupts.
        for table in (*_OBJECTS, raw.EXPORT_FILES, raw.ACCOUNTS):
            store.replace(table, [], _of(old.namespace))
    return notes


def _of(namespace: str) -> pl.Expr:
    return pl.col("namespace") == namespace


def _is_same(store: Store, old: raw.AccountRow, new: raw.AccountRow) -> bool:
    """They share a name, an exported file or a query."""

    def share(table: Table[Any], column: str) -> bool:
        first, second = (store.scan(table).filter(_of(row.namespace)).select(column) for row in (old, new))
        return not first.join(second, on=column, how="semi").head(1).collect().is_empty()

    is_alias = not {old.namespace, *old.aliases}.isdisjoint({new.namespace, *new.aliases})
    return is_alias or share(raw.EXPORT_FILES, "origin") or share(raw.QUERIES, "query_id")


def _move(store: Store, old: str, new: str) -> None:
    def renamed(table: Table[Any]) -> pl.DataFrame:
        return store.frame(table, _of(old)).with_columns(namespace=pl.lit(new))

    for table in _OBJECTS:
        # A view that could not be read under the new name keeps its earlier rows.
        if store.frame(table, _of(new)).is_empty():
            store.add(table, renamed(table))
    changed = store.frame(raw.SCHEMA_HISTORY, _of(new), pl.col("version") > 1).select("name")
    store.upsert(raw.SCHEMA_HISTORY, renamed(raw.SCHEMA_HISTORY).join(changed, on="name", how="anti"))
    for table in _HISTORIES:
        store.add(table, renamed(table))
    for table in (raw.SCHEMA_HISTORY, *_HISTORIES):
        store.replace(table, [], _of(old))
