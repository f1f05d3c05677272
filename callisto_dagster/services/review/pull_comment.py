"""Keeps one comment on a pull request, though the sensor, a workflow and a person may each post it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.report import Report
from callisto_dagster.model.tables.reports import Delivery, PullRequestRow
from callisto_dagster.render.formats.comment import MARKER, knows_more
from callisto_dagster.services.review.merged_reports import reports_the_same
from callisto_dagster.services.review.reports import latest_report
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.github.api import Api
from callisto_dagster.sources.hosts.github.comments import OwnComment, is_trusted
from callisto_dagster.sources.hosts.github.records import Comment

_SAID: dict[Delivery, str] = {
    "posted": "Posted the comment",
    "edited": "Updated the comment",
    "unchanged": "The comment already says this",
    "dry_run": "Posted nothing, since `dry_run` is set under [github]",
    "not_needed": "Posted nothing, since no pipeline code is changed",
    "local": "Posted nothing, since this is a local branch",
}
_KNOWS_MORE = (
    "Left the comment as it is, since it judges this commit with stored lineage, and there is none here"
)


@dataclass(frozen=True)
class Delivered:
    delivery: Delivery
    url: str | None = None
    advice: str = ""
    # In place of the usual words for this delivery.
    said: str | None = None

    def __str__(self) -> str:
        return (self.said or _SAID[self.delivery]) + (f": {self.url}" if self.url else ".") + self.advice


def deliver(
    workspace: Workspace, api: Api, pull: PullRequestRow, target: str, report: Report, body: str
) -> Delivered:
    """`target` is the token of the target branch that the report was made against."""
    last = latest_report(workspace, pull.repository, pull.number)
    last_url = last.row.comment_url if last else None
    # A move of the target that leaves the report as it was does not even bring back a deleted comment.
    if last and last_url and last.row.target_token != target and reports_the_same(last.comment, body):
        return Delivered("unchanged", last_url)
    if workspace.config.github.dry_run:
        return Delivered("dry_run")
    find = partial(
        OwnComment, api, pull.number, MARKER, _sharing(api, workspace.config.github.login, last_url)
    )
    delivered = _write(api, own := find(), report, body)
    if delivered.delivery == "posted":
        # One push starts both the sensor and the workflow, so the other may have posted a moment earlier.
        with suppress(SourceError):
            own = find()
        if own.found and own.found.html_url != delivered.url:
            delivered = _write(api, own, report, body)
    own.replace_later_ones(f"Callisto's report is in [an earlier comment]({delivered.url}).")
    return delivered


def _sharing(api: Api, login: str, last_url: str | None) -> Callable[[Comment], bool]:
    """Tells the comment of Callisto under another name from a marker that a stranger pasted."""
    trusts = cache(lambda author: author.lower() == login.lower() or is_trusted(api, author))
    return lambda found: found.html_url == last_url or bool(found.user and trusts(found.user.login))


def _write(api: Api, own: OwnComment, report: Report, body: str) -> Delivered:
    # A comment on code that a later push took back is edited to say so.
    if not (own.found or report.touches_pipeline):
        return Delivered("not_needed")
    if own.found and reports_the_same(own.found.body, body):
        return Delivered("unchanged", own.found.html_url)
    if own.found and knows_more(own.found.body, report):
        return Delivered("unchanged", own.found.html_url, said=_KNOWS_MORE)
    written = own.write(body)
    if own.found:
        return Delivered("edited", written.html_url)
    advice = ""
    if written.user and written.user.login.lower() != api.login.lower():
        advice = (
            f'\nSet `login = "{written.user.login}"` under [github], so that Callisto knows its own name.'
        )
    return Delivered("posted", written.html_url, advice)
