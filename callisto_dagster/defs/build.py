"""Joins the modules of this package that offer a function `definitions(config)`."""

import pkgutil
from importlib import import_module

import dagster as dg

from callisto_dagster import defs
from callisto_dagster.defs.refresh import refresh_definitions
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.defs.shards import configured_executor


def build_definitions(
    resource: CallistoResource | None = None, executor: dg.ExecutorDefinition | None = None
) -> dg.Definitions:
    """Callisto's code location, on the environment's config and store unless `resource` names others.

    It reads the config only: no store, credential or connection is needed to load it.
    `executor` runs the refresh, in place of the one that the config names.
    """
    resource = resource or CallistoResource()
    config = resource.workspace().config
    modules = [
        import_module(f"{defs.__name__}.{found.name}") for found in pkgutil.iter_modules(defs.__path__)
    ]
    parts = [module.definitions(config) for module in modules if hasattr(module, "definitions")]
    parts.append(refresh_definitions(config, executor or configured_executor(config)))
    # Starting a process takes longer than most steps do.
    shared = dg.Definitions(resources={"callisto": resource}, executor=dg.in_process_executor)
    return dg.Definitions.merge(shared, *parts)
