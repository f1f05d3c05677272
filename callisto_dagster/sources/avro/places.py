"""A configured or given path as a namespace, a prefix in it and the files to open."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from callisto_dagster.model.avro import SchemaFiles
from callisto_dagster.model.config.avro import dataset_at
from callisto_dagster.model.errors import InputError, UnreachablePathError
from callisto_dagster.sources import folders, s3
from callisto_dagster.sources.avro import listing
from callisto_dagster.sources.avro.header import MAGIC, MAX_SCHEMA_BYTES
from callisto_dagster.sources.avro.layout import Role
from callisto_dagster.sources.avro.listing import AvroListing, File

LOCAL = "file"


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
        file = listing.s3_file(client, found)
        return AvroLocation(url, f"s3://{bucket}", None, AvroListing([(file, _named_role(file))]))
    prefix = s3.as_folder(key)
    return AvroLocation(
        url, f"s3://{bucket}", prefix, listing.walk(listing.s3_folders(client, bucket), prefix, max_objects)
    )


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
        return AvroLocation(
            str(path),
            namespace,
            prefix,
            listing.walk(listing.local_folders(path, prefix), prefix, max_objects),
        )
    files = [listing.local_file(file, prefix + file.name) for file in (path, *_siblings_used(path))]
    return AvroLocation(
        str(path), namespace, None, AvroListing([(file, _named_role(file)) for file in files])
    )


def _named_role(file: File) -> Role:
    """A file that was named by itself is judged by its content, and always gets a reason if it is no use."""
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
