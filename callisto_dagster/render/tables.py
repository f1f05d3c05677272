"""The reference page of the store's tables. `python -m callisto_dagster.render.tables` prints it."""

import pkgutil
from datetime import datetime
from importlib import import_module
from typing import Any, get_args, get_origin

from msgspec import Struct

from callisto_dagster.model import tables
from callisto_dagster.model.tables.declare import Table, TableColumn, columns_of

_TYPE_NAMES = {
    str: "string",
    int: "long",
    float: "double",
    bool: "boolean",
    bytes: "binary",
    datetime: "timestamp",
}

_INTRODUCTION = """\
# Tables

Each table is a Delta table at `$CALLISTO_HOME/tables/<name>`. Raw tables hold what came from outside, and
the derived ones can be rebuilt from them. Times are in UTC. A type that ends in `?` may be null. To see one
whole refresh, read the Delta versions that [`snapshot`](#snapshot) names.

This page is generated from the declarations in `callisto_dagster/model/tables/`:

    python -m callisto_dagster.render.tables > docs/tables.md
"""


def type_name(stored: Any) -> str:
    """A column's type as Delta calls it."""
    if get_origin(stored) is list:
        return f"array<{type_name(get_args(stored)[0])}>"
    return _TYPE_NAMES.get(stored, "struct")


def flat_columns(columns: list[TableColumn], prefix: str = "") -> list[TableColumn]:
    """The columns, each followed by its nested fields under dotted names."""
    flat = []
    for column in columns:
        flat.append(TableColumn(prefix + column.name, column.type, column.nullable, column.meaning))
        inner = column.type
        while get_origin(inner) is list:
            inner = get_args(inner)[0]
        if issubclass(inner, Struct):
            flat += flat_columns(columns_of(inner), f"{prefix}{column.name}.")
    return flat


def declared_tables() -> list[Table[Any]]:
    """Every table, the raw ones first."""
    names = (f"{tables.__name__}.{found.name}" for found in pkgutil.iter_modules(tables.__path__))
    values = (value for name in names for value in vars(import_module(name)).values())
    found = {value.name: value for value in values if isinstance(value, Table)}
    return sorted(found.values(), key=lambda table: (not table.raw, table.name))


def reference_page() -> str:
    listed = declared_tables()
    index = [f"| [`{t.name}`](#{t.name}) | {_cell(t.meaning.splitlines()[0])} |" for t in listed]
    return "\n".join([_INTRODUCTION, "| Table | One row is |", "|---|---|", *index, *map(_section, listed)])


def _section(table: Table[Any]) -> str:
    key = ", ".join(f"`{name}`" for name in table.key)
    rows = [
        f"| `{column.name}` | `{type_name(column.type)}{'?' * column.nullable}` | {_cell(column.meaning)} |"
        for column in flat_columns(table.columns)
    ]
    lines = ["", f"## {table.name}", "", table.meaning, "", f"Key: {key}.", ""]
    return "\n".join([*lines, "| Column | Type | Meaning |", "|---|---|---|", *rows])


def _cell(text: str) -> str:
    return text.replace("|", "\\|")


if __name__ == "__main__":
    print(reference_page())
