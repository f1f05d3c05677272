"""`[environments]` and `[runtime]`: which runs are production, and how they are compared."""

from callisto_dagster.model.config.section import Section


class Environments(Section, frozen=True):
    pass


class Runtime(Section, frozen=True):
    pass
