"""Loads a folder of exported Snowflake views."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.config.snowflake import SnowflakeAccount, account_namespace
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.snowflake import (
    ACCOUNTS,
    EXPORT_FILES,
    EXPORT_REJECTS,
    AccountRow,
    ExportFileRow,
)
from callisto_dagster.services.ingest.account_store import AccountStore
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.exports import read_exports

_NAME_IT = "Name it with --namespace, such as snowflake://acme-prod."


def ingest_exports(workspace: Workspace, paths: Sequence[Path], namespace: str | None) -> Outcome:
    """Files given by hand may be any part of the account, so what they do not mention stays."""
    account = _account(workspace, namespace)
    outcome = load_exports(workspace, account, paths, whole=False)
    workspace.store.add(ACCOUNTS, [AccountRow(account, [], [])])
    return outcome


def load_exports(workspace: Workspace, namespace: str, paths: Sequence[Path], *, whole: bool) -> Outcome:
    workspace.progress(f"reading the exports of {namespace}")
    ours = (pl.col("namespace") == namespace, pl.col("configured") == whole)
    earlier = workspace.store.rows(EXPORT_FILES, *ours)
    exports = read_exports(paths, namespace, earlier, whole=whole)
    facts: Counter[str] = Counter()
    reread = whole and _is_reread(workspace, earlier, exports.seen)
    stored = AccountStore(workspace.store, namespace, facts, reread=reread)
    complete = {view for view, frame in exports.frames.items() if frame.height} - exports.partial
    stored.put_objects(exports.frames, complete if whole else ())
    for view in views.ALL:
        if view in exports.frames:
            stored.put_history(view, exports.frames[view])
    workspace.store.replace(EXPORT_REJECTS, exports.rejects, pl.col("origin").is_in(exports.files))
    workspace.store.replace(EXPORT_FILES, exports.seen, *ours)
    if exports.rejects:
        facts["rows set aside"] = len(exports.rejects)
    notes = [*exports.notes, *_about_undated(exports.frames.get(views.QUERY_HISTORY))]
    return Outcome(dict(facts), list(map(str, exports.problems)), notes)


def _is_reread(workspace: Workspace, earlier: list[ExportFileRow], seen: list[ExportFileRow]) -> bool:
    """Whether the files of COLUMNS are those that earlier code has read, which may have read them wrongly."""
    last = workspace.store.snapshot().row
    if not last or last.binder_version == code_version():
        return False
    before, now = (
        {(row.origin, row.modified_ns) for row in rows if row.view == views.COLUMNS.name}
        for rows in (earlier, seen)
    )
    if before:
        return before == now
    # Release 0.1.0 kept no list of the files.
    return all(modified_ns < last.created_at.timestamp() * 1e9 for _, modified_ns in now)


def _about_undated(queries: pl.DataFrame | None) -> list[str]:
    undated = pl.all_horizontal(pl.col("start_time", "end_time").is_null())
    if queries is None or not (count := queries.filter(undated).height):
        return []
    return [
        f"Queries with no START_TIME or END_TIME: {count:,}. What they write stays out of lineage and "
        "figures unless a run names their id. Export those columns too."
    ]


def _account(workspace: Workspace, given: str | None) -> str:
    """The account that was named, under the spelling that it is known by; else the only one there is."""
    spellings = {row.namespace: row.aliases for row in workspace.store.rows(ACCOUNTS)}
    for account in workspace.config.snowflake:
        spellings[account.namespace] = [
            *spellings.get(account.namespace, ()),
            *map(account_namespace, account.aliases),
        ]
    if not given:
        if len(spellings) != 1:
            raise InputError("the files do not say which Snowflake account they are from", next_step=_NAME_IT)
        return next(iter(spellings))
    try:
        named = SnowflakeAccount(given).namespace
    except ValueError:
        raise InputError(f"`{given}` is not a Snowflake account", next_step=_NAME_IT) from None
    return next((known for known, aliases in spellings.items() if named in aliases), named)
