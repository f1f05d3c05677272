"""Finds, without writing any SQL, the views and explores that a consumer may be built from."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.lookml.project.parameters import HARMLESS
from callisto_dagster.readers.lookml.project.scope import Key, ModelScope, view_of
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.part import WORD

_QUALIFIER = re.compile(r"\b(\w++)\.\w")
_READS_TABLE = re.compile(r"(?i)\b(?:from|join)\b|@\{")


def _shaping(block: LookmlParameter) -> Iterator[LookmlParameter]:
    for child in block.children:
        if child.key not in HARMLESS or child.key == "query":
            yield child
            yield from _shaping(child)


@lru_cache(maxsize=16_384)
def _mentions(block: LookmlParameter) -> tuple[frozenset[Key], str]:
    """The views and explores that a block may name, and its text that may name tables."""
    inner = list(_shaping(block))
    text = " ".join(part for one in inner for part in (one.key, one.value, *one.items))
    keys = {("view", name) for name in _QUALIFIER.findall(text)}
    keys |= {("view", view_of(one)) for one in (block, *inner) if one.key in ("explore", "join")}
    keys |= {("explore", one.value) for one in inner if one.key == "explore_source"}
    tables = (one.value for one in inner if one.key == "sql_table_name" or _READS_TABLE.search(one.value))
    return frozenset(keys), " ".join((block.value, *tables))


class Reach:
    """`ids` gives each file's content id."""

    def __init__(self, scope: ModelScope, ids: Mapping[str, str]) -> None:
        self._scope, self._ids = scope, ids
        self._facts: dict[Key, tuple[list[Key], str, set[str]]] = {}
        self._tests = [block for block in scope.blocks if block.key == "test"]
        constants = scope.project.constants
        self._constants = " ".join((constants or {}).values())
        self._digest = digest(repr((constants, scope.is_open, scope.sees_project, ids.get(scope.root.file))))

    def of(self, keys: Iterable[Key], block: LookmlParameter | None = None) -> tuple[str, set[str]]:
        """A hash of all that these are built from, and the words that may name their tables."""
        named, words = self._in_block(block) if block else ([], set())
        found = [self._facts[key] for key in list(reachable(sorted({*keys, *named}), self._neighbours))]
        hashes = (self._digest, *(facts[1] for facts in found))
        return digest(*hashes), words.union(*(facts[2] for facts in found))

    def _in_block(self, block: LookmlParameter) -> tuple[list[Key], set[str]]:
        keys, text = _mentions(block)
        if "@{" in text:
            keys |= {("view", name) for name in _QUALIFIER.findall(self._constants)}
        aliased = {("view", view) for _, name in keys if (view := self._scope.view_behind(name))}
        return sorted(keys | aliased), set(WORD.findall(self._scope.project.with_constants(text).lower()))

    def _neighbours(self, key: Key) -> list[Key]:
        if key not in self._facts:
            scope, (kind, name) = self._scope, key
            found = scope.find(key)
            tests = [one for one in self._tests if (kind, name) == ("explore", one.text("explore_source"))]
            parts = (*(found.parts if found else ()), *tests)
            state = (key, name in scope.used_views, name in scope.joined_by_sql, scope.is_alias(name))
            files = [(part.file, self._ids.get(part.file)) for part in parts]
            named, words = self._in_block(found.block) if found else ([], set())
            self._facts[key] = named, digest(repr((state, files, bool(scope.elsewhere(key))))), words
        return self._facts[key][0]
