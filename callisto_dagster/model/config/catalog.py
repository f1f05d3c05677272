"""`[catalog]` and `[[namespaces]]`: what the user knows about the estate that no source says."""

from callisto_dagster.model.config.section import Section


class Catalog(Section, frozen=True):
    pass


class Namespace(Section, frozen=True):
    namespace: str
