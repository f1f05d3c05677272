"""Tells which tables and files a job cannot name, without evaluating it."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from callisto_dagster.readers.dataframe.jobs.possible_words import PossibleWords
from callisto_dagster.readers.dataframe.libraries import reaches_tables
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.scripts.holes import PARAMETER
from callisto_dagster.readers.sql_text import table_word

_FILE_SUFFIXES = frozenset({
    "csv", "tsv", "txt", "json", "jsonl", "ndjson", "parquet", "pq", "avro", "orc", "feather", "arrow", "ipc",
    "xls", "xlsx", "xml", "pkl", "pickle", "delta", "gz", "bz2", "xz", "zip", "zst",
})  # fmt: skip
_ENDS_STRING = re.compile(r"""\.(\w++)/?["']""")
# With these, code may reach a table that its text does not name, or SQL that is searched for by a keyword.
_BEYOND_ITS_TEXT = re.compile(
    r"""\bopen\s*+\((?![^()\n]*,\s*+(?:mode\s*+=\s*+)?["'][wax])|\bread_text\b"""  # it reads a file
    r"|%run\b|import_module"  # it runs code that a string names
    r"|Databricks notebook source"  # its comments are code
    r"|\{%"  # a template may include a file
    r"""|[\w}]\.?\*["']|\*`|= ["']\*["']"""  # a wildcard table
    r"""|(?i:\bcall\s*+[\w.{}"$]*+\(|\bcreate\s++(?:\w++\s++){0,4}?function\b)"""
)


def reaches_beyond(text: str) -> bool:
    return _BEYOND_ITS_TEXT.search(text) is not None


class PossibleNames:
    """The `NameFilter` of some Python files, none of which `reaches_beyond` its text."""

    def __init__(self, sources: PythonSources, paths: Collection[str], settings: Iterable[str]) -> None:
        """`settings` are the strings that reach the code from our config and the catalog."""
        self._sources, self._paths, self._settings = sources, paths, settings

    def may_name(self, name: str, is_qualified: bool = False) -> bool:
        if is_qualified and not (self._reaches_tables or self._may_end_a_path(name)):
            return False
        word = table_word(name)
        # What only a run knows is named after a parameter or a variable.
        return "{" in name or PARAMETER.fullmatch(word) is not None or self._words.may_spell(word)

    def may_start(self, start: str) -> bool:
        return self._reaches_tables and self._words.may_start(start)

    def may_call(self, function: str) -> bool:
        return self._reaches_tables and self._words.may_call(function)

    def _may_end_a_path(self, name: str) -> bool:
        return "/" in name or "{" in name or name in _FILE_SUFFIXES or name in self._string_ends

    @cached_property
    def _reaches_tables(self) -> bool:
        return any(reaches_tables(self._sources.text(path)) for path in self._paths)

    @cached_property
    def _string_ends(self) -> set[str]:
        texts = map(self._sources.text, self._paths)
        return {word.lower() for text in texts for word in _ENDS_STRING.findall(text)}

    @cached_property
    def _words(self) -> PossibleWords:
        modules = filter(None, map(self._sources.module, self._paths))
        return PossibleWords(modules, self._paths, self._settings)
