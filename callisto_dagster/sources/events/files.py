"""Finds event files in folders and under S3 prefixes, and reads them."""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from callisto_dagster.model.errors import SourceError
from callisto_dagster.sources import folders, s3
from callisto_dagster.sources.events import connect_table
from callisto_dagster.sources.events.split import CUT_SHORT, JsonItem, split_json
from callisto_dagster.sources.events.stream import Bookmark, Unpacked

# Besides JSON's own suffixes: none at all, or the digits that the clients' file transports end a name with.
_EVENT_FILE = re.compile(r"(?:[^.]*|.*\.(?:json|jsonl|ndjson|\d+))(?:\.gz)?|.*\.gz", re.IGNORECASE)
_DELTA_LOG = "_delta_log"

Opener = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class EventFile:
    origin: str
    # Changes when the file's content does.
    stamp: str
    read: Callable[[Bookmark], Iterator[JsonItem]]


@dataclass
class EventListing:
    files: list[EventFile] = field(default_factory=list)
    # Files whose names say that they hold something else.
    ignored: list[str] = field(default_factory=list)
    # The entries that cannot be read.
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What each origin begins with, where a folder or a prefix was listed.
    folder: str | None = None


def list_path(path: Path) -> EventListing:
    """A file itself, whatever its name, or the event files anywhere under a folder."""
    listing = EventListing()
    try:
        status = path.stat()
    except OSError as error:
        listing.problems.append(str(folders.unreadable(path, error)))
        return listing
    if not stat.S_ISDIR(status.st_mode):
        return EventListing([_local_file(path, path.resolve(), status)])
    waiting, listing.folder = [path.resolve()], folders.as_text(path.resolve()) + os.sep
    while waiting:
        try:
            waiting += reversed(_add_folder(listing, waiting.pop()))
        except SourceError as error:
            listing.problems.append(str(error))
    return listing


def _add_folder(listing: EventListing, folder: Path) -> list[Path]:
    """Adds the folder's own files, and returns the folders to go on with."""
    entries = folders.list_folder(folder)
    if folder / _DELTA_LOG in entries.folders:
        listing.files += _table_files(str(folder), None)
        return []
    for file, status in entries.files.items():
        if _is_event_file(file.name):
            listing.files.append(_local_file(file, file.resolve() if file.is_symlink() else file, status))
        elif _is_visible(file.name):
            listing.ignored.append(folders.as_text(file))
    listing.problems += [str(why) for path, why in entries.unreadable.items() if _is_event_file(path.name)]
    listing.notes += [
        f"{folders.as_text(link)}: a link to a folder is not followed. Name it as a path of its own."
        for link in entries.linked_folders
        if _is_visible(link.name)
    ]
    return [inner for inner in entries.folders if _is_visible(inner.name)]


def list_prefix(client: Any, url: str, options: Callable[[], Mapping[str, str]]) -> EventListing:
    """Like `list_path`, for an S3 prefix. `options` gives fresh storage options for delta-rs."""
    bucket, key = s3.split_url(url)
    folder = s3.as_folder(key)
    if next(s3.list_pages(client, bucket, f"{folder}{_DELTA_LOG}/", page_size=1)).objects:
        return EventListing(_table_files(f"s3://{bucket}/{folder}", options))
    listing = EventListing(folder=f"s3://{bucket}/{folder}")
    for found in s3.list_objects(client, url):
        parts = found.key.removeprefix(folder).split("/")
        if found.key == key or (all(map(_is_visible, parts)) and _EVENT_FILE.fullmatch(parts[-1])):
            opener = partial(s3.open_object, client, found)
            listing.files.append(EventFile(found.url, found.etag, partial(_read, opener)))
    return listing


def _is_event_file(name: str) -> bool:
    return _is_visible(name) and bool(_EVENT_FILE.fullmatch(name))


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "_SUCCESS", "__MACOSX"))


def _local_file(path: Path, resolved: Path, status: os.stat_result) -> EventFile:
    stamp = f"{status.st_size} bytes at {status.st_mtime_ns}"
    return EventFile(folders.as_text(resolved), stamp, partial(_read, partial(io.FileIO, path)))


def _table_files(url: str, options: Callable[[], Mapping[str, str]] | None) -> list[EventFile]:
    def read(file: str, _: Bookmark) -> Iterator[JsonItem]:
        return connect_table.read_events(file, options() if options else None)

    files = connect_table.data_files(url, options() if options else None)
    return [EventFile(file, "Delta file", partial(read, file)) for file in files]


def _read(open_stream: Opener, bookmark: Bookmark) -> Iterator[JsonItem]:
    with open_stream() as opened:
        if bookmark.resume(stream := Unpacked(opened)):
            yield from _items(stream, bookmark)
            return
    with open_stream() as opened:
        yield from _items(Unpacked(opened), bookmark)


def _items(stream: Unpacked, bookmark: Bookmark) -> Iterator[JsonItem]:
    for item in split_json(stream, bookmark):
        if not (item.problem == CUT_SHORT and stream.damage):
            yield item
    if stream.damage:
        problem = f"the rest of this gzip file is cut short or damaged ({stream.damage})"
        yield JsonItem(None, "", f"{problem}. It is read again when it changes")
