"""Column edges from files into a table: by `$1:field`, by name, or as whole records."""

import re
from collections.abc import Iterable, Iterator

from callisto_dagster.catalog.build.job_spec import EVERY_COLUMN, ColumnLink
from callisto_dagster.catalog.build.schemas import Columns
from callisto_dagster.catalog.lineage.guessing import links_by_name
from callisto_dagster.sql import Relation

# Where an external table puts each whole record.
EXTERNAL_RECORD = "value"

_POSITION = re.compile(r"\$(\d+)")
_RECORD_TYPES = ("variant", "object")


def fields_read(files: Columns, column: str, path: str, *, by_position: bool) -> list[tuple[str, str | None]]:
    """The fields behind `$1:path` or `$2`. Those of a whole record come with their place in it."""
    if not (position := _POSITION.fullmatch(column)):
        is_metadata = column.startswith("metadata$")
        return [] if is_metadata else [(field_at(files, f"{column}.{path}".rstrip(".")), None)]
    names, place = files.top_level, int(position[1]) - 1
    if by_position:
        return [(names[place] if 0 <= place < len(names) else column, None)]
    if path:
        return [(field_at(files, path), None)]
    return [(name, name) for name in names] or [(column, None)]


def read_by_position(relations: Iterable[Relation]) -> set[str]:
    """The locations whose `$1` is the first column of a CSV file, and not a whole record."""
    sources = (source for relation in relations for column in relation.columns for source in column.sources)
    return {
        source.table for source in sources if source.column != "$1" and _POSITION.fullmatch(source.column)
    }


def field_at(files: Columns, path: str) -> str:
    """The deepest field that the schema lists on this path: a map's keys are not fields."""
    prefix = path
    while prefix and not files.find(prefix):
        prefix = prefix.rpartition(".")[0]
    return files.spell(prefix or path)


def loaded_by_name(files: Columns, table: Columns) -> Iterator[ColumnLink]:
    """MATCH_BY_COLUMN_NAME. A side whose columns are not all known is taken to have those of the other."""
    reason = "loaded by column name"
    if not (files.fields or table.fields):
        yield ColumnLink(files.dataset, EVERY_COLUMN, table.dataset, EVERY_COLUMN, "parsed", reason)
    names = {name: table.find(name) or (None if table.closed else name.lower()) for name in files.top_level}
    if not files.closed:
        names |= {name: name for name in table.top_level if not files.find(name)}
    for field, column in names.items():
        if column:
            yield ColumnLink(
                files.dataset, field, table.dataset, column, "parsed", reason, subtype="IDENTITY"
            )


def record_column(table: Columns) -> str | None:
    """The column that takes whole records, where a load names none: a table's only one, a VARIANT."""
    only = table.fields[0] if len(table.fields) == 1 else None
    return only.name if only and (only.type or "").lower() in _RECORD_TYPES else None


def loaded_without_sql(files: Columns, table: Columns, record: str | None) -> Iterator[ColumnLink]:
    """A load whose column expressions we do not have: by name, and whole into the `record` column."""
    yield from (link for link in links_by_name([files], table) if link.to_column != record)
    reason = "loaded as whole records"
    for field in files.top_level if record else ():
        yield ColumnLink(
            files.dataset,
            field,
            table.dataset,
            record,
            "declared",
            reason,
            subtype="IDENTITY",
            to_field=field,
        )
