"""The asset that publishes each snapshot to Iceberg. It exists only where `[iceberg]` is configured."""

import dagster as dg

from callisto_dagster.defs.metadata import SNAPSHOT_KEY
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.services.admin.export import publish_iceberg


@dg.asset(deps=[SNAPSHOT_KEY], group_name="publishing", kinds={"iceberg"})
def iceberg_tables(callisto: CallistoResource) -> dg.MaterializeResult[None]:
    """A copy of the snapshot's derived tables in the configured Iceberg catalog."""
    with plain_failures():
        return dg.MaterializeResult(metadata=publish_iceberg(callisto.workspace()).facts)


_JOB = dg.define_asset_job("publish_iceberg", [iceberg_tables])


@dg.asset_sensor(asset_key=SNAPSHOT_KEY, job=_JOB, default_status=dg.DefaultSensorStatus.RUNNING)
def iceberg_after_refresh() -> dg.RunRequest:
    """Publishes after each refresh, in a run of its own, so that a failing catalog holds nothing up."""
    return dg.RunRequest()


ICEBERG = dg.Definitions(assets=[iceberg_tables], jobs=[_JOB], sensors=[iceberg_after_refresh])
