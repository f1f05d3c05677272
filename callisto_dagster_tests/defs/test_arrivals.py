import dagster as dg

from callisto_dagster.defs.build import build_definitions
from callisto_dagster.defs.refresh import event_arrivals
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.ingest.receive import check_values, keep
from callisto_dagster.services.steps.events import STEP
from callisto_dagster.store.spool import Spool
from callisto_dagster_tests.events import event


def test_a_refresh_is_asked_for_while_events_wait(workspace):
    def tick():
        with dg.instance_for_test() as instance:
            return event_arrivals(
                dg.build_sensor_context(instance, resources={"callisto": CallistoResource()})
            )

    spool = Spool(workspace.store.folder)
    assert isinstance(tick(), dg.SkipReason)
    keep(spool, check_values([event()]))
    first = tick()
    run_step(workspace, STEP)
    assert isinstance(tick(), dg.SkipReason)
    keep(spool, check_values([event(run="later")]))
    assert tick().run_key not in (None, first.run_key)


def test_the_maintenance_job_runs():
    result = build_definitions().resolve_job_def("maintenance").execute_in_process()
    assert result.success
