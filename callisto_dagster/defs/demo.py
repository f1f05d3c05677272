"""Runs the real jobs on the sample, in this process, and keeps the runs for `callisto ui` to show."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg

from callisto_dagster.defs.build import build_definitions
from callisto_dagster.defs.refresh import REFRESH_JOB
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.model.config.load import DEFAULT_FILE
from callisto_dagster.sample.history import RENAME_COLUMN, REPOSITORY
from callisto_dagster.services.dagster_home import dagster_home
from callisto_dagster.store.store import DEFAULT_HOME

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialise_sample(folder: Path, say: Callable[[str], None]) -> str:
    """Returns the comment for the sample's pull request."""
    from callisto_dagster.services.reports import latest_report

    resource = CallistoResource(config_file=str(folder / DEFAULT_FILE), home=str(folder / DEFAULT_HOME))
    defs, workspace = build_definitions(resource), resource.workspace()
    with dg.DagsterInstance.from_config(str(dagster_home(workspace.store))) as instance:
        say("Materialising Callisto's assets on it with Dagster.")
        _run(defs, REFRESH_JOB, instance, {})
        number = RENAME_COLUMN.pull_request
        say(f'Reviewing pull request {number}, "{RENAME_COLUMN.change.message}":\n')
        partition = f"{REPOSITORY}#{number}"
        instance.add_dynamic_partitions("pull_requests", [partition])
        head = {"ops": {"impact_report": {"config": {"head": RENAME_COLUMN.name}}}}
        _run(defs, "review_pull_request", instance, head, partition)
    stored = latest_report(workspace, REPOSITORY, number)
    return stored.comment


def _run(
    defs: dg.Definitions,
    job: str,
    instance: dg.DagsterInstance,
    config: dict[str, Any],
    partition: str | None = None,
) -> None:
    defs.resolve_job_def(job).execute_in_process(_QUIET | config, instance, partition)
