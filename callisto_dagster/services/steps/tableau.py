"""Tableau's workbooks and data sources, from the configured folders or those given to `callisto ingest`."""

from collections.abc import Sequence
from pathlib import Path

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.code import WORKBOOKS
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    # With no entry at all, the config is probably missing, so the stored rows are kept.
    if not workspace.config.tableau:
        return Outcome(skipped="no [[tableau]] folder is configured")
    from callisto_dagster.services.ingest.workbooks import read_folders

    return read_folders(workspace, cursor)


def _load(workspace: Workspace, paths: Sequence[Path], namespace: str | None) -> Outcome:
    from callisto_dagster.services.ingest.workbooks import ingest_paths

    return ingest_paths(workspace, paths, namespace)


STEP = Step(
    "tableau", "sources", writes=(WORKBOOKS,), run=_run, load=_load, settings=lambda config: config.tableau
)
