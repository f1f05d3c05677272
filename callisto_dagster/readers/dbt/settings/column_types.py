"""Compares the type that a setting gives a column with what the column holds."""

import re

# dbt's aliases, and the names that every warehouse takes for one type.
_SYNONYMS = {"string": "varchar", "text": "varchar", "charactervarying": "varchar", "integer": "int"}
_SYNONYMS |= {"bool": "boolean", "numeric": "decimal", "number": "decimal", "doubleprecision": "double"}
_ALL_INTEGERS = dict.fromkeys(("bigint", "smallint", "tinyint", "int64"), "int")
_ADAPTER_SYNONYMS = {
    "snowflake": _ALL_INTEGERS | {"number": "int", "numeric": "int", "decimal": "int", "double": "float"},
    "bigquery": _ALL_INTEGERS | {"float64": "float"},
}
_KINDS = {
    "integer": re.compile(r"(tiny|small|big)?int(eger|64)?"),
    "decimal": re.compile(r"(decimal|numeric|number)(\(.*)?"),
    "float": re.compile(r"float\d*|double( precision)?|real"),
    "date": re.compile(r"date"),
    "timestamp": re.compile(r"(timestamp|datetime).*"),
}
# These have no type of their own for true and false, or none for a date.
LOOSELY_TYPED = ("mysql", "tsql", "fabric", "oracle", "sqlite", "teradata", "ansi")


def type_name(written: str | None, dialect: str) -> str:
    """
    >>> type_name("STRING", "postgres"), type_name("NUMBER(10, 2)", "snowflake")
    ('varchar', 'int(10,2)')
    """
    name, bracket, size = "".join((written or "").lower().split()).partition("(")
    return (_SYNONYMS | _ADAPTER_SYNONYMS.get(dialect, {})).get(name, name) + bracket + size


def are_distinct(one: str, other: str, dialect: str) -> bool:
    """Whether two types are of different kinds, or are integers of widths that the adapter tells apart."""
    kinds = {next((k for k, names in _KINDS.items() if names.fullmatch(name)), None) for name in (one, other)}
    if dialect == "snowflake" and kinds == {"integer", "decimal"}:
        return False
    if kinds == {"integer"} and dialect in ("postgres", "redshift", "duckdb"):
        return type_name(one, dialect) != type_name(other, dialect)
    return len(kinds) == 2 and None not in kinds
