"""`[[avro]]`: a bucket prefix or folder that holds Avro files."""

from callisto_dagster.model.config.section import Section


class AvroSource(Section, frozen=True):
    path: str
