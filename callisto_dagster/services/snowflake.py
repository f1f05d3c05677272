"""Reads every configured Snowflake account. One that fails keeps its rows, and the others are still read."""

from collections import Counter
from datetime import datetime

import msgspec
import polars as pl

from callisto_dagster.model.config.snowflake import SnowflakeAccount, account_namespace
from callisto_dagster.model.errors import ConfigError, InputError, SourceError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.snowflake import ACCOUNTS, AccountRow
from callisto_dagster.services.snowflake_exports import load_exports
from callisto_dagster.services.snowflake_live import LiveRead
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.snowflake.live import account_names

# For each account, when each of its histories was last read to its end.
_Marks = dict[str, dict[str, datetime]]


def read_accounts(workspace: Workspace, cursor: str | None) -> Outcome:
    marks = msgspec.json.decode(cursor or "{}", type=_Marks)
    facts: Counter[str] = Counter()
    problems, notes = [], []
    for account in workspace.config.snowflake:
        try:
            if account.exports:
                outcome = _read_exports(workspace, account, account.exports)
            else:
                outcome = _read_live(workspace, account, marks.setdefault(account.namespace, {}))
        except (ConfigError, InputError, SourceError) as error:
            outcome = Outcome(problems=[str(error)])
        facts.update(outcome.facts)
        problems += outcome.problems
        notes += outcome.notes
    return Outcome(dict(facts), problems, notes, cursor=msgspec.json.encode(marks).decode())


def _read_exports(workspace: Workspace, account: SnowflakeAccount, written: str) -> Outcome:
    folder = workspace.config.path(written)
    if not folder.exists():
        raise ConfigError(
            "no such folder", place=str(folder), next_step="Check `exports` under [[snowflake]]."
        )
    outcome = load_exports(workspace, account.namespace, [folder], whole=True)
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
