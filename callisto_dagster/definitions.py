"""The `callisto` code location: the refresh, its schedule and checks, and the pull request sensor."""

from callisto_dagster.defs.build import build_definitions

defs = build_definitions()
