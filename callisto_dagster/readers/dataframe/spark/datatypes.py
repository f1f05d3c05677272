"""Data types and schemas, as text for a CAST."""

import re
from typing import Any

from callisto_dagster.readers.dataframe.python.builtins import listed
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import is_known
from callisto_dagster.readers.dataframe.python.values import (
    CannotFollowError,
    PythonValue,
    attribute,
    operation,
)

_NAMES = {
    "String": "string", "Integer": "int", "Long": "bigint", "Short": "smallint", "Byte": "tinyint",
    "Float": "float", "Double": "double", "Boolean": "boolean", "Date": "date", "Timestamp": "timestamp",
    "TimestampNTZ": "timestamp_ntz", "Binary": "binary", "Null": "void", "Variant": "variant", "Time": "time",
    "Decimal": "decimal", "Varchar": "varchar", "Char": "char", "Geography": "geography",
}  # fmt: skip
_SYNONYMS = {"long": "bigint", "integer": "int", "short": "smallint", "byte": "tinyint", "bool": "boolean"}
_TYPE_TEXT = re.compile(r"[\w\s<>(),:`]+")
_FIELD = re.compile(r"\s*(?:`([^`]+)`|(\w+))\s*:?\s*(.+?)(?i:\s+not\s+null|\s+comment\s.*)*\s*", re.DOTALL)


class DataType(PythonValue):
    def __init__(self, py: Evaluator, text: str) -> None:
        super().__init__(py)
        self.text = text


class StructField(PythonValue):
    def __init__(
        self, py: Evaluator, name: str, data_type: Any = None, nullable: Any = True, **others: Any
    ) -> None:
        """The `others` are metadata, and Snowpark's spelling of the type."""
        super().__init__(py)
        self.name, self.text = name + "", type_text(data_type or others["datatype"])

    @attribute("name")
    def field_name(self) -> str:
        return self.name

    @attribute("dataType", "datatype")
    def data_type(self) -> DataType:
        return DataType(self.py, self.text)


class StructType(PythonValue):
    def __init__(self, py: Evaluator, fields: Any = ()) -> None:
        super().__init__(py)
        self.members: list[StructField] = listed(py, fields)
        if not all(isinstance(member, StructField) for member in self.members):
            raise CannotFollowError

    @property
    def text(self) -> str:
        return "struct<" + ", ".join(f"`{one.name}`: {one.text}" for one in self.members) + ">"

    def items(self) -> list[Any]:
        return list(self.members)

    @attribute()
    def fields(self) -> list[Any]:
        return self.items()

    @attribute()
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @operation("fieldNames")
    def field_names(self) -> list[str]:
        return self.names()

    @operation()
    def add(self, field: Any, *args: Any, **keywords: Any) -> "StructType":
        is_made = isinstance(field, StructField)
        self.members.append(field if is_made else StructField(self.py, field, *args, **keywords))
        return self


def type_text(given: Any) -> str:
    if isinstance(given, DataType | StructType):
        return given.text
    if not (isinstance(given, str) and _TYPE_TEXT.fullmatch(given)):
        raise CannotFollowError
    return _SYNONYMS.get(given.lower(), given.lower())


def fields_of(schema: Any) -> list[tuple[str, str]]:
    """The names and types of a StructType, or of text such as `id int, tags array<string>`."""
    if isinstance(schema, StructType):
        return [(member.name, member.text) for member in schema.members]
    if not (isinstance(schema, str) and is_known(schema)):
        raise CannotFollowError
    parts, depth = [""], 0
    for letter in schema:
        depth += (letter in "<(") - (letter in ">)")
        if letter == "," and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    found = [_FIELD.fullmatch(part[:500]) for part in parts]
    if not all(found):
        raise CannotFollowError
    return [(one[1] or one[2], _SYNONYMS.get(one[3].lower(), one[3].lower())) for one in found if one]


def _simple(name: str) -> Any:
    def make(py: Evaluator, *sizes: Any, **named: Any) -> DataType:
        given = [*sizes, *(named[key] for key in sorted(named))]
        if not all(isinstance(size, int) for size in given):
            raise CannotFollowError
        return DataType(py, f"{name}({','.join(map(str, given))})" if given else name)

    return make


def _array(py: Evaluator, element_type: Any = None, contains_null: Any = True) -> DataType:
    return DataType(py, f"array<{type_text(element_type)}>" if element_type else "array")


def _map(py: Evaluator, key_type: Any, value_type: Any, value_contains_null: Any = True) -> DataType:
    return DataType(py, f"map<{type_text(key_type)}, {type_text(value_type)}>")


TYPES: dict[str, Any] = {
    **{f"{name}Type": _simple(text) for name, text in _NAMES.items()},
    **{"ArrayType": _array, "MapType": _map, "StructType": StructType, "StructField": StructField},
}
