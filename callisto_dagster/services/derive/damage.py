"""Detects lost or damaged tables, so that a step never takes partial data for complete."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from callisto_dagster.model.errors import DamageError
from callisto_dagster.model.tables.control import StepStateRow
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.store.failures import SCAN_FAILURES
from callisto_dagster.store.store import Store


def lost_tables(store: Store, states: Iterable[StepStateRow], tables: Iterable[Table[Any]]) -> list[str]:
    """The tables that are missing, or at an older version than a step has already seen."""
    tables = list(tables)
    now = {table.name: -1 for table in tables} | {one.name: one.version for one in store.versions(tables)}
    seen = (one for state in states for one in state.tables if one.name in now)
    return sorted({one.name for one in seen if now[one.name] < one.version})


def refuse_lost(store: Store, states: Iterable[StepStateRow], tables: Iterable[Table[Any]]) -> None:
    for name in lost_tables(store, states, tables):
        raise DamageError("the table is missing, in whole or in part", place=f"{store.url}/tables/{name}")


@contextmanager
def naming_damage(store: Store, tables: Iterable[Table[Any]]) -> Iterator[None]:
    """When a scan fails, verifies each table in turn, since the error does not name the damaged one."""
    try:
        yield
    except SCAN_FAILURES:
        for table in tables:
            store.verify(table)
        raise
