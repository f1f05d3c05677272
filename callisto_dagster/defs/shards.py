"""The refresh on several processes or machines: its executor, and the shards that run before a heavy step."""

import dagster as dg

from callisto_dagster.defs.keys import key_of
from callisto_dagster.defs.metadata import outcome_metadata
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.extras import needs_extra
from callisto_dagster.model.shard import Shard
from callisto_dagster.services.derive.step import Step, run_shard

# It may hold a password, so it is not a config key.
BROKER_VARIABLE = "CALLISTO_BROKER_URL"


def configured_executor(config: Config) -> dg.ExecutorDefinition:
    if config.dagster.executor == "celery":
        with needs_extra("celery"):
            from dagster_celery import celery_executor
        redis = {"env": BROKER_VARIABLE}
        return celery_executor.configured({"broker": redis, "backend": redis})
    return dg.multiprocess_executor if config.dagster.executor == "multiprocess" else dg.in_process_executor


def shard_assets(step: Step, count: int) -> list[dg.AssetsDefinition]:
    """None where the step does all its work itself."""
    return (
        [_shard(step, Shard(number, count)) for number in range(count)]
        if step.run_shard and count > 1
        else []
    )


def _shard(step: Step, share: Shard) -> dg.AssetsDefinition:
    @dg.asset(
        key=["shards", f"{step.name}_{share.number + 1}"],
        deps=[key_of(read) for read in step.reads if read not in step.writes],
        description=f"Share {share.number + 1} of {share.of} of the heavy work in the {step.name} step.",
        group_name="shards",
    )
    def shard(context: dg.AssetExecutionContext, callisto: CallistoResource) -> dg.MaterializeResult[None]:
        with plain_failures():
            outcome = run_shard(callisto.workspace(), step, share)
        for message in outcome.problems + outcome.notes:
            context.log.warning(message)
        return dg.MaterializeResult(metadata=outcome_metadata(outcome))

    return shard
