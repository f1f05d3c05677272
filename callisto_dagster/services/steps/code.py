"""Design-time lineage: what each configured repository's default branch defines."""

from typing import Any

import polars as pl

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.code import CODE_BRANCHES, CODE_CONSUMERS, CODE_DEFINITIONS, CODE_EXPOSURES
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.git.files import FolderTree

_TABLES: tuple[Table[Any], ...] = (CODE_DEFINITIONS, CODE_EXPOSURES, CODE_CONSUMERS, CODE_BRANCHES)


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    names = [entry.name for entry in workspace.config.repositories]
    # With no entry at all, the config is probably missing, so the stored rows are kept.
    if not names:
        return Outcome(skipped="no [[repositories]] entry is configured")
    if cursor is None:
        for table in _TABLES:
            workspace.store.replace(table, [], ~pl.col("repository").is_in(names))
    from callisto_dagster.services.ingest.design_time import read_branches

    return read_branches(workspace, cursor)


def _settings(config: Config) -> object:
    folders = [config.path(entry.dbt_packages) for entry in config.repositories if entry.dbt_packages]
    return [config.repositories, config.dialect, [FolderTree(f).files for f in folders if f.is_dir()]]


STEP = Step("code", "sources", writes=_TABLES, run=_run, settings=_settings)
