"""The executor that runs the refresh, as `[dagster] executor` names it."""

import sys
from typing import Any

import dagster as dg

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.extras import needs_extra

# The URL may hold a password, so it comes from the environment and not from the config.
_BROKER_VARIABLE = "CALLISTO_BROKER_URL"
# Each step of a run would import these again. The fork server passes over one that it cannot find.
_PRELOADED = [
    "callisto_dagster.defs.build",
    "dagster._core.storage.sqlite_storage",
    "dagster._core.storage.local_compute_log_manager",
    "upath.implementations.local",
]
_LOCATION = "callisto_dagster.definitions"


def configured_executor(config: Config) -> dg.ExecutorDefinition:
    if config.dagster.executor == "celery":
        with needs_extra("celery"):
            from dagster_celery import celery_executor
        redis = {"env": _BROKER_VARIABLE}
        return celery_executor.configured({"broker": redis, "backend": redis})
    if config.dagster.executor == "multiprocess":
        # A run's config may still set any of the executor's options.
        options = dg.multiprocess_executor.config_schema.as_field()
        return dg.multiprocess_executor.configured(_with_fork_server, config_schema=options)
    return dg.in_process_executor


def _with_fork_server(options: dict[str, Any]) -> dict[str, Any]:
    if sys.platform != "linux":  # On macOS, system libraries are not safe to use after a fork.
        return options
    # A user's own code location may start threads as it loads, so only Callisto's is loaded ahead.
    location = [_LOCATION] if _LOCATION in sys.modules else []
    modules = [*_PRELOADED, *location, "callisto_dagster.defs.preload"]
    return {"start_method": {"forkserver": {"preload_modules": modules}}} | options
