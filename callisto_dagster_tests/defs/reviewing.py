"""Does what Dagster's daemon does with the pull request sensor, one tick at a time."""

from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import dagster as dg

from callisto_dagster.defs import pull_requests
from callisto_dagster.defs.build import build_definitions


class Daemon:
    def __init__(self):
        Path("dagster").mkdir()
        self.definitions, self.instance = (
            build_definitions(),
            dg.DagsterInstance.local_temp(
                str(Path("dagster").resolve()), overrides={"telemetry": {"enabled": False}}
            ),
        )
        self.cursor, self.ahead, self.keys = None, timedelta(), set()

    def refresh(self):
        assert self.definitions.resolve_job_def("refresh").execute_in_process().success

    def evaluate(self, seconds=60):
        """What the sensor asks for, this much later than its last tick."""
        self.ahead += timedelta(seconds=seconds)
        context = dg.build_sensor_context(
            instance=self.instance,
            instance_ref=self.instance.get_ref(),
            cursor=self.cursor,
            resources=self.definitions.resources,
            definitions=self.definitions,
        )
        with context, patch.object(pull_requests, "datetime") as clock:
            clock.now = lambda zone: datetime.now(zone) + self.ahead
            result = self.definitions.resolve_sensor_def("pull_request_sensor").evaluate_tick(context)
        self.cursor = result.cursor
        for request in result.dynamic_partitions_requests or ():
            self.instance.add_dynamic_partitions(request.partitions_def_name, request.partition_keys)
        return result

    def tick(self, seconds=60):
        """Evaluates the sensor and runs what it asks for. Returns the runs' results."""
        requests = [
            request for request in self.evaluate(seconds).run_requests if request.run_key not in self.keys
        ]
        self.keys.update(request.run_key for request in requests)
        return [self.review(request.partition_key, tags=request.tags) for request in requests]

    def review(self, partition, **options):
        job = self.definitions.resolve_job_def(pull_requests.REVIEW_JOB)
        return job.execute_in_process(
            instance=self.instance, partition_key=partition, raise_on_error=False, **options
        )


def shown(result):
    """The metadata that the UI shows for a review."""
    (materialization,) = result.asset_materializations_for_node("impact_report")
    return {name: entry.value for name, entry in materialization.metadata.items()}
