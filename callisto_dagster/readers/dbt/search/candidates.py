"""Narrows down which nodes may read a table, build one or use a macro, without configuring them.

Each search gives all the nodes that it should, and some more. The caller configures them and checks.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain

from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.dbt.project.node import DbtNode, folder_config
from callisto_dagster.readers.dbt.resources.listing import Described, Listing
from callisto_dagster.readers.dbt.resources.naming import last_word
from callisto_dagster.readers.dbt.resources.resources import Resources
from callisto_dagster.readers.dbt.search.file_index import TermPatterns
from callisto_dagster.readers.dbt.search.outline import (
    CALLS_ANYTHING,
    RENAMES_INPUT,
    references_in,
    renames_input,
)
from callisto_dagster.readers.dbt.templates.symbols import HANDED_ON, is_builtin
from callisto_dagster.readers.dbt.templates.usage import COMPUTED_MACRO, COMPUTED_VARIABLE
from callisto_dagster.readers.part import grouped

_CONFIGURES = re.compile(r"config(?<!\wconfig)(?:\.set)?\s*+\(")
_MOST_SCHEMA_PARTS = 10


class NodeSearch:
    def __init__(self, resources: Resources) -> None:
        self._resources, self._project = resources, resources.project
        self._listings = list(resources.listings.values())
        self.callers = cache(self._find_callers)
        self.sources = cache(self._sources)
        self.using = cache(self._using)

    def readers(self, key: str, *, is_foreign: bool = False) -> list[DbtNode]:
        """The nodes whose template may use the key. A foreign one names a model of another project."""
        kind, first, name, *_ = key.lower().split(":")
        if kind == "source":
            name = f"{first}:{name}"
        elif is_foreign:
            kind = "mesh"
        found = [node for one in self._listings for node in one.snapshots]
        for macro in self._macro_references.matching(kind, name):
            found += self.callers(macro)
        for one in self._listings:
            found += one.in_files(one.package.templates.matching(kind, name))
        return found

    def described_with(self, handle: str) -> list[str]:
        """The handles for each YAML entry that may name the node, as a test or a constraint does."""
        name = handle.removeprefix("source:")
        words = name.lower().split(":")
        calls = ("source(", "source (") if name != handle else ("ref(", "ref (", "'expect'")
        found: list[str] = []
        for one in self._listings:
            index = one.package.yaml_files
            paths = one.package.with_words(name) & index.holding_any(("ref", "source", "unit_tests"))
            for text, handles in _described(one, paths):
                if any(call in text for call in calls) and all(word in text.lower() for word in words):
                    found += handles
        return found

    def builders(self, identifier: str, schema: str) -> list[DbtNode]:
        """The nodes that the project may give a table of this name. An empty schema stands for any."""
        found = list(self._unpredictable.get(identifier, ()))
        for one in self._listings:
            paths, named = one.package.templates.matching("alias", identifier), one.called(identifier)
            # The root project may override the schema that a package's model sets.
            is_decided_inline = (paths or named) and one.package is self._project.root
            if is_decided_inline and (settings := self._settings_for(schema)):
                files = paths | {node.path for node in named}
                fitting = one.package.templates.matching_among(files, "schema", settings)
                paths &= fitting
                named = [node for node in named if node.kind != "model" or node.path in fitting]
            found += (*named, *one.in_files(paths), *one.aliased_in_yaml(identifier))
        return [node for node in found if node.kind not in ("source", "test")]

    def in_catalog_as(self, identifier: str) -> list[DbtNode]:
        """The nodes whose table the catalog knows by this name, whatever the project calls it."""
        ids, paths = self._known
        named = (node for id in ids.get(identifier, ()) for node in self.with_unique_id(id))
        return [*named, *(node for one in self._listings for node in one.in_files(paths.get(identifier, ())))]

    def _sources(self, identifier: str, schema: str) -> list[DbtNode]:
        return [node for one in self._listings for node in one.sources.of_table(identifier, schema)]

    def tables(self, fits: Callable[[str], bool]) -> list[DbtNode]:
        """The nodes whose table's own name, in lower case, may fit."""
        found = [node for name, nodes in self._unpredictable.items() if fits(name) for node in nodes]
        for name in filter(fits, chain(*self._known)):
            found += self.in_catalog_as(name)
        for one in self._listings:
            found += (*one.with_names(fits), *one.sources.fitting(fits))
        return found + self.using(frozenset({"alias"}), through_macros=False)

    def with_unique_id(self, unique_id: str) -> list[DbtNode]:
        kind, _, name = [*unique_id.split(".", 2), "", ""][:3]
        handles = (
            [f"source:{name.replace('.', ':', 1)}"] if kind == "source" else [name, name.rpartition(".v")[0]]
        )
        return [node for one in handles for node in self._resources.named(one) if node.unique_id == unique_id]

    def mentioning(self, word: str, schema: str) -> list[DbtNode]:
        """The nodes that may write out a table's name in place of a `ref`."""
        is_bare = schema in ("", last_word(self._project.target.values["schema"]))
        found = self.holding([word] if is_bare else [f"}}.{word}"])
        for one in () if is_bare else self._listings:
            index = one.package.templates
            found += one.in_files(index.holding(f".{word}") & index.holding(schema))
        if macros := self._project.symbols.naming(word, schema):
            found += self.using(frozenset(macros))
        return found

    def renaming_inputs(self) -> list[DbtNode]:
        """The nodes that may read a table in another schema by the name of one of their refs or sources."""
        texts = self._project.symbols.texts.items()
        macros = (word for word, found in texts if any(map(_renames_input, found)))
        return [*self.holding([RENAMES_INPUT]), *(node for word in macros for node in self.callers(word))]

    def holding(self, terms: Collection[str]) -> list[DbtNode]:
        """The nodes whose own file has any of these terms."""
        return [
            node for one in self._listings for node in one.in_files(one.package.templates.holding_any(terms))
        ]

    def _using(self, written: frozenset[str], *, through_macros: bool = True) -> list[DbtNode]:
        """The nodes whose template, YAML entry or folder config holds a word, or a macro that uses one."""
        words = {
            word.lower().lstrip(".") for word in (self.leading_to(written) if through_macros else written)
        }
        terms = [*words, CALLS_ANYTHING] if through_macros and words else words

        def holds(text: str) -> bool:
            is_computed = through_macros and (COMPUTED_MACRO.search(text) or COMPUTED_VARIABLE.search(text))
            return any(map(text.lower().__contains__, words)) or bool(is_computed and words)

        found = [*self._in_folders(holds), *self.holding(terms)]
        for one in self._listings:
            described = _described(one, one.package.yaml_files.holding_any(terms))
            handles = {handle for text, handles in described if holds(text) for handle in handles}
            found += (node for handle in handles for node in self._resources.named(handle))
        return found

    def leading_to(self, words: Collection[str]) -> set[str]:
        """The words by which a template or a setting may come to use one of these."""
        found = self._project.symbols.leading_to(words)
        settings = (word.removeprefix("get_incremental_").removesuffix("_sql") for word in found)
        return {*found, *settings, *(word.removeprefix("test_") for word in found)}

    def _in_folders(self, holds: Callable[[str], bool]) -> list[DbtNode]:
        """The nodes to which dbt_project.yml gives such a setting."""
        project = self._project

        def has_some(*sections: str) -> bool:
            written = (
                package.settings.get(section) for package in project.packages.values() for section in sections
            )
            return any(holds(repr(value)) for found in written for value in _settings_in(found))

        if has_some("tests", "data_tests", "unit_tests"):
            return self._resources.all()
        if not has_some("models", "seeds", "snapshots", "sources"):
            return []
        nodes = self._resources.all(sources=has_some("sources"))
        return [
            node for node in nodes if holds(repr(folder_config(project, node.package, node.kind, node.fqn)))
        ]

    def _find_callers(self, macro: str) -> list[DbtNode]:
        """The nodes whose own template may reach the macro."""
        return self.holding([*self._project.symbols.leading_to([macro]), CALLS_ANYTHING])

    def _settings_for(self, schema: str) -> set[str] | None:
        """The `schema` settings that may give this schema. None if any may."""
        parts = schema.split("_")
        if not schema or len(parts) > _MOST_SCHEMA_PARTS or not self._resources.naming.keeps_schemas:
            return None
        return {"_".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end)}

    @cached_property
    def _macro_references(self) -> TermPatterns:
        texts = self._project.symbols.texts.items()
        return TermPatterns(
            (term, word) for word, found in texts for text in found for term in _references(text)
        )

    @cached_property
    def _unpredictable(self) -> dict[str, list[DbtNode]]:
        """The nodes whose table's name their files do not show, by that name."""
        if self._resources.naming.keeps_aliases:
            texts = self._project.symbols.texts.items()
            configuring = (word for word, found in texts if any(map(_CONFIGURES.search, found)))
            nodes = [node for word in configuring for node in self.callers(word)]
            nodes += (node for one in self._listings for node in (*one.snapshots, *one.versioned))
            nodes += self._in_folders(lambda text: "alias'" in text)
        else:
            nodes = self._resources.all(sources=False)
        return grouped((node.identifier, node) for node in self._resources.configured(nodes) if node.own_name)

    @cached_property
    def _known(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        options = self._project.options
        ids, paths = (
            grouped((last_part(known.target), key) for key, known in found.items() if known.target)
            for found in (options.known_models, options.known_files)
        )
        return ids, paths


def _described(listing: Listing, paths: Iterable[str]) -> Iterator[Described]:
    return (found for path in listing.package.to_search(paths) for found in listing.described(path))


def _settings_in(level: object) -> Iterator[tuple[str, object]]:
    """The settings in a section of dbt_project.yml, without the names of its folders."""
    for key, value in level.items() if isinstance(level, dict) else ():
        if isinstance(value, dict) and not key.startswith("+"):
            yield from _settings_in(value)
        else:
            yield key, value


@lru_cache(maxsize=1 << 13)
def _renames_input(macro: str) -> bool:
    """An override of `ref` or `source` does not count: what it writes is taken as the declared table."""
    return renames_input(macro) and not (is_builtin(macro) or HANDED_ON.search(macro))


@lru_cache(maxsize=1 << 13)
def _references(macro: str) -> tuple[str, ...]:
    return tuple(references_in(HANDED_ON.sub("", macro).lower()))
