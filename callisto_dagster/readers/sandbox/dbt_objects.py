"""dbt's Relation, Column and config objects, as far as templates use them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from callisto_dagster.model.code import DeclaredColumn
from callisto_dagster.model.spelling import column_name
from callisto_dagster.readers.sandbox.messages import Name

_BACKTICKS = frozenset(
    {"bigquery", "spark", "databricks", "hive", "mysql", "clickhouse", "starrocks", "doris"}
)
_PARTS = ("database", "schema", "identifier")


def quote(name: object, dialect: str) -> str:
    return f"`{name}`" if dialect in _BACKTICKS else f'"{name}"'


def relation_sql(name: Name, dialect: str) -> str:
    return ".".join(
        quote(text, dialect) if quoted and text[0] not in '"`' else text for text, quoted in name.parts()
    )


@dataclass(frozen=True, repr=False)
class DbtRelation:
    database: str | None
    schema: str | None
    identifier: str | None
    dialect: str
    quoted: tuple[bool, bool, bool]
    shown: tuple[bool, ...] = (True, True, True)
    type: str | None = "table"

    is_cte = is_view = is_materialized_view = is_dynamic_table = False
    is_table = True

    @property
    def name(self) -> str | None:
        return self.identifier

    table = name

    @property
    def project(self) -> str | None:
        return self.database

    @property
    def dataset(self) -> str | None:
        return self.schema

    @property
    def metadata(self) -> dict[str, str]:
        return {"type": "Relation"}

    @property
    def spelled(self) -> str:
        return Name(self.database, self.schema, self.identifier, self.quoted).spelled(self.dialect)

    def render(self) -> str:
        parts = (self.database, self.schema, self.identifier)
        database, schema, identifier = (
            text if on else None for text, on in zip(parts, self.shown, strict=True)
        )
        return relation_sql(Name(database, schema, identifier, self.quoted), self.dialect)

    __str__ = __repr__ = render

    def get(self, key: str, default: object = None) -> object:
        return getattr(self, key) if key in (*_PARTS, "name", "metadata", "type") else default

    def include(self, **parts: bool) -> Self:
        return replace(
            self, shown=tuple(parts.get(key, on) for key, on in zip(_PARTS, self.shown, strict=True))
        )

    def quote(self, **parts: bool) -> Self:
        database, schema, identifier = (
            parts.get(key, on) for key, on in zip(_PARTS, self.quoted, strict=True)
        )
        return replace(self, quoted=(database, schema, identifier))

    def replace_path(self, **parts: Any) -> Self:
        return replace(self, **{key: value for key, value in parts.items() if key in _PARTS})

    def incorporate(self, path: dict[str, str] | None = None, **_: object) -> Self:
        return self.replace_path(**(path or {}))

    def without_identifier(self) -> Self:
        return replace(self, identifier=None)


@dataclass(frozen=True)
class DbtColumn:
    column: str
    known_type: str  # empty when unknown
    dialect: str

    @classmethod
    def of(cls, declared: DeclaredColumn, dialect: str) -> Self:
        """The column as the warehouse would list it, which for Snowflake is in upper case."""
        name = declared.name
        if name.startswith('"'):
            name = name[1:-1].replace('""', '"')
        elif column_name(name, True, dialect) != name:
            name = name.upper()
        return cls(name, declared.type or "", dialect)

    @property
    def name(self) -> str:
        return self.column

    @property
    def dtype(self) -> str:
        return self.known_type

    @property
    def data_type(self) -> str:
        return self.dtype

    @property
    def quoted(self) -> str:
        return quote(self.column, self.dialect)

    def is_string(self) -> bool:
        return self._is("char|text|string")

    def is_integer(self) -> bool:
        return self._is(r"int(eger|\d+)?$")

    def is_float(self) -> bool:
        return self._is("float|double|real")

    def is_numeric(self) -> bool:
        return self._is("numeric|decimal|number")

    def is_number(self) -> bool:
        return self.is_integer() or self.is_float() or self.is_numeric()

    def string_size(self) -> int:
        size = re.search(r"\d+", self.known_type)
        return int(size.group()) if size else 256

    def _is(self, pattern: str) -> bool:
        return re.search(pattern, self.dtype, re.IGNORECASE) is not None


class NodeConfig:
    def __init__(self, values: Callable[[], dict[str, Any]], calls: list[dict[str, Any]]) -> None:
        self._values = values
        self._calls = calls

    def __call__(self, values: dict[str, Any] | None = None, /, **more: Any) -> str:
        self._calls.append(_plain({**(values or {}), **more}))
        return ""

    def set(self, name: str, value: object) -> str:
        return self({name: value})

    def get(self, name: str, default: object = None, validator: object = None) -> object:
        value = self._values().get(name)
        return self.meta_get(name, default) if value is None else value

    def meta_get(self, name: str, default: object = None) -> object:
        return (self._values().get("meta") or {}).get(name, default)

    require = get
    meta_require = meta_get

    def __getitem__(self, name: str) -> object:
        return self._values()[name]


def _plain(value: Any) -> Any:
    """The value as data that can leave the sandbox."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return str(value).encode(errors="replace").decode()
