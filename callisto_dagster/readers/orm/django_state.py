"""Django's models as its migrations leave them, and the tables that stand for them in the database."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

from callisto_dagster.readers.dataframe.python.values import CannotFollowError, describe
from callisto_dagster.readers.orm.constructs import Construct, known_text, sql_literal
from callisto_dagster.readers.orm.ddl import DdlColumn, DdlTable

Key = tuple[str, str]  # a model's app and name, in lower case

# By the name of the class, without "Field".
_TYPES = {
    **dict.fromkeys(("Auto", "Integer", "PositiveInteger"), "int"), **dict.fromkeys(("BigAuto", "BigInteger",
    "PositiveBigInteger"), "bigint"), **dict.fromkeys(("SmallAuto", "SmallInteger", "PositiveSmallInteger"),
    "smallint"), **dict.fromkeys(("Boolean", "NullBoolean"), "boolean"), "Text": "text",
    "Float": "double precision", "Date": "date", "DateTime": "timestamptz", "Time": "time",
    "Duration": "interval", "UUID": "uuid", "JSON": "jsonb", "Binary": "varbinary",
    "GenericIPAddress": "inet",
}  # fmt: skip
_LENGTHS = {"Char": None, "Email": 254, "Slug": 50, "URL": 200, "File": 100, "Image": 100, "FilePath": 100}
# What Django itself does not keep in the database.
_NOT_IN_DATABASE = frozenset({
    "blank", "choices", "default", "editable", "error_messages", "help_text", "limit_choices_to", "on_delete",
    "related_name", "related_query_name", "validators", "verbose_name", "serialize", "db_comment", "db_index",
    "db_column", "null", "unique", "upload_to", "storage", "auto_now", "auto_now_add",
})  # fmt: skip
_IDS = count()


@dataclass
class Field:
    kind: str  # the name of its class
    options: dict[str, Any]
    to: Key | None = None
    id: int = field(default_factory=lambda: next(_IDS))  # the same after it is renamed or altered

    @classmethod
    def written(cls, value: Any, owner: Key) -> "Field":
        if not isinstance(value, Construct) or "**" in value.keywords:
            raise CannotFollowError
        is_relation = value.name.endswith(("ForeignKey", "OneToOneField", "ManyToManyField"))
        options = (
            value.given("to", "on_delete")
            if is_relation
            else value.given("base_field" if value.name == "ArrayField" else "verbose_name")
        )
        to = options.get("to")
        if to is None:
            return cls(value.name, options)
        # A setting in its place is nearly always the user's model.
        app, _, name = (to if isinstance(to, str) else "auth.user").lower().rpartition(".")
        return cls(value.name, options, owner if name == "self" else (app or owner[0], name))

    @property
    def is_many_to_many(self) -> bool:
        return (
            self.to is not None
            and "on_delete" not in self.options
            and not self.kind.endswith(("Key", "OneField"))
        )

    @property
    def has_column(self) -> bool:
        return not self.is_many_to_many and self.kind not in ("ForeignObject", "CompositePrimaryKey")

    def column(self, name: str) -> str:
        return known_text(self.options.get("db_column") or name + "_id" * bool(self.to))

    @property
    def unknown_type(self) -> str:
        """For a class that we do not know: whatever may decide its type."""
        return describe(
            [
                self.kind,
                {key: one for key, one in sorted(self.options.items()) if key not in _NOT_IN_DATABASE},
            ]
        )


@dataclass
class Model:
    key: Key
    fields: dict[str, Field] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    is_whole: bool = True  # the migration that creates it was read
    id: int = field(default_factory=lambda: next(_IDS))

    @property
    def table(self) -> DdlTable:
        return _table(self.options.get("db_table") or "_".join(self.key))

    @property
    def is_in_database(self) -> bool:
        return self.options.get("managed", True) is not False and not self.options.get("proxy")


def _table(written: Any) -> DdlTable:
    """Django has no setting for a schema, so people write `'"sales"."orders"'` for a table's name."""
    schema, _, name = known_text(written).strip('"').rpartition('"."')
    return DdlTable(name, schema or None)


class StoredColumn(NamedTuple):
    column: DdlColumn
    source: Field | None = None


class StoredTable(NamedTuple):
    table: DdlTable
    columns: dict[object, StoredColumn]  # by a key that outlasts a new name


class State:
    def __init__(self, dialect: str) -> None:
        self.models: dict[Key, Model] = {}
        self._dialect = dialect

    def copy(self) -> "State":
        copy = State(self._dialect)
        copy.models = {
            key: replace(one, fields=dict(one.fields), options=dict(one.options))
            for key, one in self.models.items()
        }
        return copy

    def model(self, app: str, name: Any) -> Model:
        """One that no migration at hand creates is taken to have the table that Django would give it."""
        key = app.lower(), known_text(name).lower()
        return self.models.setdefault(key, Model(key, is_whole=False))

    def pointing_at(self, model: Model) -> list[Model]:
        return [
            one for one in self.models.values() if any(field.to == model.key for field in one.fields.values())
        ]

    def tables(self, model: Model) -> Iterator[tuple[int, StoredTable]]:
        """Its own table and those of its many-to-many fields, each by an id that outlasts a new name."""
        if not model.is_in_database:
            return
        columns: dict[object, StoredColumn] = {
            one.id: self._stored(name, one) for name, one in model.fields.items() if one.has_column
        }
        if model.options.get("order_with_respect_to"):
            columns["_order"] = StoredColumn(DdlColumn("_order", "int"))
        yield model.id, StoredTable(model.table, columns)
        for name, one in model.fields.items():
            if one.to and one.is_many_to_many and not one.options.get("through"):
                table = one.options.get("db_table")
                ends = (
                    [f"from_{one.to[1]}", f"to_{one.to[1]}"]
                    if one.to[1] == model.key[1]
                    else [model.key[1], one.to[1]]
                )
                links = [
                    DdlColumn(f"{end}_id", self._key_type(key))
                    for end, key in zip(ends, (model.key, one.to), strict=True)
                ]
                own = _table(table) if table else model.table._replace(name=f"{model.table.name}_{name}")
                yield (
                    one.id,
                    StoredTable(own, dict(enumerate(map(StoredColumn, [DdlColumn("id", "bigint"), *links])))),
                )

    def _stored(self, name: str, one: Field) -> StoredColumn:
        default = one.options.get("db_default", one.options.get("expression"))
        type = self._key_type(one.to, one.options.get("to_field")) if one.to else self._type(one)
        return StoredColumn(
            DdlColumn(one.column(name), type, False, None if default is None else sql_literal(default)), one
        )

    def _key_type(self, key: Key, name: object = None) -> str | None:
        for _ in range(10):  # a primary key may itself point at another model
            fields = self.models[key].fields if key in self.models else {}
            found = next(
                (
                    one
                    for own, one in fields.items()
                    if own == name or (not name and one.options.get("primary_key"))
                ),
                None,
            )
            if found is None or found.to is None:
                return self._type(found) if found else "int"
            key, name = found.to, None
        return None

    def _type(self, one: Field) -> str | None:
        kind, options = one.kind.removesuffix("Field"), one.options
        if kind in _LENGTHS:
            length = options.get("max_length", _LENGTHS[kind])
            return f"varchar({length})" if isinstance(length, int) else "varchar"
        if kind == "Decimal" and all(
            isinstance(options.get(size), int) for size in ("max_digits", "decimal_places")
        ):
            return f"numeric({options['max_digits']}, {options['decimal_places']})"
        if kind in ("Array", "Generated"):
            inner = self._type(
                Field.written(options.get("base_field") or options.get("output_field"), ("", ""))
            )
            return inner and inner + "[]" * (kind == "Array")
        return _TYPES.get(kind) if kind != "GenericIPAddress" or self._dialect == "postgres" else None
