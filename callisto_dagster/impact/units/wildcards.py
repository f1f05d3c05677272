"""BigQuery's wildcard tables, such as `events_*`, which read every table whose name starts so."""

from collections.abc import Sequence

from msgspec.structs import replace

from callisto_dagster.impact.propagate.relation_diff import RelationDiff, by_name
from callisto_dagster.impact.units.unit import TableLookup, combined
from callisto_dagster.sql import Relation, Source, UnlistedColumns


def union_of(tables: Sequence[str], lookup: TableLookup) -> Relation:
    """The union of the tables, named after one that differs, so that lineage leads to that one.

    Other tables may match that the repository does not build, so only a column that is removed is missing.
    """
    diffs = {table: lookup.diff(table) for table in tables}
    relations = {table: found for table in tables if not (found := lookup.relation(table)).gone}
    if not relations:
        return lookup.relation(tables[0])
    first, *others = relations.values()
    for other in others:
        extra = (column for column in other.columns if all(column.name != one.name for one in first.columns))
        first = combined(other, replace(first, columns=(*first.columns, *extra)))
    name = next((table for table in relations if diffs[table] != RelationDiff()), tables[0])
    unlisted = first.unlisted or (UnlistedColumns(None, "wildcard", position=len(first.columns)),)
    opened = replace(first, name=name, keys=(), unlisted=unlisted)
    removed = (column for diff in diffs.values() for column in diff.removed)
    listed = by_name(first)
    return opened.lacking(column for column in removed if column not in listed)


def as_view(name: str, tables: Sequence[str], lookup: TableLookup) -> Relation:
    """A wildcard table of the catalog, as a view that copies each column from the matching tables."""
    relation = union_of(tables, lookup)
    columns = tuple(replace(one, sources=(Source(relation.name, one.name),)) for one in relation.columns)
    unlisted = tuple(replace(part, table=relation.name) for part in relation.unlisted)
    return replace(relation, name=name, columns=columns, unlisted=unlisted, row_sources=())
