"""Avro files, their schemas, and the datasets that they add up to."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct

from callisto_dagster.model.avro.schema import AvroField
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow


class AvroFileRow(Struct, gc=False):
    """A schema file, or a container file whose header was read. It is read again only when it changes."""

    namespace: Annotated[str, "The bucket that holds it, or `file`."]
    path: Annotated[str, "Its key or path."]
    container: Annotated[bool, "Whether it holds data, or only a schema."]
    stamp: Annotated[str, "Its ETag, or its size and modification time."]
    modified_at: Annotated[datetime, "When it was written."]
    schema_id: Annotated[str | None, "Its last readable schema, in `raw_avro_schemas`."]
    problem: Annotated[str | None, "Why it cannot be read. With no schema either, it is not Avro."]


class AvroSchemaRow(Struct, gc=False):
    """A distinct schema, as a file holds it."""

    schema_id: Annotated[str, "A hash of the text."]
    schema_json: Annotated[str, "The text. It may refer to types of other files."]


class AvroDatasetRow(Struct, gc=False):
    """A prefix of container files, a prefix or topic that config maps a schema to, or a lone schema file."""

    namespace: Annotated[str, "Such as s3://acme-lake or kafka://events."]
    name: Annotated[str, "The prefix with no slash at either end, the topic, or the schema file's path."]
    kind: Annotated[Literal["files", "topic", "schema"], "files, topic or schema."]
    records: Annotated[list[str], "The full names of its top-level types, used to match an .avsc to it."]
    fields: Annotated[list[AvroField], "Its fields in order, each record's before those nested in it."]
    partition_keys: Annotated[list[str], "Columns that its folders add: `day` for day=05."]
    complete: Annotated[bool, "Whether those are all its fields."]
    files: Annotated[list[str], "The files that the fields were taken from."]
    modified_at: Annotated[datetime, "When the newest of those was written."]


AVRO_FILES = Table("raw_avro_files", AvroFileRow, key=("namespace", "path"), raw=True)
AVRO_SCHEMAS = Table("raw_avro_schemas", AvroSchemaRow, key=("schema_id",), raw=True)
AVRO_DATASETS = Table("raw_avro_datasets", AvroDatasetRow, key=("namespace", "name"), raw=True)
AVRO_SCHEMA_HISTORY = Table(
    "raw_avro_schema_history", SchemaHistoryRow, key=("namespace", "name", "version"), raw=True
)
