"""SQLAlchemy's columns and types as SQL."""

from typing import Any

from callisto_dagster.readers.dataframe.python.values import CannotFollowError
from callisto_dagster.readers.orm.constructs import Construct, known_text, sql_literal
from callisto_dagster.readers.orm.ddl import DdlColumn

# By the name of the class, in lower case.
_TYPES = {
    **dict.fromkeys(("string", "unicode", "varchar", "nvarchar", "autostring"), "varchar"),
    **dict.fromkeys(("text", "unicodetext", "clob", "mediumtext", "longtext"), "text"),
    **dict.fromkeys(("integer", "int"), "int"),
    **dict.fromkeys(("biginteger", "bigint"), "bigint"),
    **dict.fromkeys(("smallinteger", "smallint", "tinyint"), "smallint"),
    **dict.fromkeys(("numeric", "decimal"), "numeric"),
    **dict.fromkeys(("float", "double", "double_precision"), "double precision"),
    **dict.fromkeys(("datetime", "timestamp"), "timestamp"),
    **dict.fromkeys(("largebinary", "bytea", "blob", "pickletype"), "varbinary"),
    **{
        name: name
        for name in ("char", "real", "boolean", "date", "time", "interval", "json", "jsonb", "uuid")
    },
}
_SIZES = {"varchar": ("length",), "char": ("length",), "numeric": ("precision", "scale")}


def type_in_sql(type: Any, dialect: str) -> str | None:
    if not isinstance(type, Construct):
        return None
    kind = type.name.lower()
    if kind == "array":
        item = type_in_sql(type.given("item_type").get("item_type"), dialect)
        return f"{item}[]" if item and dialect == "postgres" else None
    if kind == "enum":
        name = type.keywords.get("name")
        return (
            f'"{name}"' if isinstance(name, str) and name.isidentifier() and dialect == "postgres" else None
        )
    name = _TYPES.get(kind)
    if name == "timestamp" and type.given("timezone").get("timezone") is True:
        return "timestamptz"
    parameters = _SIZES.get(name or "", ())
    sizes = [str(size) for one in parameters if isinstance(size := type.given(*parameters).get(one), int)]
    return f"{name}({', '.join(sizes)})" if sizes else name


def is_column(value: Any) -> bool:
    return isinstance(value, Construct) and value.name in ("Column", "column")


def column_of(column: Any, dialect: str, keys: frozenset[str] = frozenset()) -> DdlColumn:
    """`keys` are the columns of the table's primary key, which the database may fill by itself."""
    if not is_column(column):
        raise CannotFollowError
    given = column.given("name", "type_")
    name = known_text(given["name"])
    rules = [
        one for one in column.args[2:] if isinstance(one, Construct) and one.name in ("Computed", "Identity")
    ]
    default = given.get("server_default", next(iter(rules), None))
    is_filled = name in keys or given.get("primary_key") is True or given.get("default") is not None
    return DdlColumn(
        name,
        type_in_sql(given.get("type_"), dialect),
        given.get("nullable") is False and not is_filled,
        None if default is None else sql_literal(default),
    )
