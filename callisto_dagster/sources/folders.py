"""Lists local folders. An entry that cannot be read is reported, and the others are still listed."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from callisto_dagster.model.errors import UnreachablePathError


@dataclass
class Entries:
    """What one folder holds, in order of name. Pipes, sockets and devices are left out."""

    files: dict[Path, os.stat_result] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    # Links are not followed, since one may lead to a parent folder.
    linked_folders: list[Path] = field(default_factory=list)
    # Such as a link that leads nowhere.
    unreadable: dict[Path, UnreachablePathError] = field(default_factory=dict)


def list_folder(folder: Path) -> Entries:
    """Raises UnreachablePathError if the folder itself cannot be listed."""
    try:
        with os.scandir(folder) as scan:
            paths = [folder / name for name in sorted(entry.name for entry in scan)]
    except OSError as error:
        raise unreadable(folder, error) from None
    entries = Entries()
    for path in paths:
        try:
            status = path.stat()
        except OSError as error:
            entries.unreadable[path] = unreadable(path, error)
            continue
        if stat.S_ISREG(status.st_mode):
            entries.files[path] = status
        elif stat.S_ISDIR(status.st_mode):
            (entries.linked_folders if path.is_symlink() else entries.folders).append(path)
    return entries


def list_files(folder: Path, wanted: Callable[[str], bool]) -> tuple[list[Path], list[UnreachablePathError]]:
    """The files under a folder, dead links among them, and why any folder could not be listed.

    `wanted` says by its name whether to take a file or enter a folder.
    """
    files, failures, waiting = [], [], [folder]
    while waiting:
        try:
            entries = list_folder(waiting.pop())
        except UnreachablePathError as error:
            failures.append(error)
        else:
            files += [file for file in (*entries.files, *entries.unreadable) if wanted(file.name)]
            waiting += [inner for inner in entries.folders if wanted(inner.name)]
    return sorted(files), failures


def unreadable(path: Path, error: OSError) -> UnreachablePathError:
    # Unlike `Path.is_symlink`, this raises no error where permission is lacking.
    is_link = os.path.islink(path)  # noqa: PTH114
    next_step = "Mend or remove the link." if is_link else "Check the path and its permissions."
    return UnreachablePathError(f"cannot be read: {error.strerror}", place=as_text(path), next_step=next_step)


def as_text(path: Path) -> str:
    """The path in a form that can be stored and printed, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
