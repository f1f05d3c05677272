"""Runs git. Its text merge and rename detection work on temporary copies, so no repository is written to."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from posixpath import basename
from urllib.parse import quote

from callisto_dagster.model.errors import ConfigError, InputError
from callisto_dagster.model.tree import Tree

# Git sets these for its hooks, and they would override the folder that we were given.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# The default of `git merge`. With more files than this, git finds only exact renames.
_RENAME_LIMIT = 7000


def run_git(command: list[str], **variables: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(command, capture_output=True, env=git_environment() | variables)
    except FileNotFoundError as error:
        raise ConfigError("git is not installed", next_step="Install it and put it on PATH.") from error


def git_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    return kept | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}


def holds_tracked_files(folder: Path) -> bool:
    """Whether the folder lies in a checkout that tracks files in it. If git cannot tell, it may."""
    try:
        folder = folder.resolve()
        if not (folder.is_dir() and any((above / ".git").exists() for above in (folder, *folder.parents))):
            return False
        listed = run_git(["git", "-C", str(folder), "-c", "core.fsmonitor=false", "ls-files"])
    except (OSError, RuntimeError, ConfigError):  # A loop of links raises RuntimeError.
        return True
    return listed.returncode != 0 or bool(listed.stdout)


def merge_text(start: bytes, one: bytes, other: bytes) -> bytes | None:
    """Both edits of `start` together. None if they conflict or the content is binary."""
    with tempfile.TemporaryDirectory() as folder:
        versions = {"one": one, "start": start, "other": other}
        for name, content in versions.items():
            Path(folder, name).write_bytes(content)
        done = _git(folder, "merge-file", "--stdout", *versions)
    return done.stdout if done.returncode == 0 else None


def find_renames(before: Tree, deleted: Iterable[str], after: Tree, added: Iterable[str]) -> dict[str, str]:
    """The new path of each deleted file that one of the added files resembles."""
    with tempfile.TemporaryDirectory() as folder:
        paths = _copy(before, deleted, folder, "before") | _copy(after, added, folder, "after")
        options = ("--no-index", "--find-renames", f"-l{_RENAME_LIMIT}", "--diff-filter=R", "--name-status")
        fields = _git(folder, "diff", *options, "-z", "before", "after").stdout.decode().split("\0")
    return {paths[old]: paths[new] for old, new in zip(fields[1::3], fields[2::3], strict=True)}


def _copy(tree: Tree, paths: Iterable[str], folder: str, side: str) -> dict[str, str]:
    """Copies the files, and returns the path in the tree of each copy."""
    Path(folder, side).mkdir()
    copies = {}
    for number, path in enumerate(paths):
        # A pull request chooses its paths, so only the file's name is kept, which git uses to break ties.
        # The folders differ between the sides, since git takes two copies at one place for one file.
        copy = f"{side}/{side}-{number}/_{quote(basename(path), safe='')[-100:]}"
        with suppress(InputError):
            # As in `git merge`, an empty file is never taken for a renamed one.
            if content := tree.read(path):
                Path(folder, copy).parent.mkdir()
                Path(folder, copy).write_bytes(content)
                copies[copy] = path
    return copies


def _git(folder: str, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Runs git in a temporary folder, isolated from the user's settings and any enclosing repository."""
    return run_git(
        ["git", "-C", folder, *arguments],
        GIT_CEILING_DIRECTORIES=str(Path(folder).resolve().parent),
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
    )
