"""Which pull requests are due for a review.

Polling and webhooks only bring the stored pull requests up to date. What is due follows from comparing those
with the stored reports, so neither can ask for the same work twice, and failed work stays due.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.config.repositories import Repository
from callisto_dagster.model.errors import CallistoError, StoreError
from callisto_dagster.model.pulls import PullName
from callisto_dagster.model.tables.reports import PULL_QUEUE, ImpactReportRow, PullRequestRow, QueuedPullRow
from callisto_dagster.services.reports import current_pulls, latest_reviews, record_pulls, reference
from callisto_dagster.services.runtime import runtime_token
from callisto_dagster.services.target_watch import Targets, outdated
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.github.api import Api, Forbidden, NotFound, RateLimited
from callisto_dagster.sources.github.artifacts import newest_artifacts
from callisto_dagster.sources.github.credentials import on_github, read_credentials, why_not_watched
from callisto_dagster.sources.github.pulls import as_row, last_update, open_pulls, read_pull, updated_pulls
from callisto_dagster.store.reader import Snapshot

# A pull request that has been still for this long gets no update until it changes again.
FOLLOWED_FOR = timedelta(days=30)
_BEFORE_ANY = datetime(2000, 1, 1, tzinfo=UTC)


class _Watch(Struct):
    """One repository. `started` and `seen` are by GitHub's clock, which ours may be ahead of."""

    started: datetime
    seen: datetime
    # The heads of the pull requests that were open at the start. Each is left alone until it gets a push.
    old: dict[int, str]
    polled_at: datetime = _BEFORE_ANY
    etag: str | None = None
    # The snapshot under which nothing was due: until another comes, no new runs have arrived.
    settled: int | None = None
    targets: Targets = msgspec.field(default_factory=Targets)


class _Cursor(Struct):
    repositories: dict[str, _Watch] = {}
    paused_until: datetime = _BEFORE_ANY


@dataclass(frozen=True)
class Due:
    name: PullName
    head_commit: str
    why: str
    # The same for as long as the same work is wanted.
    work: str


@dataclass
class Poll:
    cursor: str | None
    due: list[Due] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # Why nothing was looked at.
    skipped: str | None = None


def queue_pull_request(workspace: Workspace, repository: str, number: int | None, delivery: str) -> bool:
    """Has the sensor look at a repository on its next tick, and at this pull request in particular.

    Returns False for a repository that is not configured, and for a delivery that came before.
    """
    names = [entry.name for entry in on_github(workspace.config) if entry.name.lower() == repository.lower()]
    rows = [
        QueuedPullRow(
            delivery=delivery, repository=name, number=number, received_at=datetime.now(UTC), taken=False
        )
        for name in names
    ]
    return bool(workspace.store.add(PULL_QUEUE, rows))


def poll(workspace: Workspace, cursor: str | None, now: datetime) -> Poll:
    """Looks at each repository whose turn has come or that a webhook named. A failing one stops no other."""
    if reason := why_not_watched(workspace.config):
        return Poll(cursor, skipped=reason)
    state = msgspec.json.decode(cursor, type=_Cursor) if cursor else _Cursor()
    if now < state.paused_until:
        return Poll(cursor, skipped=f"GitHub's rate limit is used up until {state.paused_until:%H:%M:%S} UTC")
    entries, result = on_github(workspace.config), Poll(cursor)
    state.repositories = {e.name: state.repositories[e.name] for e in entries if e.name in state.repositories}
    queue = workspace.store.rows(PULL_QUEUE, ~pl.col("taken"))
    for entry in entries:
        try:
            result.due += _poll(
                workspace, entry, state, [q for q in queue if q.repository == entry.name], now
            )
        except StoreError:
            raise
        except CallistoError as error:
            result.problems.append(str(error))
            if isinstance(error, RateLimited):
                state.paused_until = error.until
                break
    result.cursor = msgspec.json.encode(state).decode()
    return result


def _poll(
    workspace: Workspace, entry: Repository, state: _Cursor, queue: list[QueuedPullRow], now: datetime
) -> list[Due]:
    watch = state.repositories.get(entry.name)
    if (
        watch
        and not queue
        and now < watch.polled_at + timedelta(seconds=workspace.config.github.poll_seconds)
    ):
        return []
    api = Api(read_credentials(workspace.config), entry.name)
    if not watch:
        started = last_update(api) or _BEFORE_ANY
        watch = _Watch(started, started, {pull.number: pull.head_commit for pull in open_pulls(api)})
        state.repositories[entry.name] = watch
    watch.polled_at = now
    listing = updated_pulls(api, watch.seen, watch.etag)
    asked = _read_each(api, {row.number for row in queue if row.number})
    if record_pulls(workspace, entry.name, [*listing.pulls, *asked]):
        watch.settled = None
    watch.old |= {pull.number: "" for pull in asked if pull.state == "open" and pull.number in watch.old}
    watch.seen, watch.etag = max([watch.seen, *(pull.updated_at for pull in listing.pulls)]), listing.etag
    workspace.store.upsert(PULL_QUEUE, [replace(row, taken=True) for row in queue])
    return _due(workspace, api, entry, watch, now)


def _read_each(api: Api, numbers: set[int]) -> list[PullRequestRow]:
    found = []
    for number in sorted(numbers):
        with suppress(NotFound):
            found.append(as_row(api, read_pull(api, number)))
    return found


def _due(workspace: Workspace, api: Api, entry: Repository, watch: _Watch, now: datetime) -> list[Due]:
    live = (pl.col("state") != "closed", pl.col("updated_at") >= now - FOLLOWED_FOR)
    pulls = current_pulls(workspace, entry.name, *live)
    reviews = latest_reviews(workspace, entry.name, [pull.number for pull in pulls])
    pulls = [pull for pull in pulls if pull.number in reviews or _is_new(pull, watch)]
    artifacts = {}
    if entry.manifest_artifact and (waiting := [pull.updated_at for pull in pulls if pull.state == "open"]):
        with suppress(Forbidden, NotFound):  # Each comment says so.
            artifacts = newest_artifacts(api, entry.manifest_artifact, min(waiting))
    snapshot = workspace.store.snapshot()
    number = snapshot.row.number if snapshot.row else 0
    reasons = {}
    for pull in pulls:
        last, artifact = reviews.get(pull.number), artifacts.get(pull.head_commit)
        if why := _change_since(last, pull, artifact):
            reasons[pull.number] = why
        elif last and last.files and watch.settled != number and _has_new_runs(snapshot, last, pull):
            reasons[pull.number] = "new runs"
    watch.settled = None if reasons else number
    # These come last, so that they never keep a push waiting.
    moved = outdated(api, watch.targets, [pull for pull in pulls if pull.number not in reasons], reviews, now)
    reasons |= dict.fromkeys(sorted(moved), "the base branch moved")
    by_number = {pull.number: pull for pull in pulls}
    return [_work(by_number[number], reviews.get(number), why) for number, why in reasons.items()]


def _work(pull: PullRequestRow, last: ImpactReportRow | None, why: str) -> Due:
    wanted = [pull.repository, pull.number, pull.head_commit, pull.base_branch, last and last.reviewed_at]
    work = xxh3_64_hexdigest(msgspec.json.encode(wanted))
    return Due(PullName(pull.repository, pull.number), pull.head_commit, why, work)


def _has_new_runs(snapshot: Snapshot, last: ImpactReportRow, pull: PullRequestRow) -> bool:
    return runtime_token(snapshot, last.jobs, reference(pull)) != last.runs_token


def _is_new(pull: PullRequestRow, watch: _Watch) -> bool:
    if pull.number in watch.old:
        return watch.old[pull.number] != pull.head_commit
    return pull.merged_at > watch.started if pull.merged_at else pull.updated_at >= watch.started


def _change_since(last: ImpactReportRow | None, pull: PullRequestRow, artifact: int | None) -> str | None:
    """Never `updated_at`: our own comment moves that."""
    if not last:
        return "not reviewed yet"
    if last.head_commit != pull.head_commit:
        return "a new push"
    if last.base_branch != pull.base_branch:
        return "a new base branch"
    if last.files and pull.state == "open" and artifact not in (None, last.manifest_artifact):
        return "a new manifest"
    return None
