"""A column expression, and how the libraries read an argument as one."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.frame import EACH_COLUMN
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.natives import UnknownItems, flat, is_known, plain_value
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    operation,
)
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.dataframe.spark.datatypes import type_text
from callisto_dagster.readers.dataframe.spark.flavors import Flavor

_SYMBOLS = {"==": "=", "!=": "<>", "&": "AND", "|": "OR"}
_SYMBOLS |= {one: one for one in ("+", "-", "*", "/", "%", "<", "<=", ">", ">=")}


_MADE_UP_NAME = re.compile(r"\w*\(.*\)|CASE WHEN ")


class SparkColumn(PythonValue):
    type_names = ("Column",)

    def __init__(self, py: Evaluator, flavor: Flavor, sql: str, name: str | None = None) -> None:
        """`name` is what the engine calls it in a select list, where we know that."""
        super().__init__(py)
        check_size(len(sql), is_text=True)
        self.flavor, self.sql, self.name = flavor, sql, name
        self.aliases: Sequence[str | EachName] = ()
        self.is_reference = False  # a column, a field of one, or a star
        self.is_table_function = False  # in Snowpark, where it gives columns of its own
        self.direction = ""
        self.each: EachName | None = None  # set by a comprehension over a frame's columns

    def describe(self, inner: Callable[[Any], str]) -> str:
        return f"column({inner([self.sql, self.aliases, self.direction, self.each])})"

    def derived(self, sql: str, name: str | None = None) -> "SparkColumn":
        return SparkColumn(self.py, self.flavor, sql, name)

    def value(self, other: Any) -> str:
        return as_value(self.py, self.flavor, other)

    @property
    def is_star(self) -> bool:
        return self.is_reference and self.sql.endswith("*")

    @property
    def sort_key(self) -> str:
        return f"{self.sql} {self.direction}"

    def truth(self) -> bool | None:
        return None

    def binary(self, symbol: str, other: Any, reflected: bool) -> "SparkColumn":
        operands = [self.sql, self.value(other)]
        left, right = operands[::-1] if reflected else operands
        return self.derived(
            f"power({left}, {right})" if symbol == "**" else f"({left} {_SYMBOLS[symbol]} {right})"
        )

    def unary(self, symbol: str) -> "SparkColumn":
        return self.derived(f"({'NOT' if symbol == '~' else symbol} {self.sql})")

    def other_attribute(self, name: str) -> Any:
        is_method = self.flavor.is_snowpark or name.startswith(("bitwise", "with", "drop"))
        return super().other_attribute(name) if is_method else self.get_field(name)

    def call(self, args: Arguments, keywords: Keywords) -> "SparkColumn":
        """A method that we do not know, and so took for a field."""
        if self.name is None or not self.sql.endswith(field := f".{fragments.name(self.name)}"):
            raise CannotFollowError
        return self.derived(self.sql.removesuffix(field)).unfollowed(self.name, args, keywords)

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> "SparkColumn":
        """Whatever the method does, it is a function of this column and of its arguments."""
        given = [*args, *keywords.values()]
        columns = [one.sql for one in given if isinstance(one, SparkColumn)]
        others = [name, list(keywords), *(None if isinstance(one, SparkColumn) else one for one in given)]
        return self.derived(f"python({', '.join([fragments.constant(self.py, others), self.sql, *columns])})")

    def get_item(self, key: Any) -> "SparkColumn":
        if isinstance(key, slice):
            return self.substr(key.start, key.stop)
        return self.derived(f"{self.sql}[{self.value(key)}]")

    @operation("getItem")
    def item(self, key: Any) -> "SparkColumn":
        return self.get_item(key)

    @operation("getField")
    def get_field(self, name: str) -> "SparkColumn":
        if self.flavor.is_snowpark:
            return self.get_item(name)
        return self.derived(f"{self.sql}.{fragments.name(name)}", name)

    @operation("alias", "name", "as_")
    def alias(self, *names: Any, metadata: Any = None) -> "SparkColumn":
        named = copy(self)
        named.aliases = [EachName.named(self.py, name) or plain_value(name) for name in names]
        return named

    @operation("cast", "astype")
    def cast(self, data_type: Any = None, to: Any = None, function: str = "CAST") -> "SparkColumn":
        name = None if self.flavor.is_snowpark else self.aliases[0] if self.aliases else self.name
        sql = f"{function}({self.sql} AS {type_text(data_type or to)})"
        return self.derived(sql, name if isinstance(name, str) else None)

    @operation()
    def try_cast(self, data_type: Any = None, to: Any = None) -> "SparkColumn":
        return self.cast(data_type, to, "TRY_CAST")

    @operation("isNull", "is_null")
    def is_null(self) -> "SparkColumn":
        return self.derived(f"({self.sql} IS NULL)")

    @operation("isNotNull", "is_not_null")
    def is_not_null(self) -> "SparkColumn":
        return self.derived(f"({self.sql} IS NOT NULL)")

    @operation("isNaN", "equal_nan")
    def is_nan(self) -> "SparkColumn":
        return self.derived(f"isnan({self.sql})")

    @operation("eqNullSafe", "equal_null")
    def equal_null(self, other: Any) -> "SparkColumn":
        return self.derived(f"({self.sql} IS NOT DISTINCT FROM {self.value(other)})")

    @operation("isin", "in_")
    def isin(self, *values: Any) -> "SparkColumn":
        if len(values) == 1 and (frame := getattr(values[0], "frame", None)):
            return self.derived(f"({self.sql} IN (SELECT * FROM {frame}))")
        items = [Unknown(self.py, one.text) if isinstance(one, UnknownItems) else one for one in flat(values)]
        return self.derived(f"({self.sql} IN ({', '.join(map(self.value, items))}))" if items else "FALSE")

    @operation()
    def between(self, lower_bound: Any, upper_bound: Any) -> "SparkColumn":
        return self.derived(f"({self.sql} BETWEEN {self.value(lower_bound)} AND {self.value(upper_bound)})")

    @operation()
    def like(self, other: Any) -> "SparkColumn":
        return self.derived(f"({self.sql} LIKE {self.value(other)})")

    @operation()
    def ilike(self, other: Any) -> "SparkColumn":
        return self.derived(f"({self.sql} ILIKE {self.value(other)})")

    @operation("rlike", "regexp")
    def rlike(self, other: Any) -> "SparkColumn":
        return self.derived(f"({self.sql} RLIKE {self.value(other)})")

    @operation("contains")
    def has(self, other: Any) -> "SparkColumn":
        return self.derived(f"contains({self.sql}, {self.value(other)})")

    @operation()
    def startswith(self, other: Any) -> "SparkColumn":
        return self.derived(f"startswith({self.sql}, {self.value(other)})")

    @operation()
    def endswith(self, other: Any) -> "SparkColumn":
        return self.derived(f"endswith({self.sql}, {self.value(other)})")

    @operation("substr", "substring")
    def substr(self, start_pos: Any, length: Any) -> "SparkColumn":
        return self.derived(f"substring({self.sql}, {self.value(start_pos)}, {self.value(length)})")

    @operation()
    def when(self, condition: Any, value: Any) -> "SparkColumn":
        test = as_condition(self.py, self.flavor, condition)
        return self._continued(f"WHEN {test} THEN {self.value(value)}")

    @operation("otherwise", "else_")
    def otherwise(self, value: Any) -> "SparkColumn":
        return self._continued(f"ELSE {self.value(value)}")

    def _continued(self, clause: str) -> "SparkColumn":
        if not (self.sql.startswith("CASE ") and self.sql.endswith(" END")):
            raise CannotFollowError
        return self.derived(f"{self.sql.removesuffix('END')}{clause} END")

    @operation()
    def over(self, window: Any = None) -> "SparkColumn":
        return self.derived(f"{self.sql} OVER ({window.sql if window else ''})")

    @operation()
    def within_group(self, *cols: Any) -> "SparkColumn":
        keys = ", ".join(as_column(self.py, self.flavor, one).sort_key for one in flat(cols))
        return self.derived(f"{self.sql} WITHIN GROUP (ORDER BY {keys})")

    def sorted(self, direction: str) -> "SparkColumn":
        """`direction` is a method's name, such as `desc_nulls_last`."""
        ordered = copy(self)
        ordered.direction = direction.upper().replace("_", " ")
        return ordered


DIRECTIONS = [way + nulls for way in ("asc", "desc") for nulls in ("", "_nulls_first", "_nulls_last")]
for _direction in DIRECTIONS:
    SparkColumn.operations[_direction] = lambda self, _way=_direction: self.sorted(_way)


def check_made_up_name(py: Evaluator, name: str) -> None:
    """Declines a name such as `round(sum(a), 2)`, which the engine may have given to a column."""
    selected = py.shared(SessionState).selected
    if None in selected and name.lower() not in selected and _MADE_UP_NAME.match(name):
        raise CannotFollowError


def reference(py: Evaluator, flavor: Flavor, text: Any, qualifier: str = "") -> SparkColumn:
    if (each := EachName.named(py, text)) and each.renaming in ((), (("affix", "`", "`"),)):
        return SparkColumn(py, flavor, EACH_COLUMN)
    text = plain_value(text)
    if not (isinstance(text, str) and is_known(text)):
        raise CannotFollowError
    check_made_up_name(py, text.strip('`"'))
    parts = flavor.path(text)
    path = ".".join("*" if part == "*" else flavor.name(part) for part in parts)
    column = SparkColumn(py, flavor, fragments.place_of(py, text).mark + qualifier + path, parts[-1])
    column.is_reference = True
    return column


def as_column(py: Evaluator, flavor: Flavor, value: Any) -> SparkColumn:
    """Where the library takes a column or its name."""
    if isinstance(value, SparkColumn):
        return value
    if isinstance(value, Unknown) and not isinstance(value, UnknownItems):
        return from_unknown(value, flavor)
    return reference(py, flavor, value)


def as_key(py: Evaluator, flavor: Flavor, value: Any) -> str:
    """A column among several whose names do not matter. A frame's whole list of columns is its row."""
    if isinstance(value, Unknown) and not isinstance(value, fragments.Scalar):
        return f"python({fragments.constant(py, value)}, *)"
    return as_column(py, flavor, value).sql


def from_unknown(value: Unknown, flavor: Flavor) -> SparkColumn:
    """What unknown code makes of the columns that it is given. If it is given none, it may read any."""
    columns = [one.sql for one in flat(value.arguments) if isinstance(one, SparkColumn)]
    reads_any = not columns or any(isinstance(one, str) for one in value.arguments)
    given = [fragments.constant(value.py, value), *columns, *["*"] * reads_any]
    return SparkColumn(value.py, flavor, f"python({', '.join(given)})")


def as_value(py: Evaluator, flavor: Flavor, value: Any) -> str:
    """Where the library takes a column or a constant."""
    if isinstance(value, Unknown) and any(isinstance(one, SparkColumn) for one in value.arguments):
        return from_unknown(value, flavor).sql
    if isinstance(value, EachName):
        return f"name_of({EACH_COLUMN}, {fragments.constant(py, value)})"
    return value.sql if isinstance(value, SparkColumn) else fragments.literal(py, value)


def as_condition(py: Evaluator, flavor: Flavor, value: Any) -> str:
    """Where the library takes a column or SQL."""
    if isinstance(value, str):
        return f"({fragments.user_sql(py, value, flavor.engine.dialect)})"
    return fragments.literal(py, value) if isinstance(value, bool) else as_column(py, flavor, value).sql
