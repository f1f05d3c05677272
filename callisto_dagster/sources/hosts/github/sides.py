"""The two sides of a pull request.

GitHub's own test merge is not used: it lags behind the target branch, and is absent on a conflict.
"""

from contextlib import suppress

from callisto_dagster.model.errors import InputError
from callisto_dagster.sources.hosts.git.files import MergeSides
from callisto_dagster.sources.hosts.git.merge import as_merged
from callisto_dagster.sources.hosts.github.api import Api, NotFound
from callisto_dagster.sources.hosts.github.merge_base import merge_base
from callisto_dagster.sources.hosts.github.records import Commit, Pull
from callisto_dagster.sources.hosts.github.trees import Trees, branch_tip


def pull_sides(trees: Trees, pull: Pull) -> MergeSides:
    """What merging the pull request would do to its target, or did to it."""
    start, target = _start_and_target(trees.api, pull)
    change = MergeSides(trees.at(start), trees.at(pull.head.sha), start, pull.head.sha, start)
    return change if target == start else as_merged(change, trees.at(target), target)


def _start_and_target(api: Api, pull: Pull) -> tuple[str, str]:
    """The merge base, and the commit to merge into. `base.sha` can be stale, so it is the last resort."""
    with suppress(NotFound):  # The base branch is gone.
        target, holds_none_of_it = _target(api, pull)
        start = merge_base(api, target, pull.head.sha)
        # A base that already holds the head says nothing of where it started.
        if start != pull.head.sha:
            return start, target if holds_none_of_it else start
    try:
        start = merge_base(api, pull.base.sha, pull.head.sha)
    except NotFound as error:
        next_step = "Check that the credentials have `Contents: read`, and that the branches share a commit."
        raise InputError(
            "its merge base cannot be found", place=pull.html_url, next_step=next_step
        ) from error
    return start, start


def _target(api: Api, pull: Pull) -> tuple[str, bool]:
    """The base branch before the merge, and whether it is sure to hold none of the pull request's commits."""
    if not pull.merged_at:
        return branch_tip(api, pull.base.ref)[1], True
    if pull.merge_commit_sha in (None, pull.head.sha):
        return pull.base.sha, False
    merge = api.get(f"git/commits/{pull.merge_commit_sha}", Commit)
    if not merge.parents:
        return pull.base.sha, False
    # After a rebase the parent holds all of them but the last. A squash is known by GitHub's title for it.
    squashed = merge.message.partition("\n")[0].endswith(f"(#{pull.number})")
    return merge.parents[0].sha, squashed or len(merge.parents) > 1
