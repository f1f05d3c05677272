"""`[events]`: where OpenLineage events are read from."""

from callisto_dagster.model.config.section import Section


class Events(Section, frozen=True):
    # Files, folders and s3:// prefixes.
    paths: tuple[str, ...] = ()
