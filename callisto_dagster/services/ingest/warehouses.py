"""Reads each configured warehouse account. One that fails keeps its rows, and the others are still read."""

from collections import Counter
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import polars as pl
from msgspec.structs import replace

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import SnowflakeAccount, account_namespace
from callisto_dagster.model.errors import ConfigError, InputError, SourceError
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.units import moment
from callisto_dagster.services.derive.refresh import forget_derived_steps
from callisto_dagster.services.ingest.account_store import AccountStore
from callisto_dagster.services.ingest.snowflake_exports import read_folder
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.warehouses.warehouse import AccountRead, ReadJob, ReadState
from callisto_dagster.store.store import Store


def without_intervals(config: Config) -> Config:
    """The config with which every account is read now, however lately it was read."""
    accounts = (replace(one, interval_minutes=0, objects_interval_minutes=0) for one in config.snowflake)
    return replace(config, snowflake=tuple(accounts))


def read_accounts(workspace: Workspace, cursor: str | None, keep_cursor: Callable[[str], None]) -> Outcome:
    states = msgspec.json.decode(cursor or "{}", type=dict[str, ReadState])
    accounts, now = workspace.config.snowflake, datetime.now(UTC)
    facts: Counter[str] = Counter()
    problems, notes, waiting, all_read = [], [], [], True

    def save() -> None:
        keep_cursor(msgspec.json.encode(states).decode())

    for account in accounts:
        state = states.setdefault(account.namespace, ReadState())
        if due := _waits_until(account, state, now):
            waiting.append(f"{account.namespace} is not due until {moment(due)}")
            problems += state.problems
            all_read &= not state.failures
            continue
        try:
            outcome = _read_account(workspace, account, state, now, save)
        except (ConfigError, InputError, SourceError) as error:
            outcome, all_read = Outcome(problems=[str(error)]), False
        state.problems = list(map(scrub, outcome.problems))
        facts.update(outcome.facts)
        problems += outcome.problems
        notes += outcome.notes
    # Accounts are retired only if all were read, so that a typo in a name deletes nothing.
    if all_read:
        states = {account.namespace: states[account.namespace] for account in accounts}
        notes += _retire_accounts(workspace.store, states)
    skipped = None
    if len(waiting) == len(accounts):
        skipped = f"{'; '.join(waiting)}. `callisto refresh --force` reads now"
    elif waiting:
        facts["accounts not due"] = len(waiting)
    return Outcome(dict(facts), problems, notes, skipped, msgspec.json.encode(states).decode())


def _settings_of(account: SnowflakeAccount) -> str:
    return digest(repr(replace(account, interval_minutes=0, objects_interval_minutes=0)))


def _waits_until(account: SnowflakeAccount, state: ReadState, now: datetime) -> datetime | None:
    """When the account may next be read, or None for now. A read that failed gets one early retry."""
    if (
        account.exports
        or not state.started_at
        or state.failures == 1
        or state.settings != _settings_of(account)
    ):
        return None
    due = state.started_at + timedelta(minutes=account.interval_minutes)
    return due if state.started_at <= now < due else None


def _read_account(
    workspace: Workspace, account: SnowflakeAccount, state: ReadState, now: datetime, save: Callable[[], None]
) -> Outcome:
    namespace, read = account.namespace, AccountRead([], [], [])
    if state.settings != _settings_of(account):
        # Another role or other databases show other objects. The histories keep their place.
        state.read_at = {name: at for name, at in state.read_at.items() if name in state.complete_until}
        state.digests, state.started_at, state.failures = {}, None, 0
        state.settings = _settings_of(account)

    def logged_in() -> None:
        state.started_at, state.failures = now, state.failures + 1
        save()

    if account.exports:
        folder = workspace.config.path(account.exports)
        outcome, state.exports = read_folder(workspace, namespace, folder, state.exports)
    else:
        stored = AccountStore(workspace.store, namespace)
        job = ReadJob(stored, state, now, save, workspace.progress, logged_in)
        read = workspace.connections.warehouse(account).read(job)
        state.failures = state.failures if read.problems else 0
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
