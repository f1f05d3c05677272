"""Reads every configured Snowflake account. One that fails keeps its rows, and the others are still read."""

from collections import Counter
from datetime import datetime

import msgspec
import polars as pl

from callisto_dagster.model.config.snowflake import SnowflakeAccount, account_namespace
from callisto_dagster.model.errors import ConfigError, InputError, SourceError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.snowflake import ACCOUNTS, AccountRow
from callisto_dagster.services.ingest.snowflake_exports import load_exports
from callisto_dagster.services.snowflake_renames import retire_accounts
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.warehouses.snowflake.exports import stamp_of
from callisto_dagster.sources.warehouses.snowflake.live import account_names
from callisto_dagster.sources.warehouses.snowflake.refresh import LiveRead


class _Mark(msgspec.Struct, omit_defaults=True):
    """How far one account has been read."""

    # When each of its histories was last read to its end.
    read_at: dict[str, datetime] = {}
    # The state of its export folder when that was last read with no problem.
    exports: str = ""


def read_accounts(workspace: Workspace, cursor: str | None) -> Outcome:
    marks = msgspec.json.decode(cursor or "{}", type=dict[str, _Mark])
    facts: Counter[str] = Counter()
    problems, notes, all_read = [], [], True
    for account in workspace.config.snowflake:
        mark = marks.setdefault(account.namespace, _Mark())
        try:
            if account.exports:
                outcome = _read_exports(workspace, account, account.exports, mark)
            else:
                outcome = _read_live(workspace, account, mark.read_at)
        except (ConfigError, InputError, SourceError) as error:
            outcome, all_read = Outcome(problems=[str(error)]), False
        facts.update(outcome.facts)
        problems += outcome.problems
        notes += outcome.notes
    # A name that is mistyped now must not cost the account its rows.
    if all_read:
        marks = {account.namespace: marks[account.namespace] for account in workspace.config.snowflake}
        notes += retire_accounts(workspace.store, marks)
    return Outcome(dict(facts), problems, notes, cursor=msgspec.json.encode(marks).decode())


def _read_exports(workspace: Workspace, account: SnowflakeAccount, written: str, mark: _Mark) -> Outcome:
    folder = workspace.config.path(written)
    if not folder.exists():
        raise ConfigError(
            "no such folder", place=str(folder), next_step="Check `exports` under [[snowflake]]."
        )
    outcome, stamp = Outcome(), stamp_of(folder)
    if stamp != mark.exports:
        outcome = load_exports(workspace, account.namespace, [folder], whole=True)
        mark.exports = "" if outcome.problems else stamp
    _record(workspace, account, [], [])
    return outcome


def _read_live(workspace: Workspace, account: SnowflakeAccount, read_at: dict[str, datetime]) -> Outcome:
    with workspace.connections.snowflake(account) as session:
        names = account_names(session)
        read = LiveRead(workspace, account, session, read_at)
        read.run()
    _record(workspace, account, names, read.gaps)
    notes = [note for gap in read.gaps if (note := f"{account.namespace}: {gap}") not in read.problems]
    return Outcome(dict(read.facts), read.problems, notes)


def _record(workspace: Workspace, account: SnowflakeAccount, names: list[str], gaps: list[str]) -> None:
    aliases = {account_namespace(name) for name in (*names, *account.aliases)} - {account.namespace}
    row = AccountRow(account.namespace, sorted(aliases), gaps)
    workspace.store.replace(ACCOUNTS, [row], pl.col("namespace") == account.namespace)
