"""Defaults that do not fit their types. Avro's libraries refuse a schema that has one."""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from callisto_dagster.model.avro.types import AvroType, RecordField
from callisto_dagster.model.errors import InputError

_BITS = {"int": 31, "long": 63}
# JSON has no numbers for these, so they are written as text.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


class BadDefault(NamedTuple):
    # The dotted name at which the field is first met.
    field: str
    detail: str
    # False where only older libraries refuse it.
    is_refused: bool = True


def new_bad_defaults(old: AvroType | None, new: AvroType) -> list[BadDefault]:
    """The bad defaults that only the new schema has. Raises InputError for one nested too deeply."""
    try:
        known = dict(_bad_defaults(old)) if old else {}
        return [fault for key, fault in _bad_defaults(new) if key not in known]
    except RecursionError:
        raise InputError("a default is nested too deeply to be checked") from None


def has_usable_default(member: RecordField) -> bool:
    return member.default is not None and _Check().fits_any(json.loads(member.default), member.type)


def _bad_defaults(root: AvroType) -> Iterator[tuple[object, BadDefault]]:
    """Each bad default, with a key that identifies the same fault in another version of the schema."""
    waiting, seen = deque([("", root)]), set[AvroType]()
    while waiting:
        path, held = waiting.popleft()
        for kind in (option for option in held.options if option not in seen):
            seen.add(kind)
            name = kind.name.rpartition(".")[2]
            if kind.items:
                waiting.append((path, kind.items))
            if kind.has_bad_default:
                yield name, BadDefault(path, "has a default that is none of its symbols")
            for member in kind.fields:
                dotted = f"{path}.{member.name}" if path else member.name
                waiting.append((dotted, member.type))
                if fault := _fault(member, dotted):
                    yield (name, member.name, member.default, fault.detail), fault


def _fault(member: RecordField, dotted: str) -> BadDefault | None:
    if member.default is None:
        return None
    if not has_usable_default(member):
        return BadDefault(dotted, "has a default that does not fit its type")
    if _Check().fits_any(json.loads(member.default), member.type.options[0]):
        return None
    detail = "has a default that is not of its union's first type, which Avro before 1.12 refuses"
    return BadDefault(dotted, detail, is_refused=False)


class _Check:
    """Checks one default. Results are cached, or unions of records would take exponential time."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, AvroType], bool] = {}

    def fits_any(self, value: Any, kind: AvroType) -> bool:
        if (key := (id(value), kind)) not in self._known:
            self._known[key] = any(self._fits(value, option) for option in kind.options)
        return self._known[key]

    def _fits(self, value: Any, kind: AvroType) -> bool:
        match kind.kind:
            case "null":
                return value is None
            case "boolean":
                return isinstance(value, bool)
            case "int" | "long":
                return type(value) is int and -(1 << _BITS[kind.kind]) <= value < 1 << _BITS[kind.kind]
            case "float" | "double":
                return type(value) in (int, float) or value in _NOT_FINITE
            case "string":
                return isinstance(value, str)
            case "bytes" | "fixed":
                is_bytes = isinstance(value, str) and max(map(ord, value), default=0) < 256
                return is_bytes and kind.size in (None, len(value))
            case "enum":
                return value in kind.symbols
            case "array" if kind.items:
                return isinstance(value, list) and all(self.fits_any(item, kind.items) for item in value)
            case "map" if kind.items:
                return isinstance(value, dict) and all(
                    self.fits_any(one, kind.items) for one in value.values()
                )
            case "record":
                return isinstance(value, dict) and all(
                    self.fits_any(value[one.name], one.type) if one.name in value else one.default is not None
                    for one in kind.fields
                )
        # A type that no file defines, which is reported as such.
        return True
