"""From ACCESS_HISTORY's JSON to lists of what each query read and wrote."""

from collections import defaultdict

import msgspec
import polars as pl
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables.snowflake import Accessed, AccessedColumn, ColumnSource
from callisto_dagster.sources.warehouses.snowflake.history import QUERY_ID
from callisto_dagster.sources.warehouses.snowflake.names import dotted_name, stored_column

_LISTS = {
    "reads": "direct_objects_accessed",
    "base_reads": "base_objects_accessed",
    "writes": "objects_modified",
}
_TRUNCATED = "TRUNCATED"

_SOURCE = pl.Struct({"name": pl.String, "column": pl.String})
_COLUMN = pl.Struct({"name": pl.String, "sources": pl.List(_SOURCE)})
_OBJECTS = pl.List(pl.Struct({"name": pl.String, "domain": pl.String, "columns": pl.List(_COLUMN)}))


class _AccessedObject(Struct, rename="camel"):
    """Objects, columns and their sources all come as one of these."""

    object_name: str | None = None
    object_domain: str | None = None
    location: str | None = None
    column_name: str | None = None
    columns: "list[_AccessedObject | str | int] | str | int | None" = None
    direct_sources: "list[_AccessedObject | str | int] | str | int | None" = None


_Listed = list[_AccessedObject | str | int] | str | int | None
_DECODER = msgspec.json.Decoder(_Listed)


def accesses(view: pl.DataFrame) -> pl.DataFrame:
    """One row for each query. ACCESS_HISTORY may have several, as for a SWAP, and they are merged."""
    queries = view.group_by(QUERY_ID).agg(
        *(pl.col(column).drop_nulls().unique().sort().str.join("\0") for column in _LISTS.values()),
        started_at=pl.col("query_start_time").min(),
        user=pl.col("user_name").max(),
        root_query_id=pl.col("root_query_id").str.to_lowercase().max(),
    )
    shapes = queries.select(_LISTS.values()).unique()
    read = pl.Series([_shape(texts) for texts in shapes.iter_rows()], dtype=pl.String)
    layout = pl.Struct({"access_id": pl.String, "truncated": pl.Boolean} | dict.fromkeys(_LISTS, _OBJECTS))
    shapes = shapes.hstack(read.str.json_decode(layout).struct.unnest())
    said_something = pl.any_horizontal(pl.col("truncated"), pl.col(list(_LISTS)).list.len() > 0)
    return queries.join(shapes.filter(said_something), on=list(_LISTS.values()))


def _shape(texts: tuple[str, ...]) -> str:
    truncated = any(f'"{_TRUNCATED}"' in text for text in texts)
    lists = {}
    for name, joined in zip(_LISTS, texts, strict=True):
        entries: list[_AccessedObject] = []
        for text in filter(None, joined.split("\0")):
            try:
                listed = _DECODER.decode(text)
            except (msgspec.DecodeError, RecursionError):
                listed = _TRUNCATED
            truncated |= isinstance(listed, str | int)
            entries += _entries(listed)
        lists[name] = _objects(entries)
    access_id = xxh3_128_hexdigest(msgspec.json.encode(lists))
    return msgspec.json.encode({"access_id": access_id, "truncated": truncated, **lists}).decode()


def _entries(listed: _Listed) -> list[_AccessedObject]:
    entries = (
        [entry for entry in listed if isinstance(entry, _AccessedObject)] if isinstance(listed, list) else []
    )
    return [entry for entry in entries if _TRUNCATED not in (entry.object_name, entry.column_name)]


def _objects(entries: list[_AccessedObject]) -> list[Accessed]:
    found: dict[tuple[str, str], dict[str, set[tuple[str, str]]]] = {}
    for entry in entries:
        if named := _named(entry):
            columns = found.setdefault(named, defaultdict(set))
            for column in _entries(entry.columns):
                if column.column_name:
                    columns[stored_column(column.column_name)].update(_sources(column))
    return [
        Accessed(
            *named,
            [
                AccessedColumn(name, [ColumnSource(*s) for s in sorted(columns[name])])
                for name in sorted(columns)
            ],
        )
        for named, columns in sorted(found.items())
    ]


def _sources(column: _AccessedObject) -> list[tuple[str, str]]:
    sources = ((_named(source), source.column_name) for source in _entries(column.direct_sources))
    return [(named[0], stored_column(name)) for named, name in sources if named and name]


def _named(entry: _AccessedObject) -> tuple[str, str] | None:
    """The name and domain of an object that holds data. None for routines and Snowflake's own views."""
    if entry.location:
        return scrub(entry.location), "location"
    domain = (entry.object_domain or "table").lower().replace("_", " ")
    name = dotted_name(entry.object_name or "")
    if (
        not name
        or domain in ("function", "procedure")
        or name.startswith("snowflake.")
        or "$sys_view_" in name
    ):
        return None
    return (f"@{name}" if domain == "stage" else name), domain
