"""Puts the assets, checks, jobs, schedules and sensors together as the main code location."""

import dagster as dg

from callisto_dagster.defs.checks import CHECKS
from callisto_dagster.defs.estate.sensor import estate_sensor
from callisto_dagster.defs.executors import configured_executor
from callisto_dagster.defs.iceberg import ICEBERG
from callisto_dagster.defs.pull_requests import impact_report, pull_request_sensor, review_job
from callisto_dagster.defs.refresh import refresh_definitions
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.defs.steps import step_definitions
from callisto_dagster.defs.upkeep import maintenance, maintenance_schedule

# Not the number of cores, since every process that loads the definitions must find the same assets.
_DEFAULT_SHARDS = 2


def build_definitions(
    resource: CallistoResource | None = None, executor: dg.ExecutorDefinition | None = None
) -> dg.Definitions:
    """Callisto's code location, on the environment's config and store unless `resource` names others.

    It reads the config only: no store, credential or connection is needed to load it.
    `executor` runs the refresh, in place of the one that the config names.
    """
    resource = resource or CallistoResource()
    config = resource.workspace().config
    fixed = dg.Definitions(
        assets=[impact_report],
        asset_checks=CHECKS,
        jobs=[review_job, maintenance],
        schedules=[maintenance_schedule],
        sensors=[estate_sensor, pull_request_sensor],
        resources={"callisto": resource},
        # Starting a process takes longer than most steps do.
        executor=dg.in_process_executor,
    )
    executor = executor or configured_executor(config)
    shards = config.dagster.shards or (1 if executor.name == dg.in_process_executor.name else _DEFAULT_SHARDS)
    configured = [step_definitions(shards), refresh_definitions(config, executor)]
    return dg.Definitions.merge(fixed, *configured, *([ICEBERG] if config.iceberg else []))
