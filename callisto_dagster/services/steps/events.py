"""OpenLineage events from the server's spool, the configured paths and Kafka, or `callisto ingest`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from callisto_dagster.model.config.sources import Kafka
from callisto_dagster.model.errors import noting_failure
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.events import (
    EVENT_FILES,
    KAFKA_OFFSETS,
    RAW_EVENTS,
    RAW_REJECTS,
    REMOVED_EVENTS,
)
from callisto_dagster.model.units import plural
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.ingest.events import EventLoad, retry_rejects
from callisto_dagster.services.ingest.receive import drain
from callisto_dagster.services.workspace import Workspace, storage_options
from callisto_dagster.sources.events.files import EventListing, list_path, list_prefix
from callisto_dagster.sources.s3 import is_s3
from callisto_dagster.store.spool import Spool

# The cursor says only that this code has run on the store before.
_CURRENT = "read"


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    outcome = _read(workspace, cursor)
    if cursor is None:
        # Earlier code may have spooled a credential that this code would hide.
        Spool(workspace.store.folder).erase_discarded()
    return outcome


def _read(workspace: Workspace, cursor: str | None) -> Outcome:
    settings, spool = workspace.config.events, Spool(workspace.store.folder)
    outdated = cursor is None and workspace.store.count(RAW_REJECTS)
    if not (settings.paths or settings.kafka or spool.newest() or outdated):
        skipped = "nothing is configured under [events], and the server has received nothing new"
        return Outcome(skipped=skipped, cursor=_CURRENT)
    load = EventLoad(workspace)
    if outdated:
        retry_rejects(workspace.store, load)
    drain(spool, load)
    for path in settings.paths:
        with noting_failure(load.problems):
            load.add_listing(_list(workspace, path))
    if settings.kafka:
        with noting_failure(load.problems):
            _read_kafka(workspace, settings.kafka, load)
    return replace(load.finish(), cursor=_CURRENT)


def _run_shard(workspace: Workspace, shard: Shard) -> Outcome:
    load, files = EventLoad(workspace), []
    for path in workspace.config.events.paths:
        with noting_failure(load.problems):
            files += _list(workspace, path).files
    load.add_files(shard.deal(files))
    return load.finish()


def _read_kafka(workspace: Workspace, settings: Kafka, load: EventLoad) -> None:
    from callisto_dagster.sources.events.kafka import open_topics

    with open_topics(settings, workspace.store.rows(KAFKA_OFFSETS)) as topics:
        load.problems += topics.problems
        for origin, items in topics.messages():
            load.add_message(items, origin)
        load.flush()
        workspace.store.upsert(KAFKA_OFFSETS, topics.offsets())


def _list(workspace: Workspace, path: str) -> EventListing:
    config = workspace.config
    if is_s3(path):
        return list_prefix(
            workspace.connections.s3(config.aws), path, lambda: storage_options(config.aws, path)
        )
    return list_path(config.path(path))


def _load(workspace: Workspace, paths: Sequence[Path], _namespace: str | None) -> Outcome:
    listings = [list_path(path) for path in paths]
    files = [file for listing in listings for file in listing.files]
    ignored = [name for listing in listings for name in listing.ignored]
    load = EventLoad(workspace)
    for listing in listings:
        load.add_listing(listing)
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
    """Whether the files and lines that were skipped as unchanged had held any event."""
    if not (load.files_unchanged or load.resumed):
        return False
    ours = pl.col("origin").is_in(origins)
    gave_events = workspace.store.scan(RAW_EVENTS).filter(ours).select("origin").head(1).collect().height
    return bool(gave_events) or workspace.store.frame(RAW_REJECTS, ours).is_empty()


STEP = Step(
    "events",
    "sources",
    writes=(RAW_EVENTS, RAW_REJECTS, EVENT_FILES, KAFKA_OFFSETS, REMOVED_EVENTS),
    run=_run,
    run_shard=_run_shard,
    load=_load,
)
