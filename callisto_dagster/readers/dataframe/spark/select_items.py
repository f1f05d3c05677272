"""Turns the columns that a method is given into a select list, and tells their names where it can."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Unknown
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.dataframe.spark.column import as_column
from callisto_dagster.readers.dataframe.spark.flavors import Flavor
from callisto_dagster.readers.dataframe.spark.functions import SqlColumn


class SelectItems(NamedTuple):
    sql: list[str]
    names: list[str] | None


def select_items(
    frame: Frame, flavor: Flavor, columns: Sequence[Any], *, for_keys: bool = False
) -> SelectItems:
    """`for_keys` refuses an item that gives several columns, since keys are grouped by their position."""
    items = [_item(frame, flavor, value) for value in flat(columns)]
    if for_keys and any(is_several for _, _, is_several in items):
        raise CannotFollowError
    names = [name for _, name, _ in items if name is not None]
    frame.py.shared(SessionState).selected.update(
        name and name.lower() for _, name, many in items if not many
    )
    return SelectItems([sql for sql, _, _ in items], names if len(names) == len(items) else None)


def _item(frame: Frame, flavor: Flavor, value: Any) -> tuple[str, str | None, bool]:
    if isinstance(value, EachName) and not value.renaming:
        return value.item(frame), None, True
    if isinstance(value, Unknown):  # not even its name is known
        raise CannotFollowError
    column = as_column(frame.py, flavor, value)
    aliases = column.aliases
    if column.each:
        if any(not isinstance(alias, EachName) for alias in aliases):
            raise CannotFollowError
        return (
            column.each.item(frame, column.sql, *(one for one in aliases if isinstance(one, EachName))),
            None,
            True,
        )
    if aliases[1:]:
        return f"{column.sql} AS ({', '.join(map(flavor.name, aliases))})", None, True
    if isinstance(column, SqlColumn) and not aliases:
        return column.written, None, False
    if column.is_table_function and not aliases:
        return f"__unlisted({column.sql})", None, True
    if column.is_star:
        return column.sql, None, True
    name = aliases[0] if aliases else column.name
    if name is None or (column.is_reference and not aliases):
        return column.sql, column.name, False
    return f"{column.sql} AS {flavor.name(name)}", str(name), False
