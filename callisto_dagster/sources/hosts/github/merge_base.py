"""Finds where a pull request on GitHub started, and which commit it is merged into.

GitHub's own test merge is not used: it lags behind the base branch, and is absent on a conflict.
"""

import heapq
from contextlib import suppress
from itertools import count

from callisto_dagster.model.errors import InputError, SourceError
from callisto_dagster.model.tables.reports import PullRequestRow
from callisto_dagster.sources.hosts.github.api import PAGE_SIZE, Api, branch_path
from callisto_dagster.sources.hosts.github.records import Commit, CommitComparison, GitRef, ListedCommit
from callisto_dagster.sources.hosts.host import NotFound, PullRequest, RateLimited

_MOST_REQUESTS = 200
# Bit flags on a commit: which of the two heads reach it, and whether a common ancestor does.
_ONE, _OTHER, _BOTH, _BELOW_COMMON = 1, 2, 3, 4


def merge_points(api: Api, pull: PullRequest) -> tuple[str, str]:
    """The merge base, and the commit to merge into. `base_commit` can be stale, so it is the last resort."""
    head = pull.row.head_commit
    with suppress(NotFound):  # The base branch is gone.
        target, lacks_the_change = _target(api, *pull)
        start = merge_base(api, target, head)
        # If the target already holds the head, the merge base is the head itself, which is of no use.
        if start != head:
            return start, target if lacks_the_change else start
    try:
        start = merge_base(api, pull.base_commit, head)
    except NotFound as error:
        next_step = "Check that the credentials have `Contents: read`, and that the branches share a commit."
        raise InputError("its merge base cannot be found", place=pull.row.url, next_step=next_step) from error
    return start, start


def _target(api: Api, pull: PullRequestRow, base_commit: str) -> tuple[str, bool]:
    """The base branch before the merge, and whether it is sure to hold none of the pull request's commits."""
    if not pull.merged_at:
        return api.get(branch_path(pull.base_branch), GitRef).object.sha, True
    if pull.merge_commit in (None, pull.head_commit):
        return base_commit, False
    merge = api.get(f"git/commits/{pull.merge_commit}", Commit)
    if not merge.parents:
        return base_commit, False
    # After a rebase, the parent holds all of its commits but the last. A squash shows in GitHub's title.
    squashed = merge.message.partition("\n")[0].endswith(f"(#{pull.number})")
    return merge.parents[0].sha, squashed or len(merge.parents) > 1


def merge_base(api: Api, one: str, other: str) -> str:
    """Raises NotFound if either commit is gone, or they share no history."""
    try:
        return api.get(f"compare/{one}...{other}", CommitComparison, per_page=1).merge_base_commit.sha
    except (NotFound, RateLimited):
        raise
    # A comparison includes the diff. For a large one GitHub answers 422 or a server error, or takes too long.
    except (InputError, SourceError):
        return CommitGraph(api).merge_base(one, other)


class CommitGraph:
    """Commits, fetched a list at a time as they are needed. A list holds no diffs."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._commits: dict[str, ListedCommit] = {}
        self._requests = 0

    def merge_base(self, one: str, other: str) -> str:
        """The newest common ancestor that is no ancestor of another, as `git merge-base` gives it."""
        common = self._common_ancestors(one, other)
        for sha in sorted(common, key=self._time_of, reverse=True):
            if not any(sha in self._common_ancestors(sha, rival) for rival in common if rival != sha):
                return sha
        raise NotFound("the two commits share no history", place=self._api.repository)

    def _common_ancestors(self, one: str, other: str) -> list[str]:
        """Walks down from both, newest first. Where dates are out of order it finds some older ones too."""
        marks: dict[str, int] = {}
        queue: list[tuple[float, int, str]] = []
        order = count()

        def mark(sha: str, flags: int) -> None:
            if flags & ~marks.get(sha, 0):
                marks[sha] = marks.get(sha, 0) | flags
                heapq.heappush(queue, (-self._time_of(sha), next(order), sha))

        mark(one, _ONE)
        mark(other, _OTHER)
        while any(not marks[sha] & _BELOW_COMMON for *_, sha in queue):
            sha = heapq.heappop(queue)[-1]
            for parent in self._commit(sha).parents:
                mark(parent.sha, marks[sha] | (_BELOW_COMMON if marks[sha] == _BOTH else 0))
        return [sha for sha, flags in marks.items() if flags == _BOTH]

    def _time_of(self, sha: str) -> float:
        committer = self._commit(sha).commit.committer
        return committer.date.timestamp() if committer and committer.date else 0

    def _commit(self, sha: str) -> ListedCommit:
        if sha not in self._commits:
            self._requests += 1
            if self._requests > _MOST_REQUESTS:
                problem = "GitHub will not compare the two branches, and they parted too many commits ago"
                next_step = "Merge the target into the branch, or use `callisto impact --repo` on a clone."
                raise InputError(problem, place=self._api.repository, next_step=next_step)
            listed = self._api.get("commits", list[ListedCommit], sha=sha, per_page=PAGE_SIZE)
            self._commits |= {commit.sha: commit for commit in listed}
        return self._commits[sha]
