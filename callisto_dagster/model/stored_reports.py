"""The reports on pull requests, as readers get them."""

from datetime import datetime

from msgspec import Struct

from callisto_dagster.model.report import Report
from callisto_dagster.model.runtime import Comparison
from callisto_dagster.model.tables.reports import PullState


class Review(Struct, kw_only=True):
    """A pull request's newest review. What only GitHub knows is None for a local one."""

    repository: str
    number: int
    head_commit: str
    reviewed_at: datetime
    verdict: str
    headline: str
    comment_url: str | None
    title: str | None
    url: str | None
    author: str | None
    state: PullState | None


class Reviews(Struct):
    """The newest first. `total` counts them all, before any limit."""

    reports: list[Review]
    total: int


class StoredReport(Struct):
    review: Review
    report: Report


class PullReport(Struct, kw_only=True):
    repository: str | None
    number: int
    # None if it was never reviewed. The versions that it brought are then all that is known of it.
    report: Report | None
    comparisons: list[Comparison] = []
