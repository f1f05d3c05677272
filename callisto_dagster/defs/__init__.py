"""Dagster wiring: assets, checks, resources, the schedule and the sensors. No logic of its own."""
