"""A source tree at one commit, however it was obtained: git objects, an archive or a working folder."""

from collections.abc import Hashable, Mapping
from typing import Protocol

from callisto_dagster.model.errors import InputError


class FileSizeError(InputError):
    """A file is past the size limit. Unlike other failures to read it, that follows from its content."""


class Tree(Hashable, Protocol):
    @property
    def files(self) -> Mapping[str, str]:
        """Each regular file's path from the repository root, with an id that changes with its content."""

    def read(self, path: str) -> bytes:
        """The file's content. Raises InputError if it cannot be had."""


def changed_paths(base: Tree, head: Tree) -> list[str]:
    """The paths that were added, removed or edited, in order."""
    return sorted({path for path, _ in base.files.items() ^ head.files.items()})
