"""The hand-kept file that registers consumers and corrects edges."""

from typing import Annotated

from msgspec import Struct

from callisto_dagster.model.tables.declare import Table


class RegistryRow(Struct):
    """The registry as it last was without a fault. It has one row."""

    origin: Annotated[str, "The file, as the config names it."]
    content: Annotated[bytes, "Its text in UTF-8, less credentials in URLs and comments."]
    doubted_bytes: Annotated[int | None, "The size of a later version that is held back as cut."] = None
    doubted_ns: Annotated[int | None, "When that was written, in nanoseconds since 1970."] = None


REGISTRY_FILE = Table("raw_registry", RegistryRow, key=("origin",), raw=True)
