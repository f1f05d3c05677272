"""Snowflake's objects and history, from the configured accounts or exports given to `callisto ingest`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.services.derive.step import Step, keep_cursor
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    if not workspace.config.snowflake:
        return Outcome(skipped="no [[snowflake]] account is configured")
    from callisto_dagster.services.ingest.warehouses import read_accounts

    return read_accounts(workspace, cursor, partial(keep_cursor, workspace, STEP))


def _load(workspace: Workspace, paths: Sequence[Path], namespace: str | None) -> Outcome:
    from callisto_dagster.services.ingest.snowflake_exports import ingest_exports

    return ingest_exports(workspace, paths, namespace)


STEP = Step(
    "snowflake",
    "sources",
    writes=(
        raw.ACCOUNTS,
        *raw.OBJECTS,
        raw.SCHEMA_HISTORY,
        *raw.HISTORIES,
        raw.EXPORT_FILES,
        raw.EXPORT_REJECTS,
    ),
    run=_run,
    # A longer history is read from its start.
    settings=lambda config: [account.history_days for account in config.snowflake],
    load=_load,
)
