"""The job that brings the store up to date, and the schedule and the sensor that start it."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from callisto_dagster.defs.metadata import SNAPSHOT_KEY
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.services.ingest.receive import arrivals

REFRESH_JOB = "refresh"

_UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
# A run whose process was killed stays STARTED, and must not block the schedule forever.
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
            execution_fn=_scheduled_run,
            execution_timezone="UTC",
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="Starts a refresh, unless one is under way. Set the times in `[dagster] schedule`.",
        )
    except dg.DagsterInvalidDefinitionError:
        problem = "`dagster.schedule` is not a cron line"
        raise ConfigError(problem, place=config.file, next_step='Write one such as "*/15 * * * *".') from None
    return dg.Definitions(jobs=[job], schedules=[schedule], sensors=[event_arrivals])


def _skip_if_running(instance: dg.DagsterInstance) -> dg.SkipReason | None:
    recent = datetime.now(UTC) - _ABANDONED_AFTER
    running = dg.RunsFilter(job_name=REFRESH_JOB, statuses=_UNFINISHED, created_after=recent)
    return dg.SkipReason("A refresh is still under way.") if instance.get_runs_count(running) else None


def _scheduled_run(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    return _skip_if_running(context.instance) or dg.RunRequest()


@dg.sensor(
    job_name=REFRESH_JOB,
    minimum_interval_seconds=60,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Starts a refresh when `callisto serve` or a Kafka topic holds new events.",
)
def event_arrivals(
    context: dg.SensorEvaluationContext, callisto: CallistoResource
) -> dg.RunRequest | dg.SkipReason:
    if skip := _skip_if_running(context.instance):
        return skip
    with plain_failures():
        waiting = arrivals(callisto.workspace())
    # Dagster uses a run key once, so after a failed refresh these events wait for more or for the schedule.
    return dg.RunRequest(run_key=waiting) if waiting else dg.SkipReason("No events are waiting.")
