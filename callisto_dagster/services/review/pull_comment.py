"""Keeps one comment on a pull request, though the sensor, a workflow and a person may each post it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.report import Report
from callisto_dagster.model.tables.reports import Delivery, PullRequestRow
from callisto_dagster.render.formats.comment import MARKER, CommentOptions, comment, knows_more, says_the_same
from callisto_dagster.services.review.reports import latest_report
from callisto_dagster.services.review.since_push import commit_of, compared_with
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.host import CodeHost, Comment, Forbidden, NotFound, RateLimited

_FILE_LINK = re.compile(r"/blob/([0-9a-f]{40,64})/([^\s#)]+)")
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


class OwnComment:
    """Callisto's comment on a pull request, known by marker and author, since anyone can paste the marker.

    `is_shared` says whether a marked comment by another author counts as ours too.
    """

    def __init__(
        self, host: CodeHost, number: int, marker: str, is_shared: Callable[[Comment], bool] = lambda _: False
    ) -> None:
        self._host, self._number, self._marker = host, number, marker
        self._candidates = [found for found in self._marked() if self._is_ours(found) or is_shared(found)]
        # The oldest, so that all writers agree on it.
        self.found = next(iter(self._candidates), None)

    @property
    def last_written(self) -> str:
        """What our own comment says, or else the shared one."""
        own = next(filter(self._is_ours, self._candidates), self.found)
        return own.body if own else ""

    def write(self, body: str, is_current: Callable[[Comment], bool] = lambda _: False) -> Comment:
        """Edits the comment, or creates it if there is none that these credentials may edit.

        Another's comment that may not be edited is left to stand alone if it `is_current`.
        """
        for candidate in self._candidates:
            try:
                edited = self._host.edit_comment(candidate, body)
            except NotFound:  # Deleted since we looked.
                continue
            except Forbidden:
                if self._is_ours(candidate):
                    raise
                if not is_current(candidate):
                    continue
                edited = candidate
            self.found = candidate
            return edited
        self.found = None
        return self._create(body)

    def replace_later_ones(self, body: str) -> None:
        """Overwrites the duplicates of the comment that was found. `body` must not hold the marker."""
        for candidate in self._candidates:
            if self.found and candidate.id > self.found.id:
                with suppress(NotFound, Forbidden):
                    self._host.edit_comment(candidate, body)

    def _create(self, body: str) -> Comment:
        try:
            return self._host.post_comment(self._number, body)
        except RateLimited:
            raise
        except SourceError:
            # The host may have stored it and failed to say so, and a second post would double it.
            if stored := next(filter(self._is_ours, self._marked()), None):
                return stored
            raise

    def _marked(self) -> list[Comment]:
        return [found for found in self._host.comments(self._number) if found.body.startswith(self._marker)]

    def _is_ours(self, found: Comment) -> bool:
        return bool(found.author and found.author.lower() == self._host.login.lower())


@dataclass(frozen=True)
class CommentDraft:
    """A report with the comment that says it."""

    report: Report
    body: str


def deliver(
    workspace: Workspace,
    host: CodeHost,
    pull: PullRequestRow,
    target: str,
    report: Report,
    options: CommentOptions,
) -> tuple[CommentDraft, Delivered]:
    """Posts or edits the comment. `target` is the `target_token` of the base branch as reviewed."""

    @cache
    def after(earlier_comment: str) -> CommentDraft:
        compared, note = compared_with(earlier_comment, report)
        return CommentDraft(compared, comment(compared, options) + note)

    last = latest_report(workspace, pull.repository, pull.number)
    last_url, stored = (last.row.comment_url, last.comment) if last else (None, "")
    # If the base branch moved and the report is the same, do nothing, even if the comment was deleted.
    if last and last_url and last.row.target_token != target and _same_report(stored, after(stored).body):
        return after(stored), Delivered("unchanged", last_url)
    if workspace.config.github.dry_run:
        return after(stored), Delivered("dry_run")
    find = partial(
        OwnComment, host, pull.number, MARKER, _sharing(host, workspace.config.github.login, last_url)
    )
    own = find()
    draft = after(own.last_written or stored)
    delivered = _write(host, own, draft)
    if delivered.delivery == "posted":
        # One push starts both the sensor and the workflow, so the other may have posted a moment earlier.
        with suppress(SourceError):
            own = find()
        if own.found and own.found.url != delivered.url:
            delivered = _write(host, own, draft)
    own.replace_later_ones(f"Callisto's report is in [an earlier comment]({delivered.url}).")
    return draft, delivered


def _sharing(host: CodeHost, login: str, last_url: str | None) -> Callable[[Comment], bool]:
    """A test for comments that Callisto wrote under another login, as against a stranger's copy."""
    trusts = cache(lambda author: author.lower() == login.lower() or host.is_trusted(author))
    return lambda found: found.url == last_url or bool(found.author and trusts(found.author))


def _same_report(one: str, other: str) -> bool:
    """Whether two comments agree. A link to the same line of a newer commit is no reason to edit."""
    return says_the_same(_FILE_LINK.sub(r"/\2", one), _FILE_LINK.sub(r"/\2", other))


def _write(host: CodeHost, own: OwnComment, draft: CommentDraft) -> Delivered:
    report, body = draft.report, draft.body
    # With no pipeline code, nothing is posted. An existing comment is still edited to say so.
    if not (own.found or report.touches_pipeline):
        return Delivered("not_needed")
    if own.found and _same_report(own.found.body, body):
        return Delivered("unchanged", own.found.url)
    if own.found and knows_more(own.found.body, report):
        return Delivered("unchanged", own.found.url, said=_KNOWS_MORE)

    def is_current(other: Comment) -> bool:
        """Without stored lineage there is nothing to add to a report on the same commit."""
        return commit_of(other.body) == report.head_commit and report.lineage_age_seconds is None

    written = own.write(body, is_current)
    if own.found and written is own.found:
        return Delivered("unchanged", written.url)
    if own.found:
        return Delivered("edited", written.url)
    advice = ""
    if written.author and written.author.lower() != host.login.lower():
        advice = f'\nSet `login = "{written.author}"` under [github], so that Callisto knows its own name.'
    return Delivered("posted", written.url, advice)
