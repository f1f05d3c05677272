"""The row that every source uses to remember a dataset's earlier columns, so a change can be dated."""

from datetime import datetime
from typing import Annotated

from msgspec import Struct


class TypedName(Struct, frozen=True, gc=False):
    name: str
    type: str | None


class SchemaHistoryRow(Struct, gc=False):
    """A dataset's columns at one time. A row is added whenever their names, order or types differ."""

    namespace: Annotated[str, "The dataset's namespace."]
    name: Annotated[str, "The dataset's name."]
    version: Annotated[int, "1 for the columns as first seen, which is no change."]
    changed_at: Annotated[datetime, "The source's own time of the change, else when it was first seen."]
    changed_by: Annotated[str | None, "The user who made the change, or the file that shows it."]
    columns: Annotated[list[TypedName], "The columns, in order."]
