"""Pull requests, and the reports on them.

Reviews happen between refreshes, so read `impact_report` from the store itself and not from a snapshot.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct

from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.declare import Table

PullState = Literal["open", "merged", "closed"]
Delivery = Literal["posted", "edited", "unchanged", "dry_run", "not_needed", "local"]


class PullRequestRow(Struct, kw_only=True):
    """A pull request, and one commit that has been its head. Each push adds a row."""

    repository: Annotated[str, "OWNER/REPO, as the config spells it."]
    number: Annotated[int, "Its number."]
    head_commit: Annotated[str, "The commit at its head."]
    is_head: Annotated[bool, "Whether that commit is still its head; true in one of its rows."]
    title: Annotated[str, "Its title."]
    url: Annotated[str, "Its page."]
    author: Annotated[str | None, "The login of whoever opened it."]
    state: Annotated[PullState, "open, merged, or closed without a merge."]
    draft: Annotated[bool, "Whether it is a draft."]
    base_branch: Annotated[str, "The branch that it is to be merged into."]
    head_branch: Annotated[str, "The branch that it comes from."]
    merge_commit: Annotated[str | None, "The merge, squashed or last rebased commit; null until merged."]
    test_merge_commits: Annotated[list[str], "GitHub's trial merges of this head, which CI checks out."]
    created_at: Annotated[datetime, "When it was opened."]
    updated_at: Annotated[datetime, "Its last change under this head."]
    merged_at: Annotated[datetime | None, "When it was merged."]


class ImpactReportRow(Struct, kw_only=True):
    """The newest report on one head commit of a pull request."""

    repository: Annotated[str, "The repository's name in the config."]
    number: Annotated[int, "The pull request's number."]
    head_commit: Annotated[str, "The commit that was reviewed."]
    base_commit: Annotated[str, "The merge base of that commit and the base branch."]
    base_branch: Annotated[str, "The branch that it is to be merged into."]
    reviewed_at: Annotated[datetime, "When the report was made."]
    verdict: Annotated[str, "breaks, unknown, changes or safe."]
    headline: Annotated[str, "The comment's first line."]
    files: Annotated[list[str], "The changed files that are pipeline code."]
    jobs: Annotated[list[Job], "The jobs whose code it changes, of those that have run."]
    report_json: Annotated[str, "The report, as `callisto impact --format json` prints it."]
    comment: Annotated[str, "The comment, in GitHub's Markdown."]
    delivery: Annotated[Delivery, "posted, edited, unchanged, dry_run, not_needed (no pipeline code), local."]
    comment_url: Annotated[str | None, "Where the comment is."]
    manifest_artifact: Annotated[int | None, "The id of the Actions artifact read for dbt manifests."]
    runs_token: Annotated[str, "Changes when new runs would change the runtime figures."]
    target_token: Annotated[str | None, "A hash of the base branch's files that can affect the report."] = (
        None
    )
    head_branch: Annotated[str | None, "For a local clone, the branch that was reviewed."] = None


class QueuedPullRow(Struct, kw_only=True):
    """A webhook delivery that asks the sensor to look at a repository now."""

    delivery: Annotated[str, "GitHub's id of the delivery, which a redelivery repeats."]
    repository: Annotated[str, "OWNER/REPO, as the config spells it."]
    number: Annotated[int | None, "The pull request, if the delivery names one."]
    received_at: Annotated[datetime, "When it arrived."]
    taken: Annotated[bool, "Whether the sensor has looked."]


PULL_QUEUE = Table("pull_request_queue", QueuedPullRow, key=("delivery",), recency="received_at")
PULL_REQUESTS = Table(
    "raw_pull_requests",
    PullRequestRow,
    key=("repository", "number", "head_commit"),
    raw=True,
    recency="updated_at",
)
IMPACT_REPORT = Table(
    "impact_report", ImpactReportRow, key=("repository", "number", "head_commit"), recency="reviewed_at"
)
