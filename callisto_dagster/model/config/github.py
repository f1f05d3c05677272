"""`[github]`: how to reach GitHub, and how to comment."""

from callisto_dagster.model.config.section import Section


class GitHub(Section, frozen=True):
    dry_run: bool = False
