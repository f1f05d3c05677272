"""Avro schemas, from the configured buckets and folders or from those given to `callisto ingest`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.avro import AVRO_DATASETS, AVRO_FILES, AVRO_SCHEMA_HISTORY, AVRO_SCHEMAS
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace

_CURRENT = "read"


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    # After a change of code, datasets from files given to `ingest` are recomputed too.
    outdated = cursor is None and workspace.store.count(AVRO_FILES)
    if not (outdated or any(source.path for source in workspace.config.avro)):
        return Outcome(skipped="no [[avro]] path is configured", cursor=_CURRENT)
    from callisto_dagster.services.ingest.avro import read_sources

    return replace(read_sources(workspace, anew=cursor is None), cursor=_CURRENT)


def _load(workspace: Workspace, paths: Sequence[Path], namespace: str | None) -> Outcome:
    from callisto_dagster.services.ingest.avro import ingest_paths

    return ingest_paths(workspace, paths, namespace)


STEP = Step(
    "avro",
    "sources",
    writes=(AVRO_FILES, AVRO_SCHEMAS, AVRO_DATASETS, AVRO_SCHEMA_HISTORY),
    run=_run,
    load=_load,
)
