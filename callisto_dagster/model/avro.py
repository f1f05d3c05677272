"""An Avro schema as columns: nested fields get dotted names, and types of other files are looked up.

    schemas = SchemaFiles({"order.avsc": text, "customer.avsc": other_text})
    fields = schemas.read("order.avsc").fields

The JSON is read directly, so a schema that a strict library would refuse still gives its fields.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Annotated

from msgspec import Struct

from callisto_dagster.model.avro_types import AvroType, Field, RegistryEntry, TypeReader, unwrap
from callisto_dagster.model.errors import InputError

MAX_DEPTH = 32
MAX_FIELDS = 50_000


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
class _File:
    root: AvroType
    types: TypeReader
    entry: RegistryEntry | None


class SchemaFiles:
    """Schema files, by path, that may refer to each other's types. Use one for each version of a tree."""

    def __init__(self, texts: Mapping[str, str | bytes]) -> None:
        self._files: dict[str, _File] = {}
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
        reached, missing, waiting = {path}, set[str](), [path]
        while waiting:
            uses, unknown = self._link(waiting.pop())
            missing |= unknown
            waiting += uses - reached
            reached |= uses
        file = self._files[path]
        columns = _Columns(gaps=[f"no file defines the type `{name}`" for name in sorted(missing)])
        tops = _top_level(file.root)
        for top in tops:
            columns.add_inside(top, "", False, ())
        records = [top.name for top in tops if top.name]
        fields = list(columns.fields.values())
        return AvroSchema(file.root, records, fields, columns.gaps, sorted(reached - {path}), file.entry)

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
        """Among the files that define a name: itself, the version it asks for, the nearest, the latest."""
        entry, theirs = self._files[path].entry, self._files[other].entry
        asked = bool(entry and theirs and (theirs.subject, theirs.version) in entry.references)
        shared = len(set(PurePosixPath(path).parents) & set(PurePosixPath(other).parents))
        return path == other, asked, shared, theirs.version if theirs else 0


def _parse(text: str | bytes) -> _File:
    try:
        values, entry = unwrap(json.loads(text, strict=False))
        types = TypeReader()
        return _File(types.read(values, ""), types, entry)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        raise InputError(problem, next_step="An .avsc file holds one JSON value.") from None
    except ValueError:
        raise InputError("not JSON text", next_step="Save it as UTF-8.") from None
    except RecursionError:
        raise InputError("it is nested too deeply to be read") from None


def _top_level(root: AvroType) -> list[AvroType]:
    """A list of types is a union or a bundle; in a bundle, those that the others use are only parts."""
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


@dataclass
class _Columns:
    gaps: list[str]
    fields: dict[str, AvroField] = field(default_factory=dict)
    visited: int = 0
    opened: set[tuple[str, AvroType]] = field(default_factory=set)

    def add_inside(self, kind: AvroType, prefix: str, optional: bool, around: tuple[AvroType, ...]) -> None:
        for record, absent in _held(kind, optional):
            # A record that holds itself is opened once on each path.
            if record.fields and record not in around and (prefix, record) not in self.opened:
                self.opened.add((prefix, record))
                for member in record.fields:
                    if not self._within_limits(len(around)):
                        return
                    self._add(member, prefix, absent)
                    self.add_inside(member.type, f"{prefix}{member.name}.", absent, (*around, record))

    def _add(self, member: Field, prefix: str, optional: bool) -> None:
        name, label = prefix + member.name, member.type.label
        # Branches of a union may share a field's name.
        if earlier := self.fields.get(name):
            label = (
                earlier.type
                if label in earlier.type.split("|") or label == earlier.type
                else f"{earlier.type}|{label}"
            )
        self.fields[name] = AvroField(name, label, optional or member.type.nullable, member.doc)

    def _within_limits(self, depth: int) -> bool:
        self.visited += 1
        if depth < MAX_DEPTH and self.visited <= MAX_FIELDS:
            return True
        gap = f"fields past {MAX_DEPTH} levels, or past the first {MAX_FIELDS:,}, are left out"
        if gap not in self.gaps:
            self.gaps.append(gap)
        return False
