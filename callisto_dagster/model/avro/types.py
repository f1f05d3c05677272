"""The types that a schema's JSON describes, with every name made full."""

import json
from dataclasses import dataclass, field
from typing import Any

from callisto_dagster.model.errors import InputError

PRIMITIVES = frozenset({"null", "boolean", "int", "long", "float", "double", "bytes", "string"})

# A logical type counts only on its own base type; on any other, readers ignore it.
_LOGICAL_BASES = {
    "decimal": ("bytes", "fixed"), "big-decimal": ("bytes",), "uuid": ("string", "fixed"),
    "date": ("int",), "time-millis": ("int",), "time-micros": ("long",), "duration": ("fixed",),
    "timestamp-millis": ("long",), "timestamp-micros": ("long",), "timestamp-nanos": ("long",),
    "local-timestamp-millis": ("long",), "local-timestamp-micros": ("long",),
    "local-timestamp-nanos": ("long",),
}  # fmt: skip


@dataclass(eq=False)
class AvroType:
    """`kind` is a primitive's name, record, enum, fixed, array, map, union, or reference."""

    kind: str
    name: str = ""
    aliases: tuple[str, ...] = ()
    logical: str | None = None
    fields: list["RecordField"] = field(default_factory=list, repr=False)
    # Of an array, or the values of a map.
    items: "AvroType | None" = None
    branches: tuple["AvroType", ...] = ()
    symbols: tuple[str, ...] = ()
    # Whether an enum has a default among its symbols, and whether it has one that is not.
    has_default: bool = False
    has_bad_default: bool = False
    size: int | None = None
    # What a reference stands for; None where no file defines it.
    target: "AvroType | None" = field(default=None, repr=False)

    @property
    def options(self) -> list["AvroType"]:
        """The branches of a union, or else the type itself; references are followed."""
        return [option.target or option for option in (self.branches if self.kind == "union" else (self,))]

    @property
    def nullable(self) -> bool:
        return any(option.kind == "null" for option in self.options)

    @property
    def label(self) -> str:
        """The type in a few words, less its null branch and the names of records and enums."""
        labels = {option._own_label: None for option in self.options if option.kind != "null"}
        return "|".join(labels) or "null"

    @property
    def _own_label(self) -> str:
        if self.items:
            return f"{self.kind}<{self.items.label}>"
        plain = {"fixed": f"fixed({self.size})", "reference": self.name}
        return self.logical or plain.get(self.kind, self.kind)


@dataclass(frozen=True, eq=False)
class RecordField:
    name: str
    type: AvroType
    aliases: tuple[str, ...]
    # As JSON text, since null is a default like any other.
    default: str | None
    doc: str | None


@dataclass(frozen=True)
class RegistryEntry:
    subject: str
    version: int
    references: tuple[tuple[str, int], ...]


def unwrap(values: Any) -> tuple[Any, RegistryEntry | None]:
    """The schema in a file's JSON, which a schema registry's export holds as a string."""
    if not isinstance(values, dict) or "type" in values:
        return values, None
    if "protocol" in values:
        next_step = "Save each of its types as an .avsc file."
        raise InputError("it is an Avro protocol (.avpr), not a schema", next_step=next_step)
    if "schema" not in values:
        return values, None
    if (kind := str(values.get("schemaType") or "AVRO").upper()) != "AVRO":
        raise InputError(f"it is a registry export of a {kind} schema, not an Avro one")
    listed = values.get("references")
    references = (
        [_subject(item) for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    )
    schema = values["schema"]
    entry = RegistryEntry(*_subject(values), tuple(references))
    return json.loads(schema, strict=False) if isinstance(schema, str) else schema, entry


def _subject(values: dict[str, Any]) -> tuple[str, int]:
    version = str(values.get("version"))
    return str(values.get("subject") or ""), int(version) if version.isdecimal() else 0


class TypeReader:
    """Reads one file's types, and notes the names that it defines and those that it refers to."""

    def __init__(self) -> None:
        self.named: dict[str, AvroType] = {}
        # Each reference with the full names that it may mean, the likeliest first.
        self.references: list[tuple[AvroType, list[str]]] = []

    def read(self, values: Any, namespace: str) -> AvroType:
        if isinstance(values, list):
            branches = [self.read(item, namespace) for item in values]
            return AvroType("union", branches=tuple(b for each in branches for b in each.branches or [each]))
        if isinstance(values, str):
            return AvroType(values) if values in PRIMITIVES else self._reference(values, namespace)
        kind = _need(values, "type", (str, list, dict), "a type")
        if kind in ("record", "error", "enum", "fixed"):
            return self._named(values, namespace)
        if kind in ("array", "map"):
            items = _need(values, "items" if kind == "array" else "values", (str, list, dict), f"the {kind}")
            return AvroType(kind, items=self.read(items, namespace))
        found = self.read(kind, namespace)
        found.logical = found.logical or _logical(values, found.kind)
        return found

    def _reference(self, name: str, namespace: str) -> AvroType:
        names = [name] if "." in name or not namespace else [f"{namespace}.{name}", name]
        reference = AvroType("reference", names[0])
        self.references.append((reference, names))
        return reference

    def _named(self, values: dict[str, Any], namespace: str) -> AvroType:
        kind = "record" if values["type"] == "error" else values["type"]
        name = _need(values, "name", str, f"a {kind}")
        if "." not in name:
            own = values.get("namespace")
            name = f"{namespace if own is None else own}.{name}"
        name = name.lstrip(".")
        made = AvroType(kind, name, _names(values.get("aliases")), _logical(values, kind))
        self.named.setdefault(name, made)
        if kind == "record":
            inner = name.rpartition(".")[0]
            made.fields = [
                self._field(item, inner, name) for item in _need(values, "fields", list, f"`{name}`")
            ]
        elif kind == "enum":
            made.symbols = _names(_need(values, "symbols", list, f"`{name}`"))
            made.has_default = values.get("default") in made.symbols
            made.has_bad_default = values.get("default") is not None and not made.has_default
        else:
            made.size = _need(values, "size", int, f"`{name}`")
        return made

    def _field(self, values: Any, namespace: str, record: str) -> RecordField:
        name = _need(values, "name", str, f"a field of `{record}`")
        kind = self.read(_need(values, "type", (str, list, dict), f"the field `{name}`"), namespace)
        default = json.dumps(values["default"], sort_keys=True) if "default" in values else None
        doc = values.get("doc")
        return RecordField(
            name, kind, _names(values.get("aliases")), default, doc if isinstance(doc, str) else None
        )


def _need(values: Any, key: str, kinds: type | tuple[type, ...], owner: str) -> Any:
    if not (isinstance(values, dict) and isinstance(values.get(key), kinds)):
        raise InputError(f"not an Avro schema: {owner} has no usable `{key}`")
    return values[key]


def _names(values: Any) -> tuple[str, ...]:
    return tuple(map(str, values)) if isinstance(values, list) else ()


def _logical(values: dict[str, Any], kind: str) -> str | None:
    name = str(values.get("logicalType"))
    if kind not in _LOGICAL_BASES.get(name, ()):
        return None
    if name != "decimal":
        return name
    precision, scale = values.get("precision"), values.get("scale", 0)
    valid = (
        isinstance(precision, int) and isinstance(scale, int) and precision > 0 and 0 <= scale <= precision
    )
    return f"decimal({precision},{scale})" if valid else None
