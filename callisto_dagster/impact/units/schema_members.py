"""Lists what is in a schema or a database that a migration, or a new script, drops, renames or clones."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.model.code import Definition
from callisto_dagster.model.objects import place_in
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql.records import SchemaOrDatabase

if TYPE_CHECKING:
    from callisto_dagster.impact.units.code_index import CodeIndex

_MOVES = re.compile(
    r"drop\s++(?:schema|database)\s|(?:schema|database)\s[^;]{1,300}?\s(?:rename\s++to|swap\s++with|clone)\s"
)
_REPLACES = re.compile(r"replace\s++(?:transient\s++)?(?:schema|database)\s")


class SchemaMembers:
    """A script that the base has too, such as a teardown, is not taken to have run."""

    def __init__(
        self, side: "CodeIndex", base: "CodeIndex | None", in_catalog: Callable[[], Iterable[str]]
    ) -> None:
        self._side, self._base, self._in_catalog = side, base, in_catalog

    @cached_property
    def scripts(self) -> dict[str, Definition]:
        """The definitions that may write tables which they do not name, by id."""
        definitions = self._side.codebase.definitions.values()
        return {
            one.id: one for one in definitions if one.dialect == "snowflake" and self._changes_schemas(one)
        }

    def _is_new(self, definition: Definition) -> bool:
        return self._base is not None and definition.id not in self._base.codebase.definitions

    def _changes_schemas(self, definition: Definition) -> bool:
        if definition.kind == "migration":
            text = self._side.codebase.text(definition).lower()
            return bool(_MOVES.search(text) or _REPLACES.search(text))
        if not (self._base and definition.kind == "script" and self._is_new(definition)):
            return False
        text = self._side.codebase.text(definition).lower()
        if not _MOVES.search(text) or _REPLACES.search(text):
            return False
        base = self._base.codebase
        deleted = (one for id, one in base.definitions.items() if id not in self._side.codebase.definitions)
        return all(without_layout(base.text(one).lower()) != without_layout(text) for one in deleted)

    def added_to(self, parsed: ParsedSql, definition: Definition) -> ParsedSql:
        if definition.id not in self.scripts:
            return parsed
        containers = parsed.schemaless.containers
        return parsed.with_members({one: sorted(set(self._members(one, definition))) for one in containers})

    def _members(self, container: SchemaOrDatabase, script: Definition) -> Iterator[str]:
        names = list(self._migrated(container, script))
        if self._base and self._is_new(script):
            names += self._base.members.known(container)
        return (name for name in names if place_in(name, container.kind, container.name))

    def _migrated(self, container: SchemaOrDatabase, script: Definition) -> Iterator[str]:
        """What the migrations before it have written."""
        found = self._side.codebase.readers(container.name) if script.sequence is not None else []
        earlier = [one for one in found if one.sequence is not None and one.sequence < (script.sequence or 0)]
        for migration in sorted(earlier, key=lambda one: one.sequence or 0):
            yield from self._side.writes(migration)

    def known(self, container: SchemaOrDatabase) -> list[str]:
        """The tables and objects in it that the catalog has, or that this side's code reads or writes."""
        side, names = self._side, list(self._in_catalog())
        side.codebase.read_all()
        for one in (*side.codebase.definitions.values(), *side.codebase.unlisted.tables("")):
            names += side.writes(one)
            names += (name for found in side.scripts(one) for name in found.tables.reads)
            names += one.depends_on
        return sorted({name for name in names if place_in(name, container.kind, container.name)})
