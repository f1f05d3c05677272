"""Walks a bucket or folder one level at a time, and picks the few files that are worth opening."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from callisto_dagster.model.avro.schema import SchemaFiles
from callisto_dagster.model.config.sources import dataset_at
from callisto_dagster.model.errors import InputError, UnreachablePathError
from callisto_dagster.sources import folders, s3
from callisto_dagster.sources.avro import layout
from callisto_dagster.sources.avro.header import MAGIC, MAX_SCHEMA_BYTES
from callisto_dagster.sources.avro.layout import File, Role

# The namespace of files on this machine.
LOCAL = "file"
NEWEST_FILES = 20
NEWEST_PERIODS = 2
MAX_FOLDERS = 50_000
MAX_PARTITION_FOLDERS = 200
# More JSON files than this in one folder, or larger ones, are data and not a registry's exports.
MAX_JSON_FILES = 2_000
MAX_JSON_BYTES = 4_000_000


# Takes a folder's key, and gives the files and the names of the folders in it, a page at a time.
ListFolder = Callable[[str], Iterator[tuple[list[File], list[str]]]]


@dataclass
class AvroListing:
    files: list[tuple[File, Role]] = field(default_factory=list)
    # False where a limit ended the walk, so that a file may exist and not be listed.
    complete: bool = True
    # Files that are named like containers but have no bytes.
    empty: list[File] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The folders that could not be listed.
    problems: list[str] = field(default_factory=list)


def age_order(path: str, modified_at: datetime) -> tuple[Any, ...]:
    return layout.period(path), modified_at.replace(microsecond=0), layout.natural(path)


def s3_file(client: Any, found: s3.S3Object) -> File:
    read = partial(s3.read_start, client, found)
    return File(found.key, found.url, found.size, found.etag, found.modified_at, read, found.archived)


def s3_folders(client: Any, bucket: str) -> ListFolder:
    def list_folder(folder: str) -> Iterator[tuple[list[File], list[str]]]:
        for page in s3.list_pages(client, bucket, folder, one_level=True):
            yield (
                [s3_file(client, found) for found in page.objects],
                [name[len(folder) : -1] for name in page.folders],
            )

    return list_folder


def local_file(file: Path, path: str) -> File:
    def read_start(size: int) -> bytes:
        try:
            with file.open("rb") as stream:
                return stream.read(size)
        except OSError as error:
            raise folders.unreadable(file, error) from None

    try:
        status = file.stat()
    except OSError:
        # Reading it will fail too, and name it.
        return File(path, str(file), 1, "", datetime.now(UTC), read_start)
    modified_at = datetime.fromtimestamp(status.st_mtime, UTC)
    return File(
        path, str(file), status.st_size, f"{status.st_size}-{status.st_mtime_ns}", modified_at, read_start
    )


def local_folders(root: Path, prefix: str) -> ListFolder:
    """`root` stands for the folder whose key is `prefix`. Links to folders are not followed."""

    def list_folder(folder: str) -> Iterator[tuple[list[File], list[str]]]:
        entries = folders.list_folder(root / folder.removeprefix(prefix))
        files = [file for file in (*entries.files, *entries.unreadable) if file.name.isprintable()]
        yield (
            [local_file(file, folder + file.name) for file in files],
            [inner.name for inner in entries.folders if inner.name.isprintable()],
        )

    return list_folder


def walk(list_folder: ListFolder, prefix: str, max_objects: int) -> AvroListing:
    """Every schema file, and the newest containers of each dataset."""
    return _Walk(list_folder, max_objects).run(prefix)


class _Walk:
    def __init__(self, list_folder: ListFolder, max_objects: int) -> None:
        self._list_folder = list_folder
        self._max_objects = max_objects
        self._listing = AvroListing()
        self._newest: dict[str, list[tuple[File, Role]]] = defaultdict(list)
        self._objects: Counter[str] = Counter()
        self._folders: Counter[str] = Counter()
        self._capped: set[str] = set()

    def run(self, prefix: str) -> AvroListing:
        waiting = [prefix]
        for _ in range(MAX_FOLDERS):
            if not waiting:
                break
            try:
                waiting += self._visit(waiting.pop())
            except UnreachablePathError as error:
                self._listing.problems.append(str(error))
        listing = self._listing
        if waiting:
            listing.complete = False
            listing.notes.append(f"only {MAX_FOLDERS:,} folders were listed. Configure narrower paths.")
        listing.notes += [
            f"`{name}` has over {self._max_objects:,} objects, so its newest schema may be missed. "
            "Raise `max_objects`, or tie its .avsc to it."
            for name in sorted(self._capped)
        ]
        listing.files += [entry for newest in self._newest.values() for entry in newest]
        return listing

    def _visit(self, folder: str) -> list[str]:
        """Collects a folder's files, and returns its subfolders, the newest last."""
        dataset, partitions = layout.split_folder(folder)
        if partitions and self._has_enough(dataset, partitions):
            return []
        self._folders[dataset] += 1
        below, json_files = [], []
        for files, names in self._list_folder(folder):
            below += [name for name in names if not layout.is_hidden(name)]
            json_files += self._take(dataset, files)
            if self._objects[dataset] > self._max_objects:
                self._capped.add(dataset)
                self._listing.complete &= bool(partitions)
                break
        if not partitions and len(json_files) <= MAX_JSON_FILES:
            self._listing.files += [(file, "json") for file in json_files if file.size <= MAX_JSON_BYTES]
        return [f"{folder}{name}/" for name in sorted(below, key=layout.natural)]

    def _has_enough(self, dataset: str, partitions: list[str]) -> bool:
        """Whether to skip a partition: older periods are skipped once newer ones have given files."""
        if dataset in self._capped or self._folders[dataset] > MAX_PARTITION_FOLDERS:
            return True
        period = [layout.natural(segment) for segment in partitions if layout.is_in_time(segment)]
        found = {str(p): p for file, _ in self._newest[dataset] if (p := layout.period(file.path))}.values()
        newer = sum(other[: len(period)] > period for other in found)
        return newer >= NEWEST_PERIODS or (
            newer == len(found) > 0 and len(self._newest[dataset]) >= NEWEST_FILES
        )

    def _take(self, dataset: str, files: list[File]) -> list[File]:
        """Keeps the schema files and the newest containers, and returns the JSON files."""
        self._objects[dataset] += len(files)
        newest, json_files = self._newest[dataset], []
        for file in files:
            role = layout.role_of(file.path)
            if not role or layout.is_hidden(file.path.rpartition("/")[2]):
                continue
            if role == "schema":
                self._listing.files.append((file, role))
            elif role == "json":
                json_files.append(file)
            elif file.size:
                newest.append((file, role))
            else:
                self._listing.empty.append(file)
        newest.sort(
            key=lambda e: (not e[0].archived, e[1] == "container", age_order(e[0].path, e[0].modified_at))
        )
        del newest[:-NEWEST_FILES]
        return json_files


@dataclass(frozen=True)
class AvroLocation:
    # As the user wrote it.
    name: str
    namespace: str
    # A folder's key, or None for a single file.
    prefix: str | None
    listing: AvroListing

    def holds(self, namespace: str, path: str) -> bool:
        return self.prefix is not None and namespace == self.namespace and path.startswith(self.prefix)


def list_bucket(client: Any, url: str, max_objects: int) -> AvroLocation:
    bucket, key = s3.split_url(url)
    if found := s3.find_object(client, bucket, key):
        file = s3_file(client, found)
        return AvroLocation(url, f"s3://{bucket}", None, AvroListing([(file, _named_role(file))]))
    prefix = s3.as_folder(key)
    return AvroLocation(url, f"s3://{bucket}", prefix, walk(s3_folders(client, bucket), prefix, max_objects))


def list_local(path: Path, stands_for: str | None, max_objects: int) -> AvroLocation:
    """A folder stands for the bucket or prefix named; without one, files keep their own paths."""
    folder = path.resolve().parent if path.is_file() else path.resolve()
    if not stands_for or stands_for == LOCAL:
        namespace, prefix = LOCAL, s3.as_folder(folder.as_posix())
    elif "://" in stands_for and not dataset_at(stands_for).namespace.endswith("/"):
        namespace, prefix = dataset_at(stands_for).namespace, s3.as_folder(dataset_at(stands_for).name)
    else:
        raise InputError(
            f"the namespace `{stands_for}` names no bucket", next_step="Write it as s3://acme-lake."
        )
    if not path.is_file():
        found = walk(local_folders(path, prefix), prefix, max_objects)
        return AvroLocation(str(path), namespace, prefix, found)
    files = [local_file(file, prefix + file.name) for file in (path, *_siblings_used(path))]
    return AvroLocation(
        str(path), namespace, None, AvroListing([(file, _named_role(file)) for file in files])
    )


def _named_role(file: File) -> Role:
    """The role of a file that the user named, judged by content so that a bad one gets an error."""
    if file.path.lower().endswith((".avsc", ".avpr", ".avdl", ".json")):
        return "schema" if file.read_start(len(MAGIC)) != MAGIC else "container"
    return "container"


def _siblings_used(path: Path) -> list[Path]:
    """The schema files beside this one that define the types it refers to."""
    if path.suffix.lower() != ".avsc":
        return []
    try:
        nearby = [
            file
            for file, status in folders.list_folder(path.parent).files.items()
            if file.suffix.lower() == ".avsc"
            and status.st_size <= MAX_SCHEMA_BYTES
            and os.access(file, os.R_OK)
        ]
        schemas = SchemaFiles({file.name: file.read_bytes() for file in nearby})
        return [path.with_name(name) for name in schemas.read(path.name).uses] if path in nearby else []
    except (InputError, UnreachablePathError, OSError):
        return []
