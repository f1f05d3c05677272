"""`[dagster]`: the schedule, and what the estate shows in the Dagster UI."""

from callisto_dagster.model.config.section import Section


class Dagster(Section, frozen=True):
    schedule: str = "*/15 * * * *"
