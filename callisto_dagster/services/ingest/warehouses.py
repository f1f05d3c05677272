"""Reads each configured warehouse account. One that fails keeps its rows, and the others are still read."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
import polars as pl

from callisto_dagster.model.config.sources import SnowflakeAccount, account_namespace
from callisto_dagster.model.errors import ConfigError, InputError, SourceError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services.derive.refresh import forget_derived_steps
from callisto_dagster.services.ingest.account_store import AccountStore
from callisto_dagster.services.ingest.snowflake_exports import read_folder
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.warehouses.warehouse import AccountRead
from callisto_dagster.store.store import Store


class _Mark(msgspec.Struct, omit_defaults=True):
    """How far one account has been read."""

    # When each of its histories was last read to its end.
    read_at: dict[str, datetime] = {}
    # The stamp of its `exports` folder when that was last read with no problem.
    exports: str = ""


def read_accounts(workspace: Workspace, cursor: str | None) -> Outcome:
    marks = msgspec.json.decode(cursor or "{}", type=dict[str, _Mark])
    facts: Counter[str] = Counter()
    problems, notes, all_read = [], [], True
    for account in workspace.config.snowflake:
        mark = marks.setdefault(account.namespace, _Mark())
        try:
            outcome = _read_account(workspace, account, mark)
        except (ConfigError, InputError, SourceError) as error:
            outcome, all_read = Outcome(problems=[str(error)]), False
        facts.update(outcome.facts)
        problems += outcome.problems
        notes += outcome.notes
    # Accounts are retired only if all were read, so that a typo in a name deletes nothing.
    if all_read:
        marks = {account.namespace: marks[account.namespace] for account in workspace.config.snowflake}
        notes += _retire_accounts(workspace.store, marks)
    return Outcome(dict(facts), problems, notes, cursor=msgspec.json.encode(marks).decode())


def _read_account(workspace: Workspace, account: SnowflakeAccount, mark: _Mark) -> Outcome:
    namespace, read = account.namespace, AccountRead([], [], [])
    if account.exports:
        folder = workspace.config.path(account.exports)
        outcome, mark.exports = read_folder(workspace, namespace, folder, mark.exports)
    else:
        stored = AccountStore(workspace.store, namespace)
        read = workspace.connections.warehouse(account).read(stored, mark.read_at, workspace.progress)
        notes = [note for gap in read.gaps if (note := f"{namespace}: {gap}") not in read.problems]
        outcome = Outcome(dict(stored.facts), read.problems, notes)
    aliases = {*read.aliases, *map(account_namespace, account.aliases)} - {namespace}
    workspace.store.replace(
        raw.ACCOUNTS, [raw.AccountRow(namespace, sorted(aliases), read.gaps)], _of(namespace)
    )
    return outcome


def _retire_accounts(store: Store, configured: Collection[str]) -> list[str]:
    """Deals with accounts that left the config, renamed or for good. Returns a note on each."""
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
        for table in (*raw.OBJECTS, raw.EXPORT_FILES, raw.ACCOUNTS):
            store.replace(table, [], _of(old.namespace))
    return notes


def _of(namespace: str) -> pl.Expr:
    return pl.col("namespace") == namespace


def _is_same(store: Store, old: raw.AccountRow, new: raw.AccountRow) -> bool:
    """Whether two accounts are one: they share an alias, an exported file or a query."""

    def share(table: Table[Any], column: str) -> bool:
        first, second = (store.scan(table).filter(_of(row.namespace)).select(column) for row in (old, new))
        return not first.join(second, on=column, how="semi").head(1).collect().is_empty()

    is_alias = not {old.namespace, *old.aliases}.isdisjoint({new.namespace, *new.aliases})
    return is_alias or share(raw.EXPORT_FILES, "origin") or share(raw.QUERIES, "query_id")


def _move(store: Store, old: str, new: str) -> None:
    def renamed(table: Table[Any]) -> pl.DataFrame:
        return store.frame(table, _of(old)).with_columns(namespace=pl.lit(new))

    for table in raw.OBJECTS:
        # A view that could not be read under the new name keeps its earlier rows.
        if store.frame(table, _of(new)).is_empty():
            store.add(table, renamed(table))
    changed = store.frame(raw.SCHEMA_HISTORY, _of(new), pl.col("version") > 1).select("name")
    store.upsert(raw.SCHEMA_HISTORY, renamed(raw.SCHEMA_HISTORY).join(changed, on="name", how="anti"))
    # The warehouse may no longer have this history, so it is moved and never deleted.
    for table in raw.HISTORIES:
        store.add(table, renamed(table))
    for table in (raw.SCHEMA_HISTORY, *raw.HISTORIES):
        store.replace(table, [], _of(old))
