"""All the definitions of one tree, with indexes that find the relevant ones without rendering any."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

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
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.item_index import ItemIndex
from callisto_dagster.readers.owners import CodeOwners
from callisto_dagster.readers.part import WORD, Evaluated, Item, LaterPart, Part, UnlistedItems
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.sql_text import table_word
from callisto_dagster.readers.unread import kinds
from callisto_dagster.readers.unread.files import UnreadFiles


class Codebase:
    def __init__(
        self,
        tree: Tree,
        parts: Sequence[Part],
        claims: Mapping[str, Part],
        options: ReadOptions,
        base: "Codebase | None" = None,
    ) -> None:
        """`claims` maps each claimed path to the result of the reader that owns it."""
        self.tree, self.parts, self._claims, self._options = tree, parts, claims, options
        self.code_owners, self.cache = CodeOwners(tree), options.cache
        self.reads_everything = options.reads_everything
        self.unlisted = next((part.unlisted for part in parts if part.unlisted), UnlistedItems())
        # All but the unlisted ones and those of parts not yet read, so all that differ between the sides.
        self.definitions: dict[str, Definition] = {}
        self.exposures: list[Exposure] = [exposure for part in parts for exposure in part.exposures]
        # Files that should define or configure something and cannot be read, such as broken YAML.
        self.problems: list[Unreadable] = [problem for part in parts for problem in part.problems]
        self.files: set[str] = set()
        self.programs: dict[str, str] = {}
        self.table_folders = {folder for part in parts for folder in part.table_folders}
        self._evaluated: dict[str, Evaluated] = {}
        self._index = ItemIndex(options.cache)
        self._add(parts)
        self._later: _LaterParts = base._later if base else _LaterParts()
        self._later.sides.append(self)
        self._later.waiting += [later for part in parts for later in part.later]
        # How many DataFrame jobs are evaluated only if their text may name a table that the change reaches.
        self.jobs_read_by_name = sum(later.jobs for part in parts for later in part.later)

    def _add(self, parts: Sequence[Part]) -> None:
        taken_lines = {line for part in parts for line in part.taken_lines}
        self._index.add((item for part in parts for item in part.items), taken_lines)
        # A new dict, since a caller may be going through the old one.
        self.definitions = {id: item.definition for id, item in self._index.by_id.items()}
        for part in parts:
            self.files |= part.files
            self._evaluated |= part.evaluated
            self.programs |= {path: self.programs.get(path, "") + own for path, own in part.programs.items()}

    @property
    def has_models(self) -> bool:
        listed = (definition.kind for definition in self.definitions.values())
        return any(part.unlisted for part in self.parts) or "model" in listed

    def read_all(self) -> None:
        """Completes `definitions` with the parts that were left for later."""
        self._later.read(lambda part: True)

    def definition(self, id: str) -> Definition | None:
        """A listed definition, or an unlisted one that a search has found."""
        item = self._index.by_id.get(id) or self.unlisted.item(id)
        return item.definition if item else None

    def _item(self, definition: Definition) -> Item:
        return self.unlisted.item(definition.id) or self._index.by_id[definition.id]

    def evaluated(self, path: str) -> Evaluated | None:
        """How much of the file went into DataFrame jobs, if any did."""
        self._later.read(lambda part: path in part.files)
        return self._evaluated.get(path)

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
            options.cache,
        )

    def is_table(self, name: str) -> bool:
        """Whether the tree builds or declares a table of this name, or the catalog has one.

        Our schema for a dbt model may be a guess, so it is not compared for a name of several words.
        """
        *qualifiers, word = name.split(".")
        schema = qualifiers[-1] if qualifiers and "_" not in word else ""
        if self._is_listed(word, schema):
            return True
        if any(self.unlisted.builders(word, schema)) or any(self.unlisted.sources(word, schema)):
            return True
        if (qualifiers or "_" in word) and self._options.is_known_table(name):
            return True
        self._later.read_naming(word, is_qualified=True)
        return self._is_listed(word, schema)

    def _is_listed(self, word: str, schema: str) -> bool:
        known = self._index.schemas_with(word)
        return schema in known if schema else bool(known)

    def text(self, definition: Definition) -> str:
        """The definition's unrendered SQL, or the part of it that may name tables."""
        return self._item(definition).text

    def key(self, definition: Definition) -> bytes | None:
        """See `Item.key`."""
        return self._item(definition).key

    def render(self, definition: Definition, columns_of: ColumnsOf) -> Rendering:
        """The definition's SQL. Never raises for what the tree holds: see `Rendering.unreadable`."""
        return self._item(definition).render(columns_of)

    def readers(self, relation: str, schema: str = "") -> list[Definition]:
        """Every listed definition that may read the relation, tests included, and possibly a few that do not.

        A script that names the relation is listed whether it reads or writes it.
        """
        word = table_word(relation)
        if object_kind(relation) == "function":
            self._later.read(lambda part: part.names.may_call(word))
        else:
            self._later.read_naming(relation, bool(schema))
        naming = (item.definition for item in self._index.holding(word))
        return list({one.id: one for one in (*self.declared_readers(relation), *naming)}.values())

    def is_slow_to_search(self, relation: str) -> bool:
        """Whether a search for its readers would first read a part that was left for later."""
        return any(part.names.may_name(last_part(relation)) for part in self._later.waiting)

    def likely_readers(self, relation: str, schema: str = "") -> list[Definition]:
        """Like `readers`, before `mentions` has sifted them. A function is not looked for in Python."""
        word, is_function = table_word(relation), object_kind(relation) == "function"
        if not is_function:
            self._later.read_naming(relation, bool(schema))
        naming = (item.definition for item in self._index.likely_holding(word))
        found = {one.id: one for one in (*self.declared_readers(relation), *naming)}.values()
        return [one for one in found if not (is_function and one.file.endswith((".py", ".ipynb")))]

    def mentions(self, definition: Definition, relation: str) -> bool:
        word = table_word(relation)
        return word in map(table_word, definition.depends_on) or word in self._item(definition).words

    def declared_readers(self, relation: str) -> list[Definition]:
        return [item.definition for item in self._index.declared_readers(table_word(relation))]

    def scripts_with(self, keyword: str) -> list[Definition]:
        """The scripts that hold `call` or `function`. No part with such a statement is left for later."""
        return [one.definition for one in self._index.holding(keyword) if one.definition.kind in SCRIPT_KINDS]

    def builder(self, relation: str) -> Definition | None:
        """The listed model or seed whose target is exactly this relation, else its source."""
        return self._by_target.get(relation)

    def writers(self, relation: str, schema: str = "") -> list[Definition]:
        """The scripts and migrations that may create, fill or alter the relation; migrations in order."""
        word = table_word(relation)
        if object_kind(relation) != "function":
            self._later.read_naming(relation, bool(schema))
        writing = self._index.writing(word)
        found = {item.definition.id: item.definition for item in (*self._index.named_after(word), *writing)}
        scripts = (one for one in found.values() if one.kind in SCRIPT_KINDS)
        return sorted(scripts, key=lambda one: (one.sequence is None, one.sequence or 0, one.id))

    def owners(self, definition: Definition) -> tuple[str, ...]:
        """The owners that the definition declares, else those of its file in CODEOWNERS."""
        return definition.owners or self.code_owners.of(definition.file)

    def named_like(self, schema: str, start: str) -> set[str]:
        """The unqualified names that begin with `start`, among the tables that the tree may build."""
        self._later.read(lambda part: part.names.may_start(start))
        starting = (word for word in self._index.table_words() if word.startswith(start))
        words = {word for word in starting if self._is_listed(word, "" if start else schema)}
        for definition in self.unlisted.tables(start):
            *qualifiers, word = WORD.findall((definition.target or "").lower())
            words.update([word] if start or qualifiers[-1:] == [schema] else ())
        return words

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
            for item in (*self._index.by_id.values(), *self.unlisted.wildcard_readers())
            for dataset, start in item.wildcards
        ]

    @cached_property
    def _by_target(self) -> dict[str, Definition]:
        kinds = ("source", "seed", "model")
        built = [found for kind in kinds for found in self.definitions.values() if found.kind == kind]
        return {definition.target: definition for definition in built if definition.target}


class _LaterParts:
    """Adds each part to both sides of a change at once, so that the two never differ by it."""

    def __init__(self) -> None:
        self.sides: list[Codebase] = []
        self.waiting: list[LaterPart] = []
        self._names_asked: set[tuple[str, bool]] = set()

    def read_naming(self, relation: str, is_qualified: bool) -> None:
        if self.waiting and (asked := (last_part(relation), is_qualified)) not in self._names_asked:
            self._names_asked.add(asked)
            self.read(lambda part: part.names.may_name(*asked))

    def read(self, is_due: Callable[[LaterPart], bool]) -> None:
        if due := list(filter(is_due, self.waiting)):
            self.waiting = [part for part in self.waiting if part not in due]
            parts = [part.read() for part in due]
            for side in self.sides:
                side._add(parts)
