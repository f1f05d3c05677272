"""Which change made a job cost more, and what a pull request does."""

import polars as pl

from callisto_dagster.identity.search import full_name
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Job
from callisto_dagster.model.replies import CostChanges, PullReport
from callisto_dagster.model.tables.reports import IMPACT_REPORT
from callisto_dagster.model.tables.runtime import JOB_VERSIONS
from callisto_dagster.services.derive.regressions import read_regressions
from callisto_dagster.services.questions.job_history import compare_job, find_job, job_history
from callisto_dagster.services.review.reports import latest_report
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.reader import Snapshot

_MOST_COMPARED = 3


def cost_changes(snapshot: Snapshot, name: str | None) -> CostChanges:
    rows = read_regressions(snapshot, name)
    if name is None:
        return CostChanges(job=None, regressions=rows, comparisons=[])
    causes = dict.fromkeys(
        (full_name(Job(row.cause_namespace, row.cause_name)), row.version)
        for row in rows
        if row.cause_namespace and row.cause_name and row.version
    )
    comparisons = [
        compare_job(snapshot, job, after=version) for job, version in list(causes)[:_MOST_COMPARED]
    ]
    comparisons = comparisons or [compare_job(snapshot, name)]
    compared = {found.after.version for found in comparisons if found.after}
    previews = [entry.figures for entry in job_history(snapshot, name).versions if entry.figures.provisional]
    comparisons += [
        compare_job(snapshot, name, after=p.version) for p in previews[-1:] if p.version not in compared
    ]
    return CostChanges(job=find_job(snapshot, name), regressions=rows, comparisons=comparisons)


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
    versions = snapshot.rows(JOB_VERSIONS, pl.col("pull_request") == number, pl.col("version").is_not_null())
    jobs = sorted({Job(row.job_namespace, row.job_name) for row in versions if is_meant(row.repository)})
    if not jobs:
        next_step = f"`callisto impact --pr {repository or 'OWNER/REPO'}#{number}` reads it from GitHub."
        raise InputError(f"the store has no report on pull request {number}", next_step=next_step)
    comparisons = [compare_job(snapshot, full_name(job), pull_request=number) for job in jobs]
    return PullReport(repository=repository, number=number, report=None, comparisons=comparisons)
