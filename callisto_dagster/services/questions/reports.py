"""The stored reports on pull requests."""

from collections.abc import Iterator

import msgspec
import polars as pl

from callisto_dagster.identity.search import full_name
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import VersionChoice
from callisto_dagster.model.stored_reports import PullReport, Review, Reviews, StoredReport
from callisto_dagster.model.tables.reports import IMPACT_REPORT, PULL_REQUESTS
from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VERSIONS
from callisto_dagster.runtime.executions.jobs import JOB, VERSION
from callisto_dagster.services.questions.job_history import compare_job
from callisto_dagster.services.review.reports import latest_report
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.reader import Snapshot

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


def pull_report(workspace: Workspace, snapshot: Snapshot, number: int, repository: str | None) -> PullReport:
    """From the store alone: GitHub is not asked."""

    def is_meant(name: str | None) -> bool:
        return not (repository and name) or f"/{name}".lower().endswith(f"/{repository}".lower())

    reviewed = workspace.store.scan(IMPACT_REPORT).filter(pl.col("number") == number).select("repository")
    names = list(filter(is_meant, reviewed.unique().collect()["repository"]))
    if names[1:]:
        listed = ", ".join(f"`{name}#{number}`" for name in sorted(names))
        raise InputError(
            f"{len(names)} repositories have a pull request {number}", next_step=f"Name one of: {listed}."
        )
    if names and (stored := latest_report(workspace, names[0], number)):
        return PullReport(repository=names[0], number=number, report=stored.report)
    jobs = sorted({job for job, owner in _brought_by(snapshot, number) if is_meant(owner)})
    if not jobs:
        next_step = f"`callisto impact --pr {repository or 'OWNER/REPO'}#{number}` reads it from GitHub."
        raise InputError(f"the store has no report on pull request {number}", next_step=next_step)
    choice = VersionChoice(pull_request=number)
    comparisons = [compare_job(snapshot, full_name(job), after=choice) for job in jobs]
    return PullReport(repository=repository, number=number, report=None, comparisons=comparisons)


def _brought_by(snapshot: Snapshot, number: int) -> Iterator[tuple[Job, str | None]]:
    """The jobs of which a pull request has a new version, in production or in CI, with their repository."""
    versions, its_own = snapshot.scan(JOB_VERSIONS).drop_nulls("version"), pl.col("pull_request") == number
    # A version names one pull request, though several may have run it.
    previews = snapshot.scan(EXECUTIONS).filter(its_own, environment="preview")
    previews = previews.join(versions.filter(environment="preview"), on=VERSION, how="semi")
    for rows in (versions.filter(its_own), previews):
        for namespace, name, repository in rows.select(*JOB, "repository").unique().collect().iter_rows():
            yield Job(namespace, name), repository


def pull_url(workspace: Workspace, repository: str | None, number: int) -> str | None:
    """Its page at the code host. None unless a refresh or a review has met it there."""
    for row in workspace.store.rows(PULL_REQUESTS, pl.col("number") == number):
        if row.repository.lower() == (repository or "").lower():
            return row.url
    return None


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
