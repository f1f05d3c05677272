"""`[[repositories]]`: a repository that holds pipeline code."""

from callisto_dagster.model.config.section import Section


class Repository(Section, frozen=True):
    # OWNER/REPO on GitHub.
    name: str
