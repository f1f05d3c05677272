"""Finds event files in folders and under S3 prefixes, and reads them."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from callisto_dagster.model.errors import SourceError
from callisto_dagster.sources import s3
from callisto_dagster.sources.events import connect_table
from callisto_dagster.sources.events.bookmark import Bookmark
from callisto_dagster.sources.events.split import Item, split_json

# Besides JSON's own suffixes: none at all, or the digits that the clients' file transports end a name with.
_EVENT_FILE = re.compile(r"(?:[^.]*|.*\.(?:json|jsonl|ndjson|\d+))(?:\.gz)?|.*\.gz", re.IGNORECASE)
_DELTA_LOG = "_delta_log"

Opener = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class EventFile:
    origin: str
    # Changes when the content does.
    stamp: str
    read: Callable[[Bookmark], Iterator[Item]]


@dataclass
class Listing:
    files: list[EventFile] = field(default_factory=list)
    # Files whose names say that they hold something else.
    ignored: list[str] = field(default_factory=list)


def list_path(path: Path) -> Listing:
    """A file itself, whatever its name, or the event files anywhere under a folder."""
    try:
        if not path.is_dir():
            return Listing([_local_file(path)])
        listing = Listing()
        for folder, inner, names in os.walk(path.resolve(), onerror=_raise):
            if _DELTA_LOG in inner:
                listing.files += _table_files(folder, None)
                inner.clear()
                continue
            inner[:] = sorted(filter(_is_visible, inner))
            for name in sorted(filter(_is_visible, names)):
                if _EVENT_FILE.fullmatch(name):
                    listing.files.append(_local_file(Path(folder, name)))
                else:
                    listing.ignored.append(str(Path(folder, name)))
        return listing
    except OSError as error:
        place = str(error.filename or path)
        raise SourceError(
            f"cannot be read: {error.strerror}", place=place, next_step="Check the path."
        ) from error


def list_prefix(client: Any, url: str, options: Callable[[], Mapping[str, str]]) -> Listing:
    """The same under an S3 prefix. `options` gives the current ones with which delta-rs reaches S3."""
    bucket, key = s3.split_url(url)
    folder = s3.as_folder(key)
    if next(s3.list_pages(client, bucket, f"{folder}{_DELTA_LOG}/", page_size=1)).objects:
        return Listing(_table_files(f"s3://{bucket}/{folder}", options))
    listing = Listing()
    for found in s3.list_objects(client, url):
        parts = found.key.removeprefix(folder).split("/")
        if found.key == key or (all(map(_is_visible, parts)) and _EVENT_FILE.fullmatch(parts[-1])):
            opener = partial(s3.open_object, client, found)
            listing.files.append(EventFile(found.url, found.etag, partial(_read, opener)))
    return listing


def _raise(error: OSError) -> None:
    raise error


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "_SUCCESS", "__MACOSX"))


def _local_file(path: Path) -> EventFile:
    found = path.stat()
    stamp = f"{found.st_size} bytes at {found.st_mtime_ns}"
    return EventFile(str(path.resolve()), stamp, partial(_read, partial(path.open, "rb")))


def _table_files(url: str, options: Callable[[], Mapping[str, str]] | None) -> list[EventFile]:
    def read(file: str, _: Bookmark) -> Iterator[Item]:
        return connect_table.read_events(file, options() if options else None)

    files = connect_table.data_files(url, options() if options else None)
    return [EventFile(file, "Delta file", partial(read, file)) for file in files]


def _read(open_stream: Opener, bookmark: Bookmark) -> Iterator[Item]:
    try:
        with _unpacked(open_stream) as stream:
            if bookmark.resume(stream):
                yield from split_json(stream, bookmark)
                return
        with _unpacked(open_stream) as stream:
            yield from split_json(stream, bookmark)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        problem = f"the rest of this gzip file is cut short or damaged ({error})"
        yield Item(None, "", f"{problem}. It is read again when it changes")


@contextmanager
def _unpacked(open_stream: Opener) -> Iterator[Any]:
    with open_stream() as opened:
        stored = io.BufferedReader(opened, 1 << 20)
        yield gzip.GzipFile(fileobj=stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored
