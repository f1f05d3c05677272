"""One tree's definitions, with the look-ups that spare a caller from rendering them all."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from callisto_dagster.model.code import ColumnsOf, Definition, Exposure, Rendering, Unreadable
from callisto_dagster.model.spelling import split_name
from callisto_dagster.repo.owners import CodeOwners
from callisto_dagster.repo.part import WORD, Part


class Codebase:
    def __init__(self, parts: Iterable[Part], code_owners: CodeOwners) -> None:
        parts = list(parts)
        self._items = {item.definition.id: item for part in parts for item in part.items}
        self._code_owners = code_owners
        self.definitions: dict[str, Definition] = {id: item.definition for id, item in self._items.items()}
        self.exposures: list[Exposure] = [exposure for part in parts for exposure in part.exposures]
        # Files that should define or configure something and cannot be read, such as broken YAML.
        self.problems: list[Unreadable] = [problem for part in parts for problem in part.problems]
        self.files: set[str] = {path for part in parts for path in part.files}

    def render(self, definition: Definition, columns_of: ColumnsOf) -> Rendering:
        """The definition's SQL. Never raises for what the tree holds: see `Rendering.unreadable`."""
        return self._items[definition.id].render(columns_of)

    def readers(self, relation: str) -> list[Definition]:
        """Every definition that may read the relation, tests included, and possibly a few that do not.

        A script that names the relation is listed whether it reads or writes it.
        """
        found = dict.fromkeys(self._declared_readers.get(_table_word(relation), ()))
        found.update(dict.fromkeys(self._mentions.get(_table_word(relation), ())))
        return [self.definitions[id] for id in found]

    def builder(self, relation: str) -> Definition | None:
        """The model or seed whose target is exactly this relation, else the source that documents it."""
        return self._by_target.get(relation)

    def writers(self, relation: str) -> list[Definition]:
        """The scripts and migrations that may create, fill or alter the relation; migrations in order."""
        word = _table_word(relation)
        named = self._named_after.get(word, ())
        found = [
            definition
            for id in {*named, *self._mentions.get(word, ())}
            if (definition := self.definitions[id]).kind in ("script", "migration")
            and (id in named or word in map(_table_word, self._items[id].written_names))
        ]
        return sorted(found, key=lambda one: (one.sequence is None, one.sequence or 0, one.id))

    def owners(self, definition: Definition) -> tuple[str, ...]:
        """The owners that the definition declares, else those of its file in CODEOWNERS."""
        return definition.owners or self._code_owners.of(definition.file)

    @cached_property
    def _by_target(self) -> dict[str, Definition]:
        kinds = ("source", "seed", "model")
        built = [found for kind in kinds for found in self.definitions.values() if found.kind == kind]
        return {definition.target: definition for definition in built if definition.target}

    @cached_property
    def _declared_readers(self) -> dict[str, list[str]]:
        readers = defaultdict(list)
        for id, definition in self.definitions.items():
            for relation in definition.depends_on:
                readers[_table_word(relation)].append(id)
        return readers

    @cached_property
    def _mentions(self) -> dict[str, list[str]]:
        mentions = defaultdict(list)
        for id, item in self._items.items():
            for word in item.words:
                mentions[word].append(id)
        return mentions

    @cached_property
    def _named_after(self) -> dict[str, set[str]]:
        named = defaultdict(set)
        for id, definition in self.definitions.items():
            if definition.target:
                named[_table_word(definition.target)].add(id)
        return named


@lru_cache(maxsize=1 << 16)
def _table_word(relation: str) -> str:
    """The last word of a table's own name, which any SQL that names the table must hold."""
    parts = split_name(relation)
    words = WORD.findall(parts[-1][0].lower()) if parts else []
    return words[-1] if words else ""
