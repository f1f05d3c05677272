"""Converts between typed rows and polars frames, using the schema from a table's declaration."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any, get_args, get_origin

import msgspec
import polars as pl

from callisto_dagster.model.tables.declare import Row, Table, columns_of

# Only types that survive Delta unchanged: no enums, no unsigned integers, no naive times.
_SCALARS: dict[type, pl.DataType] = {
    str: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    bytes: pl.Binary(),
    datetime: pl.Datetime("us", "UTC"),
}
_encode = msgspec.json.Encoder().encode


def schema_of(table: Table[Any]) -> pl.Schema:
    kind: type = table.row
    return _schema(kind)


@cache
def _schema(kind: type[msgspec.Struct]) -> pl.Schema:
    return pl.Schema({column.name: _data_type(column.type) for column in columns_of(kind)})


def _data_type(declared: Any) -> pl.DataType:
    if get_origin(declared) is list:
        return pl.List(_data_type(get_args(declared)[0]))
    if declared in _SCALARS:
        return _SCALARS[declared]
    return pl.Struct({column.name: _data_type(column.type) for column in columns_of(declared)})


def to_frame(table: Table[Row], rows: Sequence[Row] | pl.DataFrame) -> pl.DataFrame:
    """The rows with exactly the table's columns, order and types."""
    schema = schema_of(table)
    if isinstance(rows, pl.DataFrame):
        return rows.select(pl.col(name).cast(data_type) for name, data_type in schema.items())
    return frame_of(table.row, rows)


def frame_of(kind: type[Row], rows: Sequence[Row]) -> pl.DataFrame:
    """For any class of rows, whether or not a table stores them."""
    return frame_of_columns(kind, ((name, list(map(attrgetter(name), rows))) for name in _schema(kind)))


def frame_of_columns(kind: type[Row], columns: Iterable[tuple[str, list[Any]]]) -> pl.DataFrame:
    """From some of the class's fields, each with its values."""
    return pl.DataFrame([_column(name, values, _schema(kind)[name]) for name, values in columns])


def to_rows(table: Table[Row], frame: pl.DataFrame) -> list[Row]:
    """The frame has all the table's columns, and may have others."""
    if frame.is_empty():
        return []
    names = table.row.__struct_fields__
    columns = [_values(table, frame.get_column(name)) for name in names]
    if table.row.__match_args__ == names:
        return list(map(table.row, *columns))
    return [table.row(**dict(zip(names, values, strict=True))) for values in zip(*columns, strict=True)]


@cache
def empty_frame(table: Table[Any]) -> pl.DataFrame:
    return schema_of(table).to_frame()


def with_keys(rows: pl.LazyFrame, keys: pl.DataFrame, table: Table[Any]) -> pl.LazyFrame:
    """Those of a table's rows whose key is in `keys`."""
    if keys.is_empty():
        return rows.clear()
    last = keys[table.key[-1]]
    # One column rules out most rows, and a scan then skips their others. Polars fails to scan for a null.
    if len(table.key) > 1 and last.dtype == pl.String and not last.has_nulls():
        rows = rows.filter(pl.col(last.name).is_in(last.implode()))
    return rows.join(keys.lazy().select(table.key), on=table.key, how="semi", nulls_equal=True)


def without_keys(rows: pl.DataFrame, keys: pl.DataFrame, table: Table[Any]) -> pl.DataFrame:
    if keys.is_empty():  # A join would copy every long text.
        return rows
    return rows.join(
        keys.select(table.key), on=table.key, how="anti", nulls_equal=True, maintain_order="left"
    )


# Both directions go column by column, and nested columns through JSON, which is faster than by rows.


def _column(name: str, values: list[Any], data_type: pl.DataType) -> pl.Series:
    if len(values) > 1 and values[0] is values[-1] and values.count(values[0]) == len(values):
        return _column(name, values[:1], data_type).new_from_index(0, len(values))
    if not data_type.is_nested():
        return pl.Series(name, values, data_type)
    # Many rows have the same value, which is decoded once.
    places: dict[bytes, int] = {}
    taken = [places.setdefault(text, len(places)) for text in map(_encode, values)]
    distinct = pl.Series(name, list(places), pl.Binary).cast(pl.String).str.json_decode(data_type)
    return distinct if len(places) == len(values) else distinct.gather(pl.Series(taken, dtype=pl.UInt32))


def _values(table: Table[Any], column: pl.Series) -> list[Any]:
    if not column.dtype.is_nested():
        return column.to_list()
    (imploded,) = _decoder(table, column.name).decode(column.implode().to_frame().write_json())
    return imploded[column.name]


@cache
def _decoder(table: Table[Any], name: str) -> msgspec.json.Decoder[list[dict[str, list[Any]]]]:
    (hint,) = (field.type for field in msgspec.structs.fields(table.row) if field.name == name)
    return msgspec.json.Decoder(list[dict[str, list[hint]]])  # type: ignore[valid-type]
