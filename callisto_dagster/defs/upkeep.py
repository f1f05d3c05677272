"""The nightly job that keeps the store small and quick."""

import dagster as dg

from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.services.admin.upkeep import maintain


@dg.op
def maintain_store(callisto: CallistoResource) -> dg.Output[None]:
    with plain_failures():
        return dg.Output(None, metadata=maintain(callisto.workspace()).facts)


@dg.job(description="Joins small files, deletes unused ones, and applies the retention setting.")
def maintenance() -> None:
    maintain_store()


maintenance_schedule = dg.ScheduleDefinition(
    job=maintenance,
    cron_schedule="37 3 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
