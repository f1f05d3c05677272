"""How a table is declared: a row class whose docstring and annotations say what everything means."""

from dataclasses import dataclass
from functools import cached_property
from inspect import cleandoc
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Struct

Row = TypeVar("Row", bound=Struct)


@dataclass(frozen=True)
class TableColumn:
    """`type` is str, int, float, bool, bytes, datetime (UTC), a Struct class, or a list of one of these."""

    name: str
    type: Any
    nullable: bool
    meaning: str


@dataclass(frozen=True)
class Table(Generic[Row]):
    """A table's name is also its asset key and its folder in the store."""

    name: str
    row: type[Row]
    key: tuple[str, ...]
    # Raw tables hold what came from outside; all others can be rebuilt from them.
    raw: bool = False
    # An integer or time column that grows as rows arrive, so that an upsert rewrites only recent files.
    recency: str | None = None
    # Text columns of random ids that rows are looked up by. See `StoreReader.scan_holding`.
    ids: tuple[str, ...] = ()

    @property
    def meaning(self) -> str:
        return cleandoc(self.row.__doc__ or "")

    @cached_property
    def columns(self) -> list[TableColumn]:
        return columns_of(self.row)


def columns_of(row: type[Struct]) -> list[TableColumn]:
    """The columns of a row class whose fields are written `name: Annotated[type, "meaning"]`."""
    hints = get_type_hints(row, include_extras=True)
    return [_column(name, hints[name]) for name in row.__struct_fields__]


def _column(name: str, hint: Any) -> TableColumn:
    hint, meaning = get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, "")
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    (stored,) = (choice for choice in choices if choice is not NoneType)
    return TableColumn(name, _stored_type(stored), NoneType in choices, meaning)


def _stored_type(hint: Any) -> Any:
    if get_origin(hint) is Literal:
        return str
    if get_origin(hint) in (list, tuple):
        return list[_stored_type(get_args(hint)[0])]  # type: ignore[misc]
    return hint
