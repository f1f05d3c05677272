"""All the definitions of one tree, with indexes that find the relevant ones without rendering any."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

from callisto_dagster.model.code import (
    SCRIPT_KINDS,
    ColumnsOf,
    Definition,
    Exposure,
    ReadOptions,
    Rendering,
    Skipped,
    Unreadable,
)
from callisto_dagster.model.objects import plain_name
from callisto_dagster.model.spelling import split_name
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.owners import CodeOwners
from callisto_dagster.readers.part import WORD, Item, Part, UnlistedItems, grouped
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.sql_text import created_names
from callisto_dagster.readers.unread import kinds
from callisto_dagster.readers.unread.files import UnreadFiles

_WILDCARD = re.compile(r"([\w{}]*)`?\.`?(\w*)\*`")


class Codebase:
    def __init__(
        self, tree: Tree, parts: Sequence[Part], claims: Mapping[str, Part], options: ReadOptions
    ) -> None:
        """`claims` maps each claimed path to the result of the reader that owns it."""
        self.tree, self.parts, self._claims, self._options = tree, parts, claims, options
        self._items = {item.definition.id: item for part in parts for item in part.items}
        self.code_owners = CodeOwners(tree)
        self.unlisted = next((part.unlisted for part in parts if part.unlisted), UnlistedItems())
        # All but the unlisted ones, so all that differ between the two sides.
        self.definitions: dict[str, Definition] = {id: item.definition for id, item in self._items.items()}
        self.exposures: list[Exposure] = [exposure for part in parts for exposure in part.exposures]
        # Files that should define or configure something and cannot be read, such as broken YAML.
        self.problems: list[Unreadable] = [problem for part in parts for problem in part.problems]
        self.files: set[str] = {path for part in parts for path in part.files}
        self.programs = {path: params for part in parts for path, params in part.programs.items()}
        self.evaluated = {path: found for part in parts for path, found in part.evaluated.items()}
        self.table_folders = {folder for part in parts for folder in part.table_folders}

    def definition(self, id: str) -> Definition | None:
        """A listed definition, or an unlisted one that a search has found."""
        item = self._items.get(id) or self.unlisted.item(id)
        return item.definition if item else None

    def _item(self, definition: Definition) -> Item:
        return self.unlisted.item(definition.id) or self._items[definition.id]

    def skipped(self, path: str) -> Iterator[Skipped]:
        """What the file holds that may shape data and that no definition covers."""
        if path in self.tree.files:
            yield from (piece for part in self.parts if path in part.files for piece in part.skipped(path))

    def covered_lines(self, path: str) -> list[set[int]]:
        """The file's lines at the base and at the head whose edits a reader of other files accounts for."""
        found = [part.covered_lines(path) for part in self.parts]
        return [{line for sides in found for line in sides[side]} for side in (0, 1)]

    def why_ignored(self, path: str) -> str | None:
        """The rule by which the reader that claims the file leaves it out."""
        return self._claims[path].why_ignored(path) if path in self._claims else None

    @cached_property
    def unread(self) -> UnreadFiles:
        options = self._options
        is_selected = PathFilter(options.include, options.exclude)
        paths = [
            path
            for path in self.tree.files
            if (path not in self._claims or (path.endswith(".py") and not self.why_ignored(path)))
            and (path not in self.files or path in self.programs)
            and (path in options.known_files or not kinds.why_ignored(path, self.tree))
            and is_selected(path)
        ]
        scripts = dict.fromkeys(one.file for one in self.definitions.values() if one.kind in SCRIPT_KINDS)
        remainders = {path: text for part in self.parts for path, text in part.remainders.items()}
        return UnreadFiles(
            self.tree,
            dict.fromkeys([*paths, *remainders]),
            self.programs,
            options.known_files,
            self.is_table,
            scripts,
            self.evaluated,
            remainders,
        )

    def is_table(self, name: str) -> bool:
        """Whether the tree builds or declares a table of this name, or the catalog has one.

        Our schema for a dbt model may be a guess, so it is not compared for a name of several words.
        """
        *qualifiers, word = name.split(".")
        known = self._table_names.get(word, ())
        schema = qualifiers[-1] if qualifiers and "_" not in word else ""
        if known and (not schema or schema in known):
            return True
        if any(self.unlisted.builders(word, schema)) or any(self.unlisted.sources(word, schema)):
            return True
        return bool(qualifiers or "_" in word) and self._options.is_known_table(name)

    def text(self, definition: Definition) -> str:
        """The definition's unrendered SQL, or the part of it that may name tables."""
        return self._item(definition).text

    def render(self, definition: Definition, columns_of: ColumnsOf) -> Rendering:
        """The definition's SQL. Never raises for what the tree holds: see `Rendering.unreadable`."""
        return self._item(definition).render(columns_of)

    def readers(self, relation: str) -> list[Definition]:
        """Every listed definition that may read the relation, tests included, and possibly a few that do not.

        A script that names the relation is listed whether it reads or writes it.
        """
        word = _table_word(relation)
        found = dict.fromkeys((*self._declared_readers.get(word, ()), *self._mentions.get(word, ())))
        return [self.definitions[id] for id in found]

    def builder(self, relation: str) -> Definition | None:
        """The listed model or seed whose target is exactly this relation, else its source."""
        return self._by_target.get(relation)

    def writers(self, relation: str) -> list[Definition]:
        """The scripts and migrations that may create, fill or alter the relation; migrations in order."""
        word = _table_word(relation)
        named = self._named_after.get(word, ())
        found = [
            definition
            for id in {*named, *self._mentions.get(word, ())}
            if (definition := self.definitions[id]).kind in SCRIPT_KINDS
            and (id in named or word in map(_table_word, self._items[id].written_names))
        ]
        return sorted(found, key=lambda one: (one.sequence is None, one.sequence or 0, one.id))

    def owners(self, definition: Definition) -> tuple[str, ...]:
        """The owners that the definition declares, else those of its file in CODEOWNERS."""
        return definition.owners or self.code_owners.of(definition.file)

    def named_like(self, schema: str, start: str) -> set[str]:
        """The unqualified names that begin with `start`, among the tables that the tree may build."""
        found = self._table_names.items()
        words = {word for word, schemas in found if word.startswith(start) and (schema in schemas or start)}
        for definition in self.unlisted.tables(start):
            *qualifiers, word = WORD.findall((definition.target or "").lower())
            words.update([word] if start or qualifiers[-1:] == [schema] else ())
        return words

    @cached_property
    def _table_names(self) -> dict[str, set[str]]:
        """The schemas in which each name is built or declared."""
        found = defaultdict(set)
        for item in self._items.values():
            kind, target = item.definition.kind, item.definition.target
            names = created_names(item.text) if kind in SCRIPT_KINDS else ()
            for name in names or ([target] if target and kind not in ("test", "consumer") else ()):
                *qualifiers, word = "", *WORD.findall(name.lower())
                found[word].update(qualifiers[-1:])
        return found

    def wildcard_readers(self, schema: str, word: str) -> list[Definition]:
        """The definitions that read a BigQuery wildcard table which matches this table."""
        return [
            definition
            for dataset, start, definition in self._wildcards
            if word.startswith(start)
            and (dataset == schema or (start and not (schema and dataset.isidentifier())))
        ]

    @cached_property
    def _wildcards(self) -> list[tuple[str, str, Definition]]:
        return [
            (dataset, start, item.definition)
            for item in (*self._items.values(), *self.unlisted.wildcard_readers())
            if "*`" in item.text
            for dataset, start in _WILDCARD.findall(item.text.lower())
        ]

    @cached_property
    def _by_target(self) -> dict[str, Definition]:
        kinds = ("source", "seed", "model")
        built = [found for kind in kinds for found in self.definitions.values() if found.kind == kind]
        return {definition.target: definition for definition in built if definition.target}

    @cached_property
    def _declared_readers(self) -> dict[str, list[str]]:
        found = self.definitions.items()
        return grouped((_table_word(relation), id) for id, one in found for relation in one.depends_on)

    @cached_property
    def _mentions(self) -> dict[str, list[str]]:
        return grouped((word, id) for id, item in self._items.items() for word in item.words)

    @cached_property
    def _named_after(self) -> dict[str, list[str]]:
        return grouped((_table_word(one.target), id) for id, one in self.definitions.items() if one.target)


@lru_cache(maxsize=1 << 16)
def _table_word(relation: str) -> str:
    """The last word of a table's own name, which any SQL that names the table must hold."""
    parts = split_name(plain_name(relation))
    words = WORD.findall(parts[-1][0].lower()) if parts else []
    return words[-1] if words else ""
