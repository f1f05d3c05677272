"""The sensor that refreshes the catalog when events have arrived at the server or on Kafka."""

import dagster as dg

from callisto_dagster.defs.refresh import REFRESH_JOB, is_refreshing
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.config.root import Config
from callisto_dagster.services.ingest.receive import arrivals


@dg.sensor(
    job_name=REFRESH_JOB,
    minimum_interval_seconds=60,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Starts a refresh when `callisto serve` or a Kafka topic holds new events.",
)
def event_arrivals(
    context: dg.SensorEvaluationContext, callisto: CallistoResource
) -> dg.RunRequest | dg.SkipReason:
    if is_refreshing(context.instance):
        return dg.SkipReason("A refresh is still under way.")
    with plain_failures():
        waiting = arrivals(callisto.workspace())
    # Events that a failed refresh left behind wait for the schedule, or for more to arrive.
    return dg.RunRequest(run_key=waiting) if waiting else dg.SkipReason("No events are waiting.")


def definitions(_config: Config) -> dg.Definitions:
    return dg.Definitions(sensors=[event_arrivals])
