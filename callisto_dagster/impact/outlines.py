"""What one side's definitions write and read, by the names in their SQL. Parsed only when asked."""

from collections import defaultdict
from functools import cached_property

from callisto_dagster.impact.scripts import Statements
from callisto_dagster.model.code import Definition, Variant
from callisto_dagster.model.spelling import split_name
from callisto_dagster.repo import Codebase

SCRIPT_KINDS = ("script", "migration")
Parsed = dict[tuple[Variant, str, str | None, str | None], Statements]


def last_part(name: str) -> str:
    if '"' not in name and "`" not in name:
        return name.rpartition(".")[2].lower()
    return split_name(name)[-1][0].lower()


class Outlines:
    def __init__(self, codebase: Codebase, parsed: Parsed) -> None:
        self.codebase = codebase
        self._parsed = parsed
        self._scripts: dict[str, list[Statements]] = {}
        self._writers: dict[str, list[tuple[str, Definition]]] = {}

    def statements(self, definition: Definition, variant: Variant) -> Statements:
        key = (variant, definition.dialect, definition.default_db, definition.default_schema)
        if key not in self._parsed:
            self._parsed[key] = Statements(*key)
        return self._parsed[key]

    def scripts(self, definition: Definition) -> list[Statements]:
        """A script's SQL, which unlike a model's does not depend on the columns of other tables."""
        if definition.kind not in SCRIPT_KINDS:
            return []
        if definition.id not in self._scripts:
            variants = self.codebase.render(definition, lambda _: None).variants
            self._scripts[definition.id] = [self.statements(definition, variant) for variant in variants]
        return self._scripts[definition.id]

    def reads(self, definition: Definition) -> list[str]:
        return [
            *definition.depends_on,
            *(n for found in self.scripts(definition) for n in found.tables.reads),
        ]

    def writes(self, definition: Definition) -> list[str]:
        if definition.kind in ("source", "test", "avro"):
            return []
        named = [name for found in self.scripts(definition) for name in found.tables.writes]
        return named or ([definition.target] if definition.target else [])

    def is_named_by_file(self, definition: Definition) -> bool:
        """Whether its table's name comes from the file's, and not from its SQL, its tool or the catalog."""
        bare = not any(found.tables.writes for found in self.scripts(definition))
        return definition.kind in SCRIPT_KINDS and bare and "." not in (definition.target or ".")

    def writers(self, word: str) -> list[tuple[str, Definition]]:
        """Each definition that writes a table whose own name is this, with the name that it uses."""
        if word not in self._writers:
            candidates = [*self._by_target.get(word, ()), *self.codebase.writers(word)]
            self._writers[word] = [
                (name, definition)
                for definition in candidates
                for name in self.writes(definition)
                if last_part(name) == word
            ]
        return self._writers[word]

    def sources(self, word: str) -> list[Definition]:
        return [definition for definition in self._by_target.get(word, ()) if definition.kind == "source"]

    def upstream(self, definition: Definition) -> set[str]:
        """The names that it and its ancestors read. A name with several possible writers is not followed."""
        names: set[str] = set()
        waiting, seen = [definition], {definition.id}
        while waiting:
            for name in set(self.reads(waiting.pop())) - names:
                names.add(name)
                writers = {found.id: found for _, found in self.writers(last_part(name))}
                if len(writers) == 1 and seen.isdisjoint(writers):
                    seen |= writers.keys()
                    waiting += writers.values()
        return names

    @cached_property
    def _by_target(self) -> dict[str, list[Definition]]:
        found = defaultdict(list)
        for definition in self.codebase.definitions.values():
            if definition.target and definition.kind in ("model", "seed", "source"):
                found[last_part(definition.target)].append(definition)
        return found
