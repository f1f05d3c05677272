"""Reads Avro files into the raw tables. A file is opened again only when it has changed."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
from xxhash import xxh3_128_hexdigest

from callisto_dagster.model.config.sources import AvroSource, dataset_at
from callisto_dagster.model.errors import CallistoError, InputError, noting_failure
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.secrets import scrub_document
from callisto_dagster.model.tables.avro import (
    AVRO_DATASETS,
    AVRO_FILES,
    AVRO_SCHEMA_HISTORY,
    AVRO_SCHEMAS,
    AvroFileRow,
    AvroSchemaRow,
)
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES
from callisto_dagster.services.ingest.schema_history import record_schemas
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.avro.datasets import AvroDataset, find_datasets
from callisto_dagster.sources.avro.header import CUT_SHORT, read_schema
from callisto_dagster.sources.avro.layout import File, Role
from callisto_dagster.sources.avro.listing import LOCAL, AvroLocation, list_bucket, list_local
from callisto_dagster.store.frames import to_frame

_PARALLEL_GETS = 8
_NOTES_SHOWN = 20


def read_sources(workspace: Workspace, *, anew: bool = False) -> Outcome:
    """With `anew`, files that have not changed are opened too."""
    load = _Load(workspace, anew)
    locations = []
    for source in workspace.config.avro:
        if source.path:
            workspace.progress(f"listing {source.path}")
            with noting_failure(load.problems):
                locations.append(list_source(workspace, source, source.path))
                load.add(locations[-1], whole=True)
    if locations and not load.problems:
        load.forget_renamed(locations)
    return load.finish()


def list_source(workspace: Workspace, source: AvroSource, path: str) -> AvroLocation:
    if "://" in path:
        return list_bucket(workspace.connections.s3(workspace.config.aws), path, source.max_objects)
    return list_local(workspace.config.path(path), source.namespace, source.max_objects)


def ingest_paths(workspace: Workspace, paths: Sequence[Path], namespace: str | None) -> Outcome:
    """Loads files given to `ingest`. They may be part of a bucket, so nothing else is forgotten."""
    load = _Load(workspace)
    for path in paths:
        load.add(list_local(path, namespace, sys.maxsize), whole=False)
    return load.finish()


class _Load:
    def __init__(self, workspace: Workspace, anew: bool = False) -> None:
        self.problems: list[str] = []
        self._workspace, self._anew = workspace, anew
        self._files = {(row.namespace, row.path): row for row in workspace.store.rows(AVRO_FILES)}
        self._texts = {row.schema_id: row.schema_json for row in workspace.store.rows(AVRO_SCHEMAS)}
        self._notes: list[str] = []
        self._unreadable: list[str] = []

    def add(self, location: AvroLocation, *, whole: bool) -> None:
        """With `whole`, files that are no longer there are forgotten, unless anything went wrong."""
        self._notes += [f"{location.name}: {note}" for note in location.listing.notes]
        # An empty container is usually a placeholder. If it had a schema before, it is read and reported.
        emptied = (file for file in location.listing.empty if (location.namespace, file.path) in self._files)
        location.listing.files.extend((file, "container") for file in emptied)
        with ThreadPoolExecutor(_PARALLEL_GETS) as pool:
            results = list(
                pool.map(lambda entry: self._read(location.namespace, *entry), location.listing.files)
            )
        rows = {row.path: row for row in results if isinstance(row, AvroFileRow)}
        failures = location.listing.problems + [str(one) for one in results if isinstance(one, CallistoError)]
        unreadable = [
            f"{file.place}: {rows[file.path].problem}"
            for file, _ in location.listing.files
            if file.path in rows and rows[file.path].problem
        ]
        usable = any(row.schema_id and not row.problem for row in rows.values())
        self.problems += _some(failures)
        self._unreadable += unreadable
        if usable:
            # A stray file of another format is only a note. A schema that was lost or cut is a problem.
            failed = {
                f"{file.place}: {row.problem}"
                for file, _ in location.listing.files
                if whole
                and (row := rows.get(file.path))
                and row.problem
                and (row.schema_id or CUT_SHORT in row.problem)
            }
            self.problems += _some(sorted(failed))
            self._notes += _some([message for message in unreadable if message not in failed])
        elif not failures:
            self.problems += _some(unreadable) or [
                f"{location.name}: it holds no Avro container or schema. Check the path."
            ]
        if whole and usable and location.listing.complete and not failures:
            self._files = {key: row for key, row in self._files.items() if not location.holds(*key)}
        self._files |= {(location.namespace, path): row for path, row in rows.items()}

    def forget_renamed(self, locations: Sequence[AvroLocation]) -> None:
        """Forgets the namespaces that neither the config nor `ingest` names, as after a correction."""
        given = self._workspace.store.rows(INGESTED_NAMESPACES, pl.col("kind") == "avro")
        named = {
            LOCAL,
            *(location.namespace for location in locations),
            *(dataset_at(row.namespace).namespace for row in given),
        }
        # Local files are stored under `file` until their folder gets a namespace. Those rows then go.
        moved = {
            Path(file.place).resolve().as_posix()
            for location in locations
            if location.namespace != LOCAL
            for file, _ in location.listing.files
            if "://" not in file.place
        }
        self._files = {
            (namespace, path): row
            for (namespace, path), row in self._files.items()
            if namespace in named and not (namespace == LOCAL and path in moved)
        }

    def _read(self, namespace: str, file: File, role: Role) -> AvroFileRow | CallistoError:
        known = self._files.get((namespace, file.path))
        if (
            known
            and not self._anew
            and known.stamp == file.stamp
            and not known.problem
            and (known.schema_id or role in ("json", "unknown"))
        ):
            return known
        self._workspace.progress(f"reading {file.place}")
        schema_id, problem, modified_at = None, None, file.modified_at
        try:
            if (text := read_schema(file, role, expected=bool(known and known.schema_id))) is not None:
                text = scrub_document(text)
                schema_id = xxh3_128_hexdigest(text.encode())
                self._texts[schema_id] = text
        except InputError as error:
            if known and known.schema_id:
                schema_id, modified_at = known.schema_id, known.modified_at
            problem = str(InputError(error.problem, next_step=error.next_step))
        except CallistoError as error:
            return error
        container = role in ("container", "unknown")
        return AvroFileRow(namespace, file.path, container, file.stamp, modified_at, schema_id, problem)

    def finish(self) -> Outcome:
        store, files = self._workspace.store, [row for _, row in sorted(self._files.items())]
        store.add(AVRO_SCHEMAS, [AvroSchemaRow(*entry) for entry in self._texts.items()])
        store.replace(AVRO_FILES, files)
        found = find_datasets(files, self._texts, self._workspace.config.avro)
        store.replace(AVRO_DATASETS, [each.row for each in found])
        facts = {
            "datasets": len(found),
            "fields": sum(len(each.row.fields) for each in found),
            "schema changes": self._record_history(found),
            "unreadable files": len(self._unreadable),
        }
        gaps = [
            f"{each.row.namespace}/{each.row.name.lstrip('/')}: {gap}." for each in found for gap in each.gaps
        ]
        shown = {name: number for name, number in facts.items() if number or name == "datasets"}
        return Outcome(shown, self.problems, self._notes + _some(gaps))

    def _record_history(self, found: list[AvroDataset]) -> int:
        """Records schema changes. A new dataset also gets the earlier versions that its files show."""
        store = self._workspace.store
        known = set(store.scan(AVRO_SCHEMA_HISTORY).select("namespace", "name").collect().iter_rows())
        waiting = [
            each.versions[-1:] if (each.row.namespace, each.row.name) in known else each.versions
            for each in found
        ]
        states = []
        while waiting:
            rows = to_frame(AVRO_SCHEMA_HISTORY, [versions[0] for versions in waiting])
            states.append(rows.drop("version"))
            waiting = [versions[1:] for versions in waiting if versions[1:]]
        return record_schemas(store, AVRO_SCHEMA_HISTORY, *states)


def _some(messages: list[str]) -> list[str]:
    more = len(messages) - _NOTES_SHOWN
    return [*messages[:_NOTES_SHOWN], f"And {more:,} more like these."] if more > 0 else messages
