"""Settings for `celery -A dagster_celery.app worker`, which finds this module by its name on PYTHONPATH."""

import os

broker_url = result_backend = os.environ["CALLISTO_BROKER_URL"]

# A step stays in the queue until it has ended, so another worker runs it if this one dies.
task_acks_late = True
task_reject_on_worker_lost = True
worker_prefetch_multiplier = 1

broker_transport_options = {
    # Redis cannot tell a dead worker from a slow one. Running a slow step twice does no harm.
    "visibility_timeout": int(os.environ.get("CALLISTO_REDELIVER_SECONDS", "900")),
    # Look for such steps every ten seconds, not every hundred.
    "unacked_restore_throttle": 1,
}
