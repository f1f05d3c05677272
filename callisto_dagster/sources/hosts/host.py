"""What Callisto needs from the service that hosts a repository. `github/host.py` provides it for GitHub."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from typing import NamedTuple, Protocol

from callisto_dagster.model.admin import Check
from callisto_dagster.model.errors import ConfigError, InputError, SourceError
from callisto_dagster.model.tables.reports import PullRequestRow
from callisto_dagster.model.tree import Tree

# Gives the files at a commit.
TreeAt = Callable[[str], Tree]


class NotFound(InputError):
    """Something does not exist, or the credentials may not see it. Hosts do not say which."""


class Forbidden(ConfigError):
    """The credentials lack a permission."""


class RateLimited(SourceError):
    def __init__(self, host: str, until: datetime, place: str) -> None:
        next_step = f"Try again after {until:%H:%M:%S} UTC."
        super().__init__(f"{host}'s rate limit is used up", place=place, next_step=next_step)
        self.until = until


class PullRequest(NamedTuple):
    row: PullRequestRow
    # The base branch's commit as the host last noted it, which may be stale.
    base_commit: str


class PullPage(NamedTuple):
    pulls: list[PullRequestRow]
    etag: str | None


class Tip(NamedTuple):
    commit: str
    etag: str | None


class Comment(NamedTuple):
    # A later comment has a greater id.
    id: int
    url: str
    body: str
    # None for a deleted account.
    author: str | None


class CodeHost(Protocol):
    """One repository on a host. It writes nothing there but comments."""

    repository: str

    @property
    def login(self) -> str:
        """The author of the comments that these credentials write."""

    def pull(self, number: int) -> PullRequest: ...

    def last_update(self) -> datetime | None:
        """When any pull request last changed, by the host's clock."""

    def open_pulls(self, first_page: int) -> Iterator[list[PullRequestRow]]:
        """The open pull requests, a page at a time."""

    def updated_pulls(self, since: datetime, etag: str | None, first_page: int) -> Iterator[PullPage]:
        """Those that changed since then, newest first. Yields nothing if the first page still has `etag`."""

    def merge_points(self, pull: PullRequest) -> tuple[str, str]:
        """The merge base, and the commit of the base branch that the pull request is or was merged into."""

    def branch_tip(self, branch: str | None) -> tuple[str, str]:
        """The name and newest commit of the branch, or of the default branch."""

    def newer_tip(self, branch: str, etag: str | None) -> Tip | None:
        """None if the branch has not moved since the host gave this ETag."""

    def trees(self) -> AbstractContextManager[TreeAt]:
        """The trees can be read until the `with` block ends."""

    def files_url(self, pull: PullRequestRow) -> str:
        """The address under which people can open the files at the pull request's head."""

    def newest_artifacts(self, name: str, since: datetime) -> dict[str, int]:
        """For each commit, the id of its newest CI artifact of this name, going back at least to `since`."""

    def manifests(self, artifact: int) -> tuple[bytes, ...]:
        """Each dbt manifest in the artifact. Raises InputError if it is gone, too large or holds none."""

    def comments(self, number: int) -> Iterator[Comment]:
        """A pull request's comments, oldest first."""

    def post_comment(self, number: int, body: str) -> Comment: ...

    def edit_comment(self, comment: Comment, body: str) -> Comment: ...

    def is_trusted(self, login: str) -> bool:
        """Whether this author is a bot that the repository let in, or may edit any comment there."""

    def check_login(self) -> Check:
        """For `callisto doctor`. Raises the error if the credentials are refused."""

    def check_comments(self) -> Check:
        """For `callisto doctor`: whether comments may be written, as far as that shows without a post."""
