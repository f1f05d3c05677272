"""What differs between two versions of an Avro schema, and which readers each difference breaks.

Backward: a reader with the new schema can read old data. Forward: a reader with the old schema can read new
data. Both follow the specification's rules for schema resolution. Neither says that SQL downstream is safe:
a compatible removal still loads as NULL.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from callisto_dagster.model.avro.defaults import has_usable_default, new_bad_defaults
from callisto_dagster.model.avro.schema import MAX_FIELDS, AvroSchema
from callisto_dagster.model.avro.types import AvroType, RecordField
from callisto_dagster.model.errors import InputError

ChangeKind = Literal[
    "added", "removed", "renamed", "retyped", "nullability", "symbols", "default", "bad_default", "type_name"
]
Compatibility = Literal["full", "backward", "forward", "none"]

_PROMOTIONS = {
    "int": ("long", "float", "double"), "long": ("float", "double"), "float": ("double",),
    "string": ("bytes",), "bytes": ("string",),
}  # fmt: skip


class AvroChange(Struct, frozen=True):
    # The dotted name in the old schema, or in the new one for an added field. Empty for the top-level type.
    # The fields nested in an added, removed or renamed one go with it, and are not listed.
    field: str
    kind: ChangeKind
    # Such as "is renamed to `order_amount`".
    detail: str
    backward: bool = True
    forward: bool = True
    # The new dotted name of a renamed field.
    renamed_to: str | None = None


def changes_between(old: AvroSchema, new: AvroSchema) -> list[AvroChange]:
    """Docs, layout, the order of fields and namespaces make no change. Raises InputError past the limits."""
    try:
        faults = [
            AvroChange(fault.field, "bad_default", fault.detail, backward=not fault.is_refused)
            for fault in new_bad_defaults(old.root, new.root)
        ]
        # Types may be used along countless paths, so the paths are followed only if some type differs.
        if not any(_Comparison(each_once=True).types(old.root, new.root, "", "", ())):
            return faults
        return [*faults, *dict.fromkeys(_Comparison(each_once=False).types(old.root, new.root, "", "", ()))]
    except RecursionError:
        raise InputError("the schema is nested too deeply to be compared") from None


def compatibility(changes: list[AvroChange]) -> Compatibility:
    forward = all(change.forward for change in changes)
    if all(change.backward for change in changes):
        return "full" if forward else "backward"
    return "forward" if forward else "none"


_Around = tuple[tuple[AvroType, AvroType], ...]


class _Comparison:
    def __init__(self, each_once: bool) -> None:
        self._each_once = each_once
        self._compared: set[tuple[AvroType, AvroType]] = set()
        self._fields_seen = 0

    def types(
        self, old: AvroType, new: AvroType, path: str, new_path: str, around: _Around
    ) -> Iterator[AvroChange]:
        olds, news = _values(old), _values(new)
        if old.nullable != new.nullable:
            detail = "may now be null" if new.nullable else "may no longer be null"
            yield AvroChange(path, "nullability", detail, backward=new.nullable, forward=old.nullable)
        pairs = _pairs(olds, news)
        if not (len(pairs) == len(olds) == len(news)) or any(_differs(*pair) for pair in pairs):
            yield AvroChange(
                path,
                "retyped",
                f"changes from {_described(old, new)} to {_described(new, old)}",
                backward=all(any(_reads(reader, writer) for reader in news) for writer in olds),
                forward=all(any(_reads(reader, writer) for reader in olds) for writer in news),
            )
        for before, after in pairs:
            if (before, after) not in (self._compared if self._each_once else around):
                self._compared.add((before, after))
                yield from self._inside(before, after, path, new_path, around)

    def _inside(
        self, old: AvroType, new: AvroType, path: str, new_path: str, around: _Around
    ) -> Iterator[AvroChange]:
        if _short(old.name) != _short(new.name):
            detail = f"has its {old.kind} type `{_short(old.name)}` renamed to `{_short(new.name)}`"
            yield AvroChange(path, "type_name", detail, _answers_to(new, old), _answers_to(old, new))
        if old.items and new.items:
            yield from self.types(old.items, new.items, path, new_path, around)
        elif old.kind == "enum":
            yield from _symbols(old, new, path)
        elif old.kind == "record":
            yield from self._fields(old, new, path, new_path, (*around, (old, new)))

    def _fields(
        self, old: AvroType, new: AvroType, path: str, new_path: str, around: _Around
    ) -> Iterator[AvroChange]:
        self._fields_seen += len(old.fields)
        if self._fields_seen > MAX_FIELDS:
            raise InputError(f"a schema of more than {MAX_FIELDS:,} fields cannot be compared")
        kept = {member.name for member in old.fields}
        unmatched = {member.name: member for member in new.fields}
        aliased = {alias: m.name for m in new.fields if m.name not in kept for alias in m.aliases}
        for before in old.fields:
            name = _dotted(path, before.name)
            names = [before.name, aliased.get(before.name), *(a for a in before.aliases if a not in kept)]
            after = next((unmatched.pop(n) for n in names if n in unmatched), None)
            if after is None:
                yield AvroChange(name, "removed", "is removed", forward=has_usable_default(before))
                continue
            new_name = _dotted(new_path, after.name)
            yield from _field_changes(before, after, name, new_name)
            yield from self.types(before.type, after.type, name, new_name, around)
        for member in unmatched.values():
            detail = "is added" if member.default is not None else "is added with no default"
            yield AvroChange(_dotted(new_path, member.name), "added", detail, has_usable_default(member))


def _field_changes(old: RecordField, new: RecordField, name: str, new_name: str) -> Iterator[AvroChange]:
    if old.name != new.name:
        backward = old.name in new.aliases or has_usable_default(new)
        forward = new.name in old.aliases or has_usable_default(old)
        yield AvroChange(name, "renamed", f"is renamed to `{new_name}`", backward, forward, new_name)
    if old.default != new.default:
        verb = "gains a" if old.default is None else "loses its" if new.default is None else "has another"
        yield AvroChange(name, "default", f"{verb} default")


def _symbols(old: AvroType, new: AvroType, path: str) -> Iterator[AvroChange]:
    if gained := sorted(set(new.symbols) - set(old.symbols)):
        yield AvroChange(path, "symbols", f"gains the symbols {', '.join(gained)}", forward=old.has_default)
    if lost := sorted(set(old.symbols) - set(new.symbols)):
        yield AvroChange(path, "symbols", f"loses the symbols {', '.join(lost)}", backward=new.has_default)


def _values(kind: AvroType) -> list[AvroType]:
    return [option for option in kind.options if option.kind != "null"]


def _pairs(olds: list[AvroType], news: list[AvroType]) -> list[tuple[AvroType, AvroType]]:
    """The branches that are the same type on both sides; a lone branch on each may have been renamed."""
    if len(olds) == len(news) == 1 and olds[0].kind == news[0].kind != "reference":
        return [(olds[0], news[0])]
    named = {(new.kind, _short(name)): new for new in news for name in new.aliases}
    named |= {(new.kind, _short(new.name)): new for new in news}
    return [(old, named[key]) for old in olds if (key := (old.kind, _short(old.name))) in named]


def _differs(old: AvroType, new: AvroType) -> bool:
    return (old.logical, old.size) != (new.logical, new.size)


def _reads(reader: AvroType, writer: AvroType) -> bool:
    """Whether `reader` can read `writer` at this level. Nested types are compared separately."""
    decimals = [kind.logical for kind in (reader, writer) if (kind.logical or "").startswith("decimal(")]
    if len(set(decimals)) == 2:
        return False
    if reader.kind != writer.kind:
        return reader.kind in _PROMOTIONS.get(writer.kind, ())
    return reader.size == writer.size and _answers_to(reader, writer)


def _answers_to(reader: AvroType, writer: AvroType) -> bool:
    return _short(writer.name) in map(_short, (reader.name, *reader.aliases))


def _described(kind: AvroType, other: AvroType) -> str:
    if kind.label != other.label:
        return kind.label
    sized = (
        f"{value.kind}({value.size})" if value.size else _short(value.name) or value.kind
        for value in _values(kind)
    )
    return "|".join(sized)


def _short(name: str) -> str:
    return name.rpartition(".")[2]


def _dotted(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
