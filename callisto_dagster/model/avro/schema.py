"""An Avro schema as columns: nested fields get dotted names, and types of other files are looked up.

    schemas = SchemaFiles({"order.avsc": text, "customer.avsc": other_text})
    fields = schemas.read("order.avsc").fields

The JSON is read directly, so a schema that a strict library would refuse still gives its fields.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated

from msgspec import Struct

from callisto_dagster.model.avro.types import AvroType, RecordField, RegistryEntry, TypeReader, unwrap
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.traversal import reachable

MAX_DEPTH = 32
MAX_FIELDS = 20_000


class AvroField(Struct, frozen=True, gc=False):
    name: Annotated[str, "Dotted, in the schema's own letter case. An array or map adds nothing to a name."]
    type: Annotated[str, "Such as long, decimal(10,2), timestamp-millis, array<record> or int|string."]
    nullable: Annotated[bool, "Whether it, or a record around it, may be null."]
    doc: str | None = None

    @property
    def sql_type(self) -> str:
        """The type as SQL would name it, for the binder."""
        if self.type.startswith("decimal(") and "|" not in self.type:
            return self.type
        if "|" not in self.type and "timestamp" in self.type.partition("<")[0]:
            return "timestamp"
        return _SQL_TYPES.get(self.type, "variant")


_SQL_TYPES = {
    "boolean": "boolean", "int": "int", "long": "bigint", "float": "float", "double": "double",
    "string": "varchar", "enum": "varchar", "uuid": "varchar", "bytes": "binary", "date": "date",
    "time-millis": "time", "time-micros": "time", "big-decimal": "decimal",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class AvroSchema:
    root: AvroType
    # The full names of its top-level types.
    records: list[str]
    fields: list[AvroField]
    # Why some fields may be missing: a type that no file defines, or a limit that was reached.
    gaps: list[str]
    # The other files that it takes types from.
    uses: list[str]
    # For a registry export.
    entry: RegistryEntry | None = None


@dataclass
class _SchemaFile:
    root: AvroType
    types: TypeReader
    entry: RegistryEntry | None


class SchemaFiles:
    """Schema files, by path, that may refer to each other's types. Use one for each version of a tree."""

    def __init__(self, texts: Mapping[str, str | bytes]) -> None:
        self._files: dict[str, _SchemaFile] = {}
        self._errors: dict[str, InputError] = {}
        self._definers: dict[str, list[str]] = defaultdict(list)
        for path, text in sorted(texts.items()):
            try:
                self._files[path] = _parse(text)
            except InputError as error:
                self._errors[path] = InputError(error.problem, place=path, next_step=error.next_step)
                continue
            for name in self._files[path].types.named:
                self._definers[name].append(path)
        self._linked: dict[str, tuple[set[str], set[str]]] = {}

    def read(self, path: str) -> AvroSchema:
        """Raises InputError, with the reason, for a file that holds no Avro schema."""
        if path in self._errors:
            raise self._errors[path]
        reached = set(reachable([path], lambda file: self._link(file)[0]))
        missing = {name for file in reached for name in self._link(file)[1]}
        file = self._files[path]
        tops = _top_level(file.root)
        fields, whole = _flatten(tops)
        gaps = [f"no file defines the type `{name}`" for name in sorted(missing)]
        if not whole:
            gaps.append(f"the deepest fields are left out, past {MAX_DEPTH} levels or {MAX_FIELDS:,} fields")
        records = [top.name for top in tops if top.name]
        return AvroSchema(file.root, records, fields, gaps, sorted(reached - {path}), file.entry)

    def _link(self, path: str) -> tuple[set[str], set[str]]:
        """Points a file's references at their types. Returns the files used, and the names not found."""
        if path not in self._linked:
            uses, missing = self._linked[path] = set(), set()
            for reference, names in self._files[path].types.references:
                name = next((name for name in names if name in self._definers), None)
                if name is None:
                    missing.add(names[0])
                    continue
                definer = max(self._definers[name], key=lambda other: self._closeness(path, other))
                reference.target = self._files[definer].types.named[name]
                uses.add(definer)
        return self._linked[path]

    def _closeness(self, path: str, other: str) -> tuple[bool, bool, int, int]:
        """Ranks a file that defines a name: the same file, the requested version, the nearest, the latest."""
        entry, theirs = self._files[path].entry, self._files[other].entry
        asked = bool(entry and theirs and (theirs.subject, theirs.version) in entry.references)
        shared = len(set(PurePosixPath(path).parents) & set(PurePosixPath(other).parents))
        return path == other, asked, shared, theirs.version if theirs else 0


def _parse(text: str | bytes) -> _SchemaFile:
    try:
        values, entry = unwrap(json.loads(text, strict=False))
        types = TypeReader()
        return _SchemaFile(types.read(values, ""), types, entry)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        raise InputError(problem, next_step="An .avsc file holds one JSON value.") from None
    except ValueError:
        raise InputError("not JSON text", next_step="Save it as UTF-8.") from None
    except RecursionError:
        raise InputError("it is nested too deeply to be read") from None


def _top_level(root: AvroType) -> list[AvroType]:
    """The top-level types. In a list of types, those that the others use are only parts."""
    branches = [branch for branch in root.options if branch.kind != "null"]
    if len(branches) < 2:
        return branches
    parts = {id(part) for branch in branches for part in _parts(branch) if part is not branch}
    return [branch for branch in branches if id(branch) not in parts] or branches


def _parts(record: AvroType) -> Iterator[AvroType]:
    for member in record.fields:
        yield from (part for part, _ in _held(member.type))


def _held(kind: AvroType, optional: bool = False) -> Iterator[tuple[AvroType, bool]]:
    """The types inside any unions, arrays and maps, each with whether a value of it may be absent."""
    for option in kind.options:
        absent = optional or len(kind.options) > 1
        yield from _held(option.items, absent) if option.items else [(option, absent)]


@dataclass(frozen=True)
class _Holder:
    """A type whose records have yet to be opened."""

    type: AvroType
    prefix: str = ""
    optional: bool = False
    around: tuple[AvroType, ...] = ()
    # Sorts the fields as the schema lists them.
    place: tuple[int, ...] = ()


def _flatten(tops: list[AvroType]) -> tuple[list[AvroField], bool]:
    """The fields, and whether they are all. It goes breadth first, so a limit drops the deepest."""
    found: dict[str, tuple[tuple[int, ...], AvroField]] = {}
    waiting = deque(_Holder(top) for top in tops)
    opened: set[tuple[str, AvroType]] = set()
    count = 0
    while waiting and count <= MAX_FIELDS:
        holder = waiting.popleft()
        for record, absent in _held(holder.type, holder.optional):
            # A record that holds itself is opened once on each path.
            if record in holder.around or (holder.prefix, record) in opened:
                continue
            opened.add((holder.prefix, record))
            for member in record.fields:
                count = count + 1 if len(holder.around) < MAX_DEPTH else MAX_FIELDS + 1
                if count > MAX_FIELDS:
                    break
                name = holder.prefix + member.name
                place, earlier = found.get(name, ((*holder.place, count), None))
                found[name] = place, _column(name, member, absent, earlier)
                waiting.append(_Holder(member.type, f"{name}.", absent, (*holder.around, record), place))
    return [column for _, column in sorted(found.values(), key=lambda pair: pair[0])], count <= MAX_FIELDS


def _column(name: str, member: RecordField, absent: bool, earlier: AvroField | None) -> AvroField:
    """Branches of a union may share a field's name."""
    label = member.type.label
    if earlier:
        label = earlier.type if f"|{label}|" in f"|{earlier.type}|" else f"{earlier.type}|{label}"
    return AvroField(name, label, absent or member.type.nullable, member.doc)
