"""Finds the open pull requests whose target branch has changed since their review.

One merge can outdate every open pull request, so these reviews are rationed for each repository. A pull
request that has to wait is reviewed once, against the target as it is by then.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.tables.reports import ImpactReportRow, PullRequestRow
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.unread.kinds import is_prose_or_picture
from callisto_dagster.sources.hosts.host import CodeHost, NotFound

# A rate limit: BURST reviews can start at once, and after that one in each INTERVAL.
BURST = 5
INTERVAL = timedelta(minutes=2)
# Stacked pull requests each have their own target, so the branches take turns.
_BRANCHES_A_POLL = 5
NEVER = datetime(2000, 1, 1, tzinfo=UTC)


class _Branch(Struct):
    looked_at: datetime = NEVER
    etag: str | None = None
    commit: str | None = None
    # None for a branch that is gone.
    token: str | None = None


class _Grant(Struct):
    """Permission from the rate limit to review one pull request again."""

    # The time of the review that it replaces.
    reviewed_at: datetime
    # The target's token at that review, and its token when this was granted.
    move: tuple[str | None, str]


class Targets(Struct):
    """What the sensor keeps about one repository's target branches."""

    branches: dict[str, _Branch] = {}
    # The latest grant of each pull request.
    grants: dict[int, _Grant] = {}
    # Each grant adds one INTERVAL. None is made while this is a whole burst ahead of the clock.
    booked_until: datetime = NEVER


def target_token(target: Tree) -> str:
    """A hash of the target's files, less prose and pictures, which cannot change a report."""
    files = [item for item in target.files.items() if not is_prose_or_picture(item[0])]
    return xxh3_64_hexdigest(msgspec.json.encode(sorted(files)))


def outdated(
    host: CodeHost,
    state: Targets,
    pulls: Sequence[PullRequestRow],
    reviews: Mapping[int, ImpactReportRow],
    now: datetime,
) -> set[int]:
    """The numbers of the pull requests to review again. Each stays due until it has a newer review."""
    followed = [reviews[pull.number] for pull in pulls if pull.state == "open"]
    followed = [review for review in followed if review.files or review.comment_url]
    grants = state.grants = {r.number: state.grants[r.number] for r in followed if r.number in state.grants}
    due = {r.number for r in followed if r.number in grants and grants[r.number].reviewed_at == r.reviewed_at}
    tokens = _current_tokens(host, state, {review.base_branch for review in followed}, now)
    for review in sorted(followed, key=lambda review: review.reviewed_at):
        token, last = tokens.get(review.base_branch), grants.get(review.number)
        if not token or token == review.target_token or review.number in due:
            continue
        # Ask only once for each move: a review may be unable to use the tip, as when it holds the head.
        if last and last.move == (review.target_token, token):
            continue
        if state.booked_until > now + INTERVAL * (BURST - 1):
            break
        grants[review.number] = _Grant(review.reviewed_at, (review.target_token, token))
        state.booked_until = max(state.booked_until, now) + INTERVAL
        due.add(review.number)
    return due


def _current_tokens(host: CodeHost, state: Targets, names: set[str], now: datetime) -> dict[str, str | None]:
    """Tokens of the branches polled now. The others' stored tokens may be older than a review."""
    state.branches = {name: state.branches.get(name, _Branch()) for name in sorted(names)}
    turn = sorted(state.branches, key=lambda name: state.branches[name].looked_at)[:_BRANCHES_A_POLL]
    for name in turn:
        branch = state.branches[name]
        branch.looked_at = now
        try:
            if tip := host.newer_tip(name, branch.etag):
                # With each new token of an App, GitHub sends the same tip again.
                if tip.commit != branch.commit:
                    with host.trees() as tree_at:
                        branch.token = target_token(tree_at(tip.commit))
                branch.commit, branch.etag = tip.commit, tip.etag
        except NotFound:
            branch.commit = branch.token = branch.etag = None
    return {name: state.branches[name].token for name in turn}
