"""Column edges from files into a table: by `$1:field`, by name, or as whole records."""

import re
from collections.abc import Iterator

from callisto_dagster.catalog.activity import EVERY_COLUMN, Link
from callisto_dagster.catalog.schemas import Columns

_POSITION = re.compile(r"\$(\d+)")
_RECORD_TYPES = ("variant", "object")


def fields_read(files: Columns, column: str, path: str) -> list[tuple[str, str | None]]:
    """The fields behind `$1:path` or `$2`. Those of a whole record come with their place in it."""
    position = _POSITION.fullmatch(column)
    if not position:
        return (
            []
            if column.startswith("metadata$")
            else [(field_at(files, f"{column}.{path}".rstrip(".")), None)]
        )
    if path:
        return [(field_at(files, path), None)]
    return (
        [(name, name) for name in files.top_level]
        if position[1] == "1" and files.fields
        else [(column, None)]
    )


def field_at(files: Columns, path: str) -> str:
    """The deepest field that the schema lists on this path: a map's keys are not fields."""
    prefix = path
    while prefix and not files.find(prefix):
        prefix = prefix.rpartition(".")[0]
    return files.spell(prefix or path)


def loaded_by_name(files: Columns, table: Columns, reason: str) -> Iterator[Link]:
    """MATCH_BY_COLUMN_NAME. A side whose columns are not all known is taken to have those of the other."""
    if not (files.fields or table.fields):
        yield Link(files.dataset, EVERY_COLUMN, table.dataset, EVERY_COLUMN, "parsed", reason)
    names = {name: table.find(name) or (None if table.closed else name.lower()) for name in files.top_level}
    if not files.closed:
        names |= {name: name for name in table.top_level if not files.find(name)}
    for field, column in names.items():
        if column:
            yield Link(files.dataset, field, table.dataset, column, "parsed", reason, subtype="IDENTITY")


def record_column(table: Columns) -> str | None:
    """The column that takes whole records, where a load names none: a table's only one, a VARIANT."""
    only = table.fields[0] if len(table.fields) == 1 else None
    return only.name if only and (only.type or "").lower() in _RECORD_TYPES else None


def loaded_whole(files: Columns, table: Columns, column: str, reason: str) -> Iterator[Link]:
    for field in files.top_level:
        yield Link(
            files.dataset, field, table.dataset, column, "parsed", reason, subtype="IDENTITY", to_field=field
        )
