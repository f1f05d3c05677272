"""OpenLineage events from the configured paths, or from those given to `callisto ingest`."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from callisto_dagster.model.errors import ConfigError, SourceError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.events import EVENT_FILES, RAW_EVENTS, RAW_REJECTS
from callisto_dagster.model.units import plural
from callisto_dagster.services.events import EventLoad
from callisto_dagster.services.step import Step
from callisto_dagster.services.workspace import Workspace, storage_options
from callisto_dagster.sources.events.files import Listing, list_path, list_prefix
from callisto_dagster.sources.s3 import is_s3


def _run(workspace: Workspace, _cursor: str | None) -> Outcome:
    config = workspace.config
    if not config.events.paths:
        return Outcome(skipped="no [events] paths are configured")
    load = EventLoad(workspace)
    for path in config.events.paths:
        try:
            load.add_files(_list(workspace, path).files)
        except (SourceError, ConfigError) as error:
            load.problems.append(str(error))
    return load.finish()


def _list(workspace: Workspace, path: str) -> Listing:
    config = workspace.config
    if is_s3(path):
        return list_prefix(workspace.connections.s3(config.aws), path, storage_options(config.aws))
    return list_path(config.path(path))


def _load(workspace: Workspace, paths: Sequence[Path], _namespace: str | None) -> Outcome:
    listings = [list_path(path) for path in paths]
    files = [file for listing in listings for file in listing.files]
    ignored = [name for listing in listings for name in listing.ignored]
    load = EventLoad(workspace)
    load.add_files(files)
    outcome = load.finish()
    if ignored:
        outcome.notes.append(
            f"Skipped {plural(len(ignored), 'file')} not named .json, .jsonl, .ndjson or .gz, such as "
            f"{ignored[0]}. Name a file to read it anyway; Snowflake exports and Avro need --kind."
        )
    if not load.usable and not _held_events(workspace, [file.origin for file in files], load):
        outcome.problems.append(
            f"{', '.join(map(str, paths))}: no usable OpenLineage event. Check the path and --kind."
        )
    return outcome


def _held_events(workspace: Workspace, origins: list[str], load: EventLoad) -> bool:
    """Whether the files that were skipped as unchanged had given anything but rejects."""
    if not load.files_unchanged:
        return False
    ours = pl.col("origin").is_in(origins)
    gave_events = workspace.store.scan(RAW_EVENTS).filter(ours).select("origin").head(1).collect().height
    return bool(gave_events) or workspace.store.frame(RAW_REJECTS, ours).is_empty()


STEP = Step("events", "sources", writes=(RAW_EVENTS, RAW_REJECTS, EVENT_FILES), run=_run, load=_load)
