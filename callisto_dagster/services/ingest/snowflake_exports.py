"""Loads exported Snowflake views: from an account's `exports` folder, or files given to `ingest`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from callisto_dagster.model.admin import Check
from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.config.sources import SnowflakeAccount, account_namespace
from callisto_dagster.model.errors import ConfigError, InputError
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
from callisto_dagster.sources.warehouses.snowflake.exports.folder import read_exports, stamp_of
from callisto_dagster.sources.warehouses.snowflake.writing import put_history, put_objects

_NAME_IT = "Name it with --namespace, such as snowflake://acme-prod."


def ingest_exports(workspace: Workspace, paths: Sequence[Path], namespace: str | None) -> Outcome:
    """Loads files given to `ingest`. They may be part of an account, so nothing else is forgotten."""
    account = _account(workspace, namespace)
    outcome = _load(workspace, account, paths, whole=False)
    workspace.store.add(ACCOUNTS, [AccountRow(account, [], [])])
    return outcome


def read_folder(workspace: Workspace, namespace: str, folder: Path, last_stamp: str) -> tuple[Outcome, str]:
    """Loads an `exports` folder if its files changed. Also returns the stamp to pass next time."""
    if not folder.exists():
        raise ConfigError(
            "no such folder", place=str(folder), next_step="Check `exports` under [[snowflake]]."
        )
    stamp = stamp_of(folder)
    outcome = Outcome() if stamp == last_stamp else _load(workspace, namespace, [folder], whole=True)
    return outcome, "" if outcome.problems else stamp


def check_folder(namespace: str, folder: Path) -> Iterator[Check]:
    exports = read_exports([folder], whole=True)
    yield Check(namespace, "exports", "ok", ", ".join(view.title for view in exports.frames))
    for error in exports.problems:
        yield Check(namespace, error.place or "exports", "failed", error.problem, error.next_step)


def _load(workspace: Workspace, namespace: str, paths: Sequence[Path], *, whole: bool) -> Outcome:
    workspace.progress(f"reading the exports of {namespace}")
    ours = (pl.col("namespace") == namespace, pl.col("configured") == whole)
    earlier = workspace.store.rows(EXPORT_FILES, *ours)
    exports = read_exports(paths, namespace, earlier, whole=whole)
    reread = whole and _is_reread(workspace, earlier, exports.seen)
    stored = AccountStore(workspace.store, namespace, reread=reread)
    complete = {view for view, frame in exports.frames.items() if frame.height} - exports.partial
    put_objects(stored, exports.frames, complete if whole else ())
    for view in views.ALL:
        if view in exports.frames:
            put_history(stored, view, exports.frames[view])
    workspace.store.replace(EXPORT_REJECTS, exports.rejects, pl.col("origin").is_in(exports.files))
    workspace.store.replace(EXPORT_FILES, exports.seen, *ours)
    if exports.rejects:
        stored.facts["rows set aside"] = len(exports.rejects)
    notes = [*exports.notes, *_about_undated(exports.frames.get(views.QUERY_HISTORY))]
    return Outcome(dict(stored.facts), list(map(str, exports.problems)), notes)


def _is_reread(workspace: Workspace, earlier: list[ExportFileRow], seen: list[ExportFileRow]) -> bool:
    """Whether an earlier release already read these same COLUMNS files, perhaps wrongly."""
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
    """The known namespace of the `given` account. With none given, that of the only account."""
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
