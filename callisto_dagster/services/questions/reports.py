"""The reports that pull requests have had."""

import msgspec
import polars as pl

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.stored_reports import Review, Reviews, StoredReport
from callisto_dagster.model.tables.reports import IMPACT_REPORT, PULL_REQUESTS
from callisto_dagster.services.review.reports import latest_report
from callisto_dagster.services.workspace import Workspace

_PULL = ("repository", "number")


def reviews(workspace: Workspace, limit: int) -> Reviews:
    """Pull requests that touch no pipeline code are left out."""
    found = _newest(workspace).filter(pl.col("delivery") != "not_needed")
    return Reviews(_as_reviews(found.head(limit or found.height)), found.height)


def stored_report(workspace: Workspace, repository: str, number: int) -> StoredReport:
    if (stored := latest_report(workspace, repository, number)) is None:
        raise InputError(
            f"there is no report on {repository}#{number}",
            next_step="Reports are stored when the pull request sensor reviews a change.",
        )
    found = _newest(workspace, pl.col("repository") == stored.row.repository, pl.col("number") == number)
    return StoredReport(_as_reviews(found)[0], stored.report)


def _newest(workspace: Workspace, *where: pl.Expr) -> pl.DataFrame:
    pulls = workspace.store.scan(PULL_REQUESTS).filter("is_head").unique(_PULL).drop("head_commit")
    return (
        workspace.store.scan(IMPACT_REPORT)
        .filter(*where or (True,))
        .join(pulls, on=_PULL, how="left")
        .select(*Review.__struct_fields__, "delivery")
        .sort("reviewed_at", *_PULL, descending=True)
        .unique(_PULL, keep="first", maintain_order=True)
        .collect()
    )


def _as_reviews(found: pl.DataFrame) -> list[Review]:
    return msgspec.convert(found.to_dicts(), list[Review])
