"""What every tree shares: the size limit, git's content ids, and the two sides of a change."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from callisto_dagster.model import units
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tree import FileSizeError, Tree

# GitHub refuses larger files too.
MAX_FILE_BYTES = 100 * 10**6
_SHA256_CHARS = 64


@dataclass(frozen=True, kw_only=True)
class MergeSides:
    """The target branch before and after a change is merged into it."""

    base: Tree
    head: Tree
    # The merge base.
    base_commit: str | None = None
    # None for uncommitted changes.
    head_commit: str | None = None
    target_commit: str | None = None
    # The files that do not merge. They are taken from the merge base and from the head's commit.
    conflicts: tuple[str, ...] = ()
    # For each file whose merged content is in no commit: the tree with the version that people can open.
    unmerged: Mapping[str, Tree] = field(default_factory=dict)
    # Files whose links must point at the target's commit, since the head lacks them or is behind.
    from_target: frozenset[str] = frozenset()
    # The merge base and the head's own tree, if the target has moved.
    before_merging: "MergeSides | None" = None


class FolderTree:
    """A plain folder, such as one of dbt packages. Links are left out."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError("no such folder", place=str(folder), next_step="Correct the path.")
        self._folder = folder

    @cached_property
    def files(self) -> Mapping[str, str]:
        found = {file.relative_to(self._folder): file for file in sorted(self._folder.rglob("*"))}
        return {
            path.as_posix(): blob_id(file)
            for path, file in found.items()
            if ".git" not in path.parts and file.is_file() and not file.is_symlink()
        }

    def read(self, path: str) -> bytes:
        return read_unchanged(self._folder / path, path, self.files[path])


def check_size(path: str, size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        problem = f"it holds {units.size(size_bytes)}, and the limit is {units.size(MAX_FILE_BYTES)}"
        raise FileSizeError(problem, place=path, next_step="Split it, or exclude it in the config.")


def read_unchanged(file: Path, path: str, id: str) -> bytes:
    """Results are kept under a file's id, so content that was saved since the id was taken is refused."""
    try:
        check_size(path, file.stat().st_size)
        content = file.read_bytes()
    except OSError as error:
        raise InputError(error.strerror or str(error), place=path) from error
    if content_id(content, "sha256" if len(id) == _SHA256_CHARS else "sha1") != id:
        raise InputError("it was saved while it was being reviewed", place=path, next_step="Run again.")
    return content


def is_regular(mode: str) -> bool:
    """Whether an entry of this git mode is a file, and not a folder, link or submodule."""
    return mode.startswith("100")


def _blob_header(size_bytes: int) -> bytes:
    return b"blob %d\0" % size_bytes


def content_id(content: bytes, algorithm: str = "sha1") -> str:
    return hashlib.new(algorithm, _blob_header(len(content)) + content).hexdigest()


def blob_id(file: Path, algorithm: str = "sha1") -> str:
    """The id that git gives the file's content. A file that cannot be read gets one that matches none."""
    try:
        header = _blob_header(file.stat().st_size)
        with file.open("rb") as content:
            return hashlib.file_digest(content, lambda: hashlib.new(algorithm, header)).hexdigest()
    except OSError:
        return "unreadable"
