"""The tables that the store keeps about itself, and its copy of the registry file."""

from datetime import datetime
from typing import Annotated

from msgspec import Struct

from callisto_dagster.model.tables.declare import Table


class TableVersion(Struct, frozen=True):
    name: str
    version: int


class SnapshotRow(Struct):
    """The last finished refresh: the version of each table that readers use. It has one row."""

    number: Annotated[int, "Counts the refreshes that changed something."]
    created_at: Annotated[datetime, "When the refresh ended."]
    format_version: Annotated[int, "The store's format; a release refuses a newer one than its own."]
    binder_version: Annotated[str, "A hash of the code and libraries that derived the tables."]
    tables: Annotated[list[TableVersion], "Each table's Delta version."]


class StepStateRow(Struct):
    """How one step of the refresh last ended."""

    step: Annotated[str, "The step's name."]
    recipe: Annotated[str, "A hash of the code version and the settings that it ran with."]
    tables: Annotated[list[TableVersion], "The Delta versions that it read and left behind."]
    cursor: Annotated[str | None, "How far it has read, in the step's own terms."]
    problems: Annotated[list[str], "What went wrong, for a source that failed in whole or in part."]


class IngestedNamespaceRow(Struct):
    """A namespace that was given to `callisto ingest --namespace`, and so counts as mapped."""

    namespace: Annotated[str, "The namespace as it was given."]
    kind: Annotated[str, "What was loaded: events, snowflake or avro."]


class RegistryRow(Struct):
    """The last valid version of the registry file. It has one row."""

    origin: Annotated[str, "The file, as the config names it."]
    content: Annotated[bytes, "Its text in UTF-8, less credentials in URLs and comments."]
    doubted_bytes: Annotated[int | None, "The size of a later version that seems truncated."] = None
    doubted_ns: Annotated[int | None, "When that was written, in nanoseconds since 1970."] = None


SNAPSHOT = Table("snapshot", SnapshotRow, key=("number",))
STEP_STATE = Table("step_state", StepStateRow, key=("step",))
INGESTED_NAMESPACES = Table("raw_namespaces", IngestedNamespaceRow, key=("namespace", "kind"), raw=True)
REGISTRY_FILE = Table("raw_registry", RegistryRow, key=("origin",), raw=True)
