"""Finds the pull requests that are due for a review.

Polling and webhooks only bring the stored pull requests up to date. What is due follows from comparing those
with the stored reports, so neither can ask for the same work twice, and failed work stays due.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl
from msgspec import Struct

from callisto_dagster.model.config.repositories import Repository
from callisto_dagster.model.errors import CallistoError, ConfigError, StoreError
from callisto_dagster.model.tables.reports import PULL_QUEUE, QueuedPullRow
from callisto_dagster.services.review.reports import why_not_watched
from callisto_dagster.services.review.repository_watch import Due, Watch, catch_up, due_reviews, start_watch
from callisto_dagster.services.review.target_watch import NEVER
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.deadline import Deadline, OutOfTime
from callisto_dagster.sources.hosts.host import RateLimited

# Dagster ends a sensor's tick after 60 seconds, and then keeps nothing of it.
POLL_LIMIT_SECONDS = 30.0
# GitHub itself gives up on a request after ten.
REQUEST_LIMIT_SECONDS = 12.0


class _PollCursor(Struct):
    repositories: dict[str, Watch] = {}
    # When each repository was last polled, with or without success.
    polled_at: dict[str, datetime] = {}
    paused_until: datetime = NEVER
    # Why each repository's last poll failed.
    failures: dict[str, str] = {}


@dataclass
class Poll:
    cursor: str | None
    due: list[Due] = field(default_factory=list)
    # Why nothing was looked at.
    skipped: str | None = None
    # All that keeps a configured repository from being watched, even if this poll did not try it.
    failures: list[str] = field(default_factory=list)


def queue_pull_request(workspace: Workspace, repository: str, number: int | None, delivery: str) -> bool:
    """Has the sensor look at a repository on its next tick, and at this pull request in particular.

    Returns False for a repository that is not configured, and for a delivery that came before.
    """
    now = datetime.now(UTC)
    rows = [
        QueuedPullRow(delivery=delivery, repository=entry.name, number=number, received_at=now, taken=False)
        for entry in workspace.config.hosted_repositories
        if entry.name.lower() == repository.lower()
    ]
    return bool(workspace.store.add(PULL_QUEUE, rows))


def poll(workspace: Workspace, cursor: str | None, now: datetime) -> Poll:
    """Looks at each repository whose turn has come or that a webhook named, for as long as a tick allows.

    One that fails or hangs stops no other, and those that there was no time for go first in the next poll.
    """
    if reason := why_not_watched(workspace):
        failures = [
            f"{entry.name} is not watched: {reason}." for entry in workspace.config.hosted_repositories
        ]
        return Poll(cursor, skipped=reason, failures=failures)
    state = msgspec.json.decode(cursor, type=_PollCursor) if cursor else _PollCursor()
    if now < state.paused_until:
        reason = f"GitHub's rate limit is used up until {state.paused_until:%H:%M:%S} UTC"
        return Poll(cursor, skipped=reason, failures=[f"{reason}."])
    deadline, result = Deadline(POLL_LIMIT_SECONDS, REQUEST_LIMIT_SECONDS), Poll(cursor)
    try:
        open_host = workspace.connections.code_hosts(workspace.config, workspace.store.folder, deadline)
    except ConfigError as error:
        return Poll(cursor, failures=[str(error)])
    queue = workspace.store.rows(PULL_QUEUE, ~pl.col("taken"))
    for place, entry in enumerate(_in_turn(workspace, state, {row.repository for row in queue}, now)):
        before, state.polled_at[entry.name] = state.polled_at[entry.name], now
        try:
            host = open_host(entry.name)
            watch = state.repositories[entry.name] = state.repositories.get(entry.name) or start_watch(host)
            catch_up(workspace, host, watch, [row for row in queue if row.repository == entry.name])
            # `extend` keeps the reviews that were yielded before an error.
            result.due.extend(due_reviews(workspace, host, entry, watch, now, deadline))
            state.failures.pop(entry.name, None)
        except OutOfTime:
            if place:
                state.polled_at[entry.name] = before
            else:  # It used the whole poll, so it goes to the back of the queue.
                state.failures[entry.name] = (
                    f"{entry.name}: the poll ran out of time, and goes on at its next turn."
                )
            break
        except StoreError:
            raise
        except CallistoError as error:
            state.failures[entry.name] = str(error)
            if isinstance(error, RateLimited):
                state.paused_until = error.until
                break
    result.cursor, result.failures = msgspec.json.encode(state).decode(), list(state.failures.values())
    return result


def _in_turn(workspace: Workspace, state: _PollCursor, named: set[str], now: datetime) -> list[Repository]:
    """The repositories to poll, longest waiting first. Those no longer configured are forgotten."""
    entries = workspace.config.hosted_repositories
    state.polled_at = {entry.name: state.polled_at.get(entry.name, NEVER) for entry in entries}
    state.repositories = {name: one for name, one in state.repositories.items() if name in state.polled_at}
    state.failures = {name: why for name, why in state.failures.items() if name in state.polled_at}
    overdue = now - timedelta(seconds=workspace.config.github.poll_seconds)
    wanted = [entry for entry in entries if entry.name in named or state.polled_at[entry.name] <= overdue]
    return sorted(wanted, key=lambda entry: state.polled_at[entry.name])
