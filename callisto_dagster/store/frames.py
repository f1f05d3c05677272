"""Between typed rows and polars frames, with the schema that a table's declaration gives."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any, cast, get_args, get_origin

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


@cache
def schema_of(table: Table[Any]) -> pl.Schema:
    return pl.Schema({column.name: _data_type(column.type) for column in table.columns})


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
    # pyarrow builds nested columns several times faster than polars; only writers pay for its import.
    import pyarrow as pa

    records = msgspec.to_builtins(rows, builtin_types=(datetime, bytes))
    arrow_schema = pl.DataFrame(schema=schema).to_arrow().schema
    return cast(pl.DataFrame, pl.from_arrow(pa.Table.from_pylist(records, arrow_schema)))


def to_rows(table: Table[Row], frame: pl.DataFrame) -> list[Row]:
    return msgspec.convert(frame.to_dicts(), list[table.row])  # type: ignore[name-defined]
