"""The stored reports, and the pull requests that they are about."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import polars as pl
from msgspec.structs import replace

from callisto_dagster.model.report import Report
from callisto_dagster.model.runtime import PullRequestRef
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables.reports import (
    IMPACT_REPORT,
    PULL_REQUESTS,
    ImpactReportRow,
    PullRequestRow,
)
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.frames import to_rows


@dataclass(frozen=True)
class ReportRecord:
    row: ImpactReportRow

    @property
    def comment(self) -> str:
        return self.row.comment

    @property
    def report(self) -> Report:
        return msgspec.json.decode(self.row.report_json, type=Report)


def latest_report(workspace: Workspace, repository: str, number: int) -> ReportRecord | None:
    rows = workspace.store.rows(IMPACT_REPORT, *_about(repository, [number]))
    return ReportRecord(max(rows, key=lambda row: row.reviewed_at)) if rows else None


def latest_reviews(
    workspace: Workspace, repository: str, numbers: Sequence[int]
) -> dict[int, ImpactReportRow]:
    """Each pull request's newest row, without the report and the comment, which are large."""
    stored = workspace.store.scan(IMPACT_REPORT).filter(*_about(repository, numbers))
    rows = to_rows(IMPACT_REPORT, stored.with_columns(report_json=pl.lit(""), comment=pl.lit("")).collect())
    return {row.number: row for row in sorted(rows, key=lambda row: row.reviewed_at)}


def why_not_watched(workspace: Workspace) -> str | None:
    """Why the code host cannot be asked for pull requests, or None if it can."""
    if not workspace.config.hosted_repositories:
        return "no GitHub repository is configured"
    fix = workspace.connections.missing_login(workspace.config)
    return fix and f"there are no GitHub credentials. {fix.rstrip('.')}"


def record_pulls(workspace: Workspace, repository: str, seen: Sequence[PullRequestRow]) -> int:
    """Stores pull requests as the host just reported them. Returns how many rows changed."""
    if not seen:
        return 0
    fresh = {pull.number: replace(pull, title=scrub(pull.title)) for pull in seen}
    stored = workspace.store.rows(PULL_REQUESTS, *_about(repository, list(fresh)))
    for row in stored:
        # A list can lag behind a single read, and must not bring back an older head.
        if row.number in fresh and row.updated_at > fresh[row.number].updated_at:
            del fresh[row.number]
    earlier = []
    for row in (row for row in stored if row.number in fresh):
        now = fresh[row.number]
        if row.head_commit == now.head_commit:
            trials = list(dict.fromkeys(row.test_merge_commits + now.test_merge_commits))
            fresh[row.number] = replace(now, test_merge_commits=trials)
        else:
            own = {name: getattr(row, name) for name in ("head_commit", "test_merge_commits", "updated_at")}
            earlier.append(replace(now, is_head=False, **own))
    return workspace.store.upsert(PULL_REQUESTS, [*earlier, *fresh.values()])


def current_pulls(workspace: Workspace, repository: str, *where: pl.Expr) -> list[PullRequestRow]:
    """Pull requests as they were last seen, oldest first."""
    rows = workspace.store.rows(PULL_REQUESTS, pl.col("repository") == repository, pl.col("is_head"), *where)
    return sorted(rows, key=lambda row: row.number)


def reference(pull: PullRequestRow) -> PullRequestRef:
    trials = tuple(pull.test_merge_commits)
    return PullRequestRef(
        pull.head_commit, pull.repository, pull.number, trials, pull.merge_commit, pull.merged_at
    )


def _about(repository: str, numbers: Sequence[int]) -> list[pl.Expr]:
    return [pl.col("repository").str.to_lowercase() == repository.lower(), pl.col("number").is_in(numbers)]
