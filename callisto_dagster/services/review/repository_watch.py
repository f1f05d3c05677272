"""One repository's turn in a poll: bring its stored pull requests up to date, then see which are due.

Time can run out at any request. `Watch` records each finished piece of work, so the next turn goes on
from there.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.config.repositories import Repository
from callisto_dagster.model.pulls import PullName
from callisto_dagster.model.tables.reports import PULL_QUEUE, ImpactReportRow, PullRequestRow, QueuedPullRow
from callisto_dagster.services.review.reports import current_pulls, latest_reviews, record_pulls, reference
from callisto_dagster.services.review.runtime import runtime_token
from callisto_dagster.services.review.target_watch import NEVER, Targets, outdated
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.deadline import Deadline
from callisto_dagster.sources.hosts.host import CodeHost, Forbidden, NotFound

# A pull request that is idle for this long gets no new review until it changes again.
FOLLOWED_FOR = timedelta(days=30)


class _Listing(Struct):
    """Progress through the list of updated pull requests. `seen` and `etag` are from its first page."""

    seen: datetime
    etag: str | None
    next_page: int = 1


class Watch(Struct, omit_defaults=True):
    """The sensor's cursor for one repository. Times are by the host's clock, which may be behind ours."""

    started: datetime
    seen: datetime
    # The heads of the pull requests that were open at the start. Each is left alone until it gets a push.
    old: dict[int, str]
    # The next page of open pull requests to note in `old`; None once all are noted.
    old_page: int | None = None
    etag: str | None = None
    listing: _Listing | None = None
    # A snapshot's number, and the pull requests for which it is known to hold no new runs.
    snapshot: int = 0
    settled_pulls: set[int] = set()
    targets: Targets = msgspec.field(default_factory=Targets)


@dataclass(frozen=True)
class Due:
    name: PullName
    head_commit: str
    why: str
    # A hash that stays the same until this review is done, so it is requested only once.
    work: str


def start_watch(host: CodeHost) -> Watch:
    started = host.last_update() or NEVER
    return Watch(started, started, {}, old_page=1)


def catch_up(workspace: Workspace, host: CodeHost, watch: Watch, queue: Sequence[QueuedPullRow]) -> None:
    """Stores the pull requests that changed since the last turn, and those that webhooks named."""
    if watch.old_page:
        for pulls in host.open_pulls(watch.old_page):
            watch.old |= {pull.number: pull.head_commit for pull in pulls if pull.updated_at <= watch.started}
            watch.old_page += 1
        watch.old_page = None
    # An update moves a pull request to the first page and others later, so paging skips none.
    for page in host.updated_pulls(watch.seen, watch.etag, watch.listing.next_page if watch.listing else 1):
        _record(workspace, host, watch, page.pulls)
        newest = max([watch.seen, *(pull.updated_at for pull in page.pulls)])
        watch.listing = watch.listing or _Listing(newest, page.etag)
        watch.listing.next_page += 1
    if watch.listing:
        watch.seen, watch.etag, watch.listing = watch.listing.seen, watch.listing.etag, None
    _read_named(workspace, host, watch, queue)


def _read_named(workspace: Workspace, host: CodeHost, watch: Watch, queue: Sequence[QueuedPullRow]) -> None:
    pulls, unread = [], {row.number for row in queue if row.number}
    try:
        for number in sorted(unread):
            with suppress(NotFound):
                pulls.append(host.pull(number).row)
            unread.remove(number)
    finally:
        _record(workspace, host, watch, pulls)
        watch.old |= {pull.number: "" for pull in pulls if pull.state == "open" and pull.number in watch.old}
        taken = [replace(row, taken=True) for row in queue if row.number not in unread]
        workspace.store.upsert(PULL_QUEUE, taken)


def _record(workspace: Workspace, host: CodeHost, watch: Watch, pulls: Sequence[PullRequestRow]) -> None:
    if record_pulls(workspace, host.repository, pulls):
        watch.settled_pulls -= {pull.number for pull in pulls}


def due_reviews(
    workspace: Workspace, host: CodeHost, entry: Repository, watch: Watch, now: datetime, deadline: Deadline
) -> Iterator[Due]:
    """Yields the due reviews. New pushes come first and need no request, so nothing can delay them."""
    live = (pl.col("state") != "closed", pl.col("updated_at") >= now - FOLLOWED_FOR)
    pulls = current_pulls(workspace, entry.name, *live)
    reviews = latest_reviews(workspace, entry.name, [pull.number for pull in pulls]) if pulls else {}
    waiting = {pull.number: pull for pull in pulls if pull.number in reviews or _is_new(pull, watch)}

    def take(number: int, why: str) -> Due:
        watch.settled_pulls.discard(number)
        return _work(waiting.pop(number), reviews.get(number), why)

    for number, pull in list(waiting.items()):
        if why := _change_since(reviews.get(number), pull):
            yield take(number, why)
    with_code = [pull for pull in waiting.values() if reviews[pull.number].files]
    artifacts = _artifacts(host, entry, [pull for pull in with_code if pull.state == "open"])
    for pull in with_code:
        if artifacts.get(pull.number) not in (None, reviews[pull.number].manifest_artifact):
            yield take(pull.number, "a new manifest")
    if with_code:
        snapshot = workspace.store.snapshot()
        if (current := snapshot.row.number if snapshot.row else 0) != watch.snapshot:
            watch.snapshot, watch.settled_pulls = current, set()
        for pull in (pull for pull in with_code if pull.number in waiting.keys() - watch.settled_pulls):
            deadline.check()
            last = reviews[pull.number]
            if runtime_token(snapshot, last.jobs, reference(pull)) == last.runs_token:
                watch.settled_pulls.add(pull.number)
            else:
                yield take(pull.number, "new runs")
    for number in sorted(outdated(host, watch.targets, list(waiting.values()), reviews, now)):
        yield take(number, "the base branch moved")


def _artifacts(host: CodeHost, entry: Repository, pulls: Sequence[PullRequestRow]) -> dict[int, int | None]:
    """The newest manifest of each pull request's head."""
    if entry.manifest_artifact and pulls:
        with suppress(Forbidden, NotFound):  # The review itself reports these in its comment.
            newest = host.newest_artifacts(entry.manifest_artifact, min(pull.updated_at for pull in pulls))
            return {pull.number: newest.get(pull.head_commit) for pull in pulls}
    return {}


def _work(pull: PullRequestRow, last: ImpactReportRow | None, why: str) -> Due:
    wanted = [pull.repository, pull.number, pull.head_commit, pull.base_branch, last and last.reviewed_at]
    work = xxh3_64_hexdigest(msgspec.json.encode(wanted))
    return Due(PullName(pull.repository, pull.number), pull.head_commit, why, work)


def _is_new(pull: PullRequestRow, watch: Watch) -> bool:
    if pull.number in watch.old:
        return watch.old[pull.number] != pull.head_commit
    return pull.merged_at > watch.started if pull.merged_at else pull.updated_at >= watch.started


def _change_since(last: ImpactReportRow | None, pull: PullRequestRow) -> str | None:
    """Why the last review is out of date, if it is. `updated_at` is no sign: our comment moves it."""
    if not last:
        return "not reviewed yet"
    if last.head_commit != pull.head_commit:
        return "a new push"
    return "a new base branch" if last.base_branch != pull.base_branch else None
