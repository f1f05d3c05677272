"""Finding pull requests."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from callisto_dagster.model.tables.reports import PullRequestRow
from callisto_dagster.sources.hosts.github.api import Api
from callisto_dagster.sources.hosts.github.records import Pull

# An update can show in the list later than its own timestamp says.
_OVERLAP = timedelta(minutes=5)
# Pages are offsets, so the order must be given in full: with `sort=updated` it defaults to oldest first.
_NEWEST_FIRST = {"sort": "updated", "direction": "desc"}


@dataclass(frozen=True)
class PullListing:
    pulls: list[PullRequestRow]
    etag: str | None


def updated_pulls(api: Api, since: datetime, etag: str | None = None) -> PullListing:
    """The pull requests, open or not, that changed since then. With the last listing's ETag, often none."""
    pages = list(updated_pages(api, since, etag))
    found = {pull.number: pull for page in reversed(pages) for pull in page.pulls}
    return PullListing(list(found.values()), pages[0].etag if pages else etag)


def updated_pages(api: Api, since: datetime, etag: str | None, first: int = 1) -> Iterator[PullListing]:
    """The same a page at a time, newest first."""
    for answer in api.pages("pulls", etag, first, state="all", **_NEWEST_FIRST):
        page = api.decode(answer, list[Pull])
        recent = [as_row(api, pull) for pull in page if pull.updated_at >= since - _OVERLAP]
        yield PullListing(recent, answer.headers.get("etag"))
        if len(recent) < len(page):
            return


def last_update(api: Api) -> datetime | None:
    """When any pull request last changed, by GitHub's clock."""
    newest = api.get("pulls", list[Pull], state="all", per_page=1, **_NEWEST_FIRST)
    return newest[0].updated_at if newest else None


def open_pulls(api: Api) -> list[PullRequestRow]:
    return [pull for page in open_pages(api) for pull in page]


def open_pages(api: Api, first: int = 1) -> Iterator[list[PullRequestRow]]:
    for answer in api.pages("pulls", None, first, state="open", sort="created", direction="desc"):
        yield [as_row(api, pull) for pull in api.decode(answer, list[Pull])]


def read_pull(api: Api, number: int) -> Pull:
    return api.get(f"pulls/{number}", Pull)


def as_row(api: Api, pull: Pull) -> PullRequestRow:
    return PullRequestRow(
        repository=api.repository,
        number=pull.number,
        head_commit=pull.head.sha,
        is_head=True,
        title=pull.title,
        url=pull.html_url,
        author=pull.user.login if pull.user else None,
        state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
        draft=pull.draft,
        base_branch=pull.base.ref,
        head_branch=pull.head.ref,
        merge_commit=pull.merge_commit_sha if pull.merged_at else None,
        test_merge_commits=[pull.merge_commit_sha] if pull.merge_commit_sha and not pull.merged_at else [],
        created_at=pull.created_at,
        updated_at=pull.updated_at,
        merged_at=pull.merged_at,
    )
