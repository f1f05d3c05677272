"""Runs the real jobs on the sample, in this process, and keeps the runs for `callisto ui` to show."""

from collections.abc import Callable
from pathlib import Path

import dagster as dg

from callisto_dagster.defs.build import build_definitions
from callisto_dagster.defs.pull_requests import PULL_REQUESTS, REVIEW_JOB, Branch, impact_report
from callisto_dagster.defs.refresh import REFRESH_JOB
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.model.config.load import DEFAULT_FILE
from callisto_dagster.model.errors import InputError
from callisto_dagster.sample.history import RENAME_COLUMN, REPOSITORY
from callisto_dagster.services.admin.dagster_home import dagster_home
from callisto_dagster.services.review.reports import ReportRecord, latest_report
from callisto_dagster.store.locking import DEFAULT_HOME

_QUIET = {"console": {"config": {"log_level": "CRITICAL"}}}


def materialise_sample(folder: Path, say: Callable[[str], None]) -> ReportRecord:
    """Returns the report on the sample's pull request."""
    resource = CallistoResource(config_file=str(folder / DEFAULT_FILE), home=str(folder / DEFAULT_HOME))
    defs, workspace = build_definitions(resource), resource.workspace()
    number, partition = RENAME_COLUMN.pull_request, f"{REPOSITORY}#{RENAME_COLUMN.pull_request}"
    review = dg.RunConfig(
        {impact_report.op.name: Branch(head=RENAME_COLUMN.name, base="main")}, loggers=_QUIET
    )
    with dg.DagsterInstance.from_config(str(dagster_home(workspace.store))) as instance:
        try:
            say("Materialising Callisto's assets on it with Dagster.")
            defs.resolve_job_def(REFRESH_JOB).execute_in_process(dg.RunConfig(loggers=_QUIET), instance)
            say(f'Reviewing pull request {number}, "{RENAME_COLUMN.change.message}".\n')
            instance.add_dynamic_partitions(str(PULL_REQUESTS.name), [partition])
            defs.resolve_job_def(REVIEW_JOB).execute_in_process(review, instance, partition)
        except dg.Failure as failure:
            raise InputError(str(failure.description)) from None
    stored = latest_report(workspace, REPOSITORY, number)
    assert stored, "a review that does not fail stores its report"
    return stored
