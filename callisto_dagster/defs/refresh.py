"""The job that brings the store up to date, and its schedule."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from callisto_dagster.defs.keys import SNAPSHOT_KEY
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError

REFRESH_JOB = "refresh"

_UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
# A run whose process was killed stays STARTED, and must not hold the schedule back for good.
_ABANDONED_AFTER = timedelta(hours=2)


def refresh_definitions(config: Config, executor: dg.ExecutorDefinition) -> dg.Definitions:
    job = dg.define_asset_job(
        REFRESH_JOB,
        dg.AssetSelection.assets(SNAPSHOT_KEY).upstream(),
        description="Reads the configured sources, updates the derived tables and publishes a snapshot.",
        executor_def=executor,
    )

    try:
        schedule = dg.ScheduleDefinition(
            name="refresh_schedule",
            job=job,
            cron_schedule=config.dagster.schedule,
            execution_fn=_unless_under_way,
            execution_timezone="UTC",
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="Starts a refresh, unless one is under way. Set the times in `[dagster] schedule`.",
        )
    except dg.DagsterInvalidDefinitionError:
        problem = "`dagster.schedule` is not a cron line"
        raise ConfigError(problem, place=config.file, next_step='Write one such as "*/15 * * * *".') from None
    return dg.Definitions(jobs=[job], schedules=[schedule])


def is_refreshing(instance: dg.DagsterInstance) -> bool:
    recent = datetime.now(UTC) - _ABANDONED_AFTER
    running = dg.RunsFilter(job_name=REFRESH_JOB, statuses=_UNFINISHED, created_after=recent)
    return instance.get_runs_count(running) > 0


def _unless_under_way(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    return (
        dg.SkipReason("A refresh is still under way.") if is_refreshing(context.instance) else dg.RunRequest()
    )
