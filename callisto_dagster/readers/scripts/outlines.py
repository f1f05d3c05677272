"""What the cache keeps of a script, so that one which a change does not reach is not even read."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from msgspec import Struct

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.code import Definition
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import Item, read_text
from callisto_dagster.readers.sandbox.messages import HOLE_START
from callisto_dagster.readers.scripts.python_sql import EmbeddedSql, read_python
from callisto_dagster.readers.scripts.sql_cues import may_hold_sql
from callisto_dagster.readers.sql_text import table_word


class ScriptOutline(Struct, array_like=True):
    """All that the indexes of a tree ask of an item."""

    definition: Definition
    word_hashes: bytes
    created_names: set[str]
    wildcards: list[tuple[str, str]]
    source_lines: list[tuple[str, int]]

    @classmethod
    def of(cls, item: Item) -> "ScriptOutline":
        return cls(
            item.definition, item.word_hashes, item.created_names, item.wildcards, [*item.source_lines]
        )


class OutlinedItem(Item):
    """It makes the whole item only when its text or its rendering is needed."""

    _whole: Callable[[], Item]
    _key: bytes
    _cache: Cache

    def __init__(self, outline: ScriptOutline, make: Callable[[], Item], key: bytes, kept: Cache) -> None:
        """`key` is the one under which the outline is kept."""
        whole = cache(make)
        vars(self).update(
            _whole=whole,
            _key=key,
            _cache=kept,
            definition=outline.definition,
            render=lambda columns_of: whole().render(columns_of),
            source_lines=outline.source_lines,
            word_hashes=outline.word_hashes,
            created_names=outline.created_names,
            wildcards=outline.wildcards,
        )

    @property
    def text(self) -> str:
        return self._whole().text

    @property
    def key(self) -> bytes:
        return self._key

    def may_write(self, word: str) -> bool:
        return digest(word) in self._written_words

    @cached_property
    def _written_words(self) -> set[str]:
        """Too slow to work out for every outline. They are digests, since one may be a credential."""
        return self._cache.remember(
            cache_key("written words", self._key),
            set[str],
            lambda: {digest(table_word(name)) for name in self.written_names},
        )


class PythonSql(Struct, omit_defaults=True):
    """The fields of `python_sql.Module` that make scripts."""

    statements: list[EmbeddedSql] = []
    templates: list[tuple[str, dict[str, Any]]] = []  # only those with parameters
    names: list[str] = []


def python_sql(cache: Cache, tree: Tree, path: str) -> PythonSql:
    """Raises UnreadableError."""
    key = cache_key("SQL in Python", tree.files[path])
    if found := cache.get(key, PythonSql):
        return found
    text = read_text(tree, path)
    if not may_hold_sql(text):
        cache.put(key, found := PythonSql())
        return found
    module = read_python(tree, path)
    has_holes = any(HOLE_START in statement.text for statement in module.statements)
    templates = [(written, params) for written, params in module.templates if params]
    found = PythonSql(module.statements, templates, module.names if has_holes else [])
    cache.put(key, found, text if found.statements or templates else "")
    return found
