"""Trees on GitHub, read by commit from the base repository, so that a deleted fork does no harm.

Git's own listing says which files exist: a pull request's file list stops at 3,000, and an archive leaves out
whatever .gitattributes says. The archive only saves requests, and each file in it is checked by its id.
"""

import base64
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import IO

from callisto_dagster.model import units
from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.tree import Tree
from callisto_dagster.sources.hosts.git.files import check_size, content_id, is_regular
from callisto_dagster.sources.hosts.github.api import Api
from callisto_dagster.sources.hosts.github.records import (
    Blob,
    TreeEntry,
    TreeListing,
)

# A tree that is asked for more files than this downloads its archive.
_SINGLE_READS = 20
# Larger files are seldom code, so they are fetched only when read.
_KEPT_FILE_BYTES = 2 * 2**20
MAX_ARCHIVE_BYTES = 4 * 10**9


class Trees:
    """The trees of one review. What they have in common is fetched once, and kept on disk."""

    def __init__(self, api: Api, spool: IO[bytes]) -> None:
        self.api = api
        self._spool = spool
        self._spans: dict[str, tuple[int, int]] = {}
        self._listed: dict[str, Tree] = {}

    def at(self, commit: str) -> Tree:
        if commit not in self._listed:
            self._listed[commit] = _CommitTree(self, commit)
        return self._listed[commit]

    def holds(self, id: str) -> bool:
        return id in self._spans

    def content(self, id: str) -> bytes:
        if not self.holds(id):
            self._keep(id, base64.b64decode(self.api.get(f"git/blobs/{id}", Blob).content))
        start, size = self._spans[id]
        self._spool.seek(start)
        return self._spool.read(size)

    def fetch_archive(self, commit: str) -> None:
        try:
            with (
                self.api.download(f"tarball/{commit}") as stream,
                tarfile.open(None, "r|*", stream) as archive,
            ):
                for member in archive:
                    if member.offset_data + member.size > MAX_ARCHIVE_BYTES:
                        problem = f"its files hold more than {units.size(MAX_ARCHIVE_BYTES)}"
                        next_step = "Review it from a clone, with `callisto impact --repo`."
                        raise SourceError(problem, place=self.api.repository, next_step=next_step)
                    if (
                        member.isfile()
                        and member.size <= _KEPT_FILE_BYTES
                        and (file := archive.extractfile(member))
                    ):
                        content = file.read()
                        self._keep(content_id(content), content)
        except (tarfile.TarError, zlib.error, EOFError) as error:
            problem = f"its archive arrived damaged ({error})"
            raise SourceError(problem, place=self.api.repository, next_step="Try again.") from error

    def _keep(self, id: str, content: bytes) -> None:
        if not self.holds(id):
            self._spans[id] = (self._spool.seek(0, 2), self._spool.write(content))


@contextmanager
def open_trees(api: Api) -> Iterator[Trees]:
    with tempfile.TemporaryFile() as spool:
        yield Trees(api, spool)


class _CommitTree:
    def __init__(self, trees: Trees, commit: str) -> None:
        self._trees = trees
        self._commit = commit
        self._entries = {
            path: entry for path, entry in _walk(trees.api, commit, "") if is_regular(entry.mode)
        }
        self._misses = 0

    @cached_property
    def files(self) -> Mapping[str, str]:
        return {path: entry.sha for path, entry in self._entries.items()}

    def read(self, path: str) -> bytes:
        entry = self._entries[path]
        check_size(path, entry.size)
        if not self._trees.holds(entry.sha):
            self._misses += 1
            if self._misses == _SINGLE_READS + 1:
                self._trees.fetch_archive(self._commit)
        return self._trees.content(entry.sha)


def _walk(api: Api, tree: str, folder: str) -> Iterator[tuple[str, TreeEntry]]:
    listing = api.get(f"git/trees/{tree}", TreeListing, recursive=1)
    if not listing.truncated:
        yield from ((folder + entry.path, entry) for entry in listing.tree)
        return
    listing = api.get(f"git/trees/{tree}", TreeListing)
    if listing.truncated:
        problem = f"the folder /{folder} holds more files than GitHub lists"
        raise SourceError(problem, place=api.repository, next_step="Use `callisto impact --repo` on a clone.")
    for entry in listing.tree:
        if entry.type == "tree":
            yield from _walk(api, entry.sha, f"{folder}{entry.path}/")
        else:
            yield folder + entry.path, entry
