"""The executor that runs the refresh, as `[dagster] executor` names it."""

import sys
from typing import Any

import dagster as dg

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.extras import needs_extra

# The URL may hold a password, so it comes from the environment and not from the config.
_BROKER_VARIABLE = "CALLISTO_BROKER_URL"
# Importing these takes seconds, so it is done once, in a process that each step is forked from.
# None of them may start a thread as it is imported: a forked process would wait for that thread forever.
PRELOADED = [
    "callisto_dagster.defs.build",
    "callisto_dagster.services.derive.catalog_refresh",
    "callisto_dagster.services.derive.folding",
    "dagster._core.storage.event_log",
    "dagster._core.storage.runs",
    "dagster._core.storage.schedules",
]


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
    return {"start_method": {"forkserver": {"preload_modules": PRELOADED}}} | options
