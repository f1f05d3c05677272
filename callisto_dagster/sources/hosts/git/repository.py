"""Trees from a local git repository. Only objects are read, so a bare repository works.

with GitRepository(folder) as git:
    sides = git.sides("main", "my-branch")    # with None as the head, the working folder
    sides.base.read("models/orders.sql")
"""

import re
import subprocess
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.tables.runtime import CommitRow
from callisto_dagster.model.tree import Tree
from callisto_dagster.sources.hosts.git.blobs import Blobs, GitTree
from callisto_dagster.sources.hosts.git.files import MergeSides, blob_id, is_regular
from callisto_dagster.sources.hosts.git.merge import merge_sides
from callisto_dagster.sources.hosts.git.process import git_environment, run_git

MOST_COMMITS = 5000
# How GitHub's merge and squash buttons name a pull request in the subject.
_PULL_REQUEST = re.compile(r"^Merge pull request #(\d{1,9}) |\(#(\d{1,9})\)$")
_FETCH_HISTORY = "Run `git fetch --unshallow`; in GitHub Actions, give actions/checkout `fetch-depth: 0`."


class GitRepository:
    """Its trees can be read until the `with` block ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser()
        # With `git replace`, an id could stand for other content than it does in the cache.
        self._blobs = Blobs(self._command("--no-replace-objects", "cat-file", "--batch"), git_environment())
        if not self._folder.is_dir():
            raise InputError("no such folder", place=str(folder), next_step="Name a git repository.")
        self._output("rev-parse", "--git-dir")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._blobs.close()

    def sides(self, base: str, head: str | None) -> MergeSides:
        """What merging `head` would do to `base`. With None, the head is the working folder as it is now."""
        head_commit = self.resolve(head) if head else None
        start = self.merge_base(base, head or "HEAD")
        proposed = self.tree(head_commit) if head_commit else self.working_tree()
        return merge_sides(self.tree, start, self.resolve(base), proposed, head_commit)

    def resolve(self, ref: str) -> str:
        """The id of the commit that a branch, tag or other revision names."""
        if found := self._answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"):
            return found
        names = self._output("for-each-ref", "--format=%(refname:short)").split()
        remote = next((name for name in names if name.partition("/")[2] == ref), None)
        next_step = (
            (f"Did you mean {remote}?" if remote else did_you_mean(ref, names))
            or (_FETCH_HISTORY if self._is_shallow else None)
            or ("Fetch it, or name another." if names else "The repository has no commits yet.")
        )
        raise InputError(f"no branch, tag or commit `{ref}`", place=str(self._folder), next_step=next_step)

    def merge_base(self, base: str, head: str) -> str:
        if found := self._answer("merge-base", self.resolve(base), self.resolve(head)):
            return found
        problem = f"`{base}` and `{head}` have no commit in common"
        if self._is_shallow:
            problem, next_step = f"{problem} in this shallow clone", _FETCH_HISTORY
        else:
            next_step = "Name the branch that the change started from."
        raise InputError(problem, place=str(self._folder), next_step=next_step)

    def default_branch(self) -> str:
        """The remote's default branch, else `main` or `master`, else whatever is checked out."""
        remote = self._answer("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD")
        usual = [remote] if remote else ["main", "master", "origin/main", "origin/master"]
        return next(
            (name for name in usual if self._answer("rev-parse", "--verify", "--quiet", name)), "HEAD"
        )

    def is_merged(self, commit: str) -> bool:
        branch = self.default_branch()
        return branch != "HEAD" and self._answer("merge-base", branch, commit) == commit

    def remote_url(self) -> str | None:
        return self._answer("config", "--get", "remote.origin.url")

    def commits(self, repository: str, tip: str) -> list[CommitRow]:
        """The latest commits along first parents, so that a merge lists all files of its pull request."""
        last = int(self._output("rev-list", "--count", "--first-parent", tip))
        log = self._output(
            *("log", "--first-parent", "-m", "--root", "--name-only", "--no-renames", "--no-show-signature"),
            *("-z", "--format=%x00%x00%H %ct %s", f"--max-count={MOST_COMMITS}", tip, "--"),
        )
        rows = []
        for age, entry in enumerate(filter(None, re.split(r"\0{2,}", log))):
            heading, *files = entry.split("\0")
            commit, seconds, subject = heading.split(" ", 2)
            named = _PULL_REQUEST.search(subject)
            rows.append(
                CommitRow(
                    repository,
                    commit,
                    position=last - age,
                    committed_at=datetime.fromtimestamp(int(seconds), UTC),
                    pull_request=int(named[1] or named[2]) if named else None,
                    files=[file.removeprefix("\n") for file in files if file],
                )
            )
        return rows

    def tree(self, ref: str) -> Tree:
        entries = self._entries("ls-tree", "-r", "-z", "--full-tree", self.resolve(ref))
        return GitTree(self._blobs, {path: id for (mode, _, id), path in entries if is_regular(mode)}, {})

    def working_tree(self) -> Tree:
        """The files as they are on disk, staged or not, with the new ones that git does not ignore."""
        top = self._answer("rev-parse", "--show-toplevel")
        if not top:
            problem = "a bare repository has no uncommitted changes"
            raise InputError(problem, place=str(self._folder), next_step="Name a head with --head.")
        entries = self._entries("-C", top, "ls-files", "-z", "--stage")
        files = {path: id for (mode, id, _), path in entries if is_regular(mode)}
        touched = self._output("-C", top, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
        algorithm = self._output("rev-parse", "--show-object-format").strip()
        on_disk = {}
        for path in touched.split("\0")[:-1]:
            files.pop(path, None)
            if (file := Path(top, path)).is_file() and not file.is_symlink():
                files[path], on_disk[path] = blob_id(file, algorithm), file
        return GitTree(self._blobs, files, on_disk)

    @cached_property
    def _is_shallow(self) -> bool:
        return self._answer("rev-parse", "--is-shallow-repository") == "true"

    def _entries(self, *arguments: str) -> list[tuple[list[str], str]]:
        lines = (line.partition("\t") for line in self._output(*arguments).split("\0")[:-1])
        return [(fields.split(), path) for fields, _, path in lines]

    def _answer(self, *arguments: str) -> str | None:
        """The one line that git prints, or None when it has no answer."""
        done = self._run(*arguments)
        return done.stdout.decode(errors="replace").strip() if done.returncode == 0 else None

    def _output(self, *arguments: str) -> str:
        done = self._run(*arguments)
        if done.returncode == 0:
            return done.stdout.decode(errors="replace")
        said = " ".join(done.stderr.decode(errors="replace").removeprefix("fatal: ").split())
        if said.startswith("not a git repository"):
            next_step = "Name a folder that `git clone` or `git init` made."
            raise InputError("not a git repository", place=str(self._folder), next_step=next_step)
        raise InputError(f"git says: {said}", place=str(self._folder))

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        return run_git(self._command(*arguments))

    def _command(self, *arguments: str) -> list[str]:
        return ["git", "-C", str(self._folder), "-c", "core.fsmonitor=false", *arguments]
