"""Which macros and variables a template may reach, and which may reach a word. It prefers false positives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dbt.templates.blocks import builtin_macros
from callisto_dagster.readers.dbt.templates.graph_use import uses_whole_nodes
from callisto_dagster.readers.dbt.templates.usage import (
    COMMENT,
    COMPUTED_MACRO,
    COMPUTED_VARIABLE,
    DECLARES,
    jinja_of,
)
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.messages import Project
from callisto_dagster.readers.sql_text import used_names

# An override of `ref` or `source` that only passes its arguments to dbt's adds no dependency.
HANDED_ON = re.compile(r"macro (?:ref|source)\s*\(|builtins\.(?:ref|source)\([\w\s,=*]*\)")
_PACKAGE_VERSION = re.compile(r"""\.\s*+version\b|['"]version['"]""")
_GRAPH = re.compile(r"graph(?<!\wgraph)\s*+[.\[]|[(,=]\s*+graph\s*+(?:[),|]|-?%\})")
_MODE_WORDS = ("is_incremental", "should_full_refresh", "load_relation", "get_relation")
_QUALIFIED_TABLE = re.compile(r"""(?:from|join)\s++([\w"`-]++(?:\.[\w"`-]++)+)""")
# The fields of a node in `graph` that most edits change. A template that cannot reach one is not given it.
_OFTEN_EDITED = frozenset({"depends_on", "columns", "config", "unrendered_config"})
# Nearly every model calls `config`, which is not the field of that name. Its `meta` is always given.
_CONFIG_FIELD = re.compile(r"""[.'"]\s*+config\b(?!\.meta\b|\s++is\s++(?:not\s++)?(?:none|defined)\b)""")
_VERSION = ".version"


@dataclass(frozen=True)
class Usage:
    digest: str  # of the macros and variables that it reaches
    of_macros: str  # the same without the variables
    declares: bool  # one of them calls `ref`, `source` or `config`
    lists_tables: bool  # by a pattern for their names
    reads_graph: bool
    unread_fields: frozenset[str]  # of the nodes in `graph`
    is_incremental: bool


@dataclass(frozen=True)
class _Code:
    """What the Jinja of one template, macro or variable shows."""

    words: frozenset[str]
    calls_any_macro: bool
    reads_any_variable: bool
    declares: bool
    reads_graph: bool
    asks_mode: bool
    names_config_field: bool


@lru_cache(maxsize=1 << 15)
def _code(text: str) -> _Code:
    code = jinja_of(text)
    words = set(WORD.findall(code))
    if "version" in words and _PACKAGE_VERSION.search(code):
        words.add(_VERSION)
    return _Code(
        frozenset(words),
        ("dispatch" in words or "context" in words) and bool(COMPUTED_MACRO.search(code)),
        bool(COMPUTED_VARIABLE.search(code)),
        bool(DECLARES.search(HANDED_ON.sub("", code))),
        "graph" in words and bool(_GRAPH.search(code)),
        any(word in code for word in _MODE_WORDS),
        "config" in words and bool(_CONFIG_FIELD.search(code)),
    )


def words_in_jinja(text: str) -> frozenset[str]:
    return _code(text).words


@lru_cache(maxsize=1 << 13)
def _without_comments(package: str, macro: str) -> str:
    return f"{package} {COMMENT.sub('', macro)}"


@lru_cache(maxsize=1 << 13)
def _sql_names(macro: str) -> str:
    return " ".join([used_names(macro), *_QUALIFIED_TABLE.findall(macro.lower())])


class Symbols:
    """A project's macros, variables and packages, by the word that a template would use for each."""

    def __init__(self, project: Project, functions: Mapping[str, str]) -> None:
        """`functions` has a hash of each function, then its template."""
        texts: dict[str, list[str]] = defaultdict(list)
        packages = [*project.macros.items(), *((name, builtin_macros(name)) for name in ("dbt", "dbt_utils"))]
        for package, macros in packages:
            for name, text in macros.items():
                for word in {name, name.partition("__")[2] or name}:
                    texts[word].append(_without_comments(package, text))
        self._variables: set[str] = set()
        self._values: set[str] = set()  # the texts of the variables
        for package, variables in project.variables.items():
            for name, value in variables.items():
                for word in WORD.findall(name)[-1:]:
                    texts[word].append(f"{package} {name} {type(value)} {value}")
                    self._variables.add(word)
                    self._values.add(texts[word][-1])
        texts[_VERSION].append(str(project.versions))
        for name, text in (*project.package_versions.items(), *functions.items()):
            texts[name].append(text)
        self.texts = {word: sorted(found) for word, found in texts.items()}
        self.usage = cache(self._usage)
        self.holders = cache(self._holders)
        self._of_words = cache(self._usage_of_words)
        self._calls = cache(lambda word: frozenset().union(*map(self._named_in, self.texts[word])))
        self._texts_of = cache(self._reached_texts)
        self._digests = cache(self._hash)

    def reached_by(self, text: str) -> tuple[str, ...]:
        """The texts of all that a template may call or read."""
        return self._texts_of(self._named_in(text))

    def reaches(self, text: str, words: set[str]) -> bool:
        """Whether the template itself may name one of these symbols."""
        return not words.isdisjoint(self._named_in(text))

    def sql_names(self, text: str) -> str:
        """The functions and policies that a template's macros may use, and the tables that they name."""
        return " ".join(_sql_names(found) for found in self.reached_by(text) if not is_builtin(found))

    def naming(self, word: str, schema: str) -> list[str]:
        """The symbols whose SQL may name a table or a function. An empty schema stands for any."""
        likely = ((name, text) for name, text, lowered in self._own if word in lowered and schema in lowered)
        return [name for name, text in likely if word in WORD.findall(_sql_names(text))]

    def leading_to(self, words: Iterable[str]) -> set[str]:
        """The words, and all those by which a template may come to use one of them."""
        return set(reachable(words, self._callers))

    def changed_since(self, base: "Symbols") -> set[str]:
        words = self.texts.keys() | base.texts.keys()
        return {word for word in words if self.texts.get(word) != base.texts.get(word)}

    def _holders(self, word: str) -> list[str]:
        """The symbols whose Jinja holds the word."""
        written = word.removeprefix(".")
        return [name for name, text in self._every if written in text and word in _code(text).words]

    def _callers(self, word: str) -> Iterator[str]:
        yield from self.holders(word)
        if word in self.texts:
            for name, code in self._indirect:
                if code.calls_any_macro or word in self._variables:
                    yield name

    @cached_property
    def _every(self) -> list[tuple[str, str]]:
        return [(name, text) for name, texts in self.texts.items() for text in texts]

    @cached_property
    def _own(self) -> list[tuple[str, str, str]]:
        return [(name, text, text.lower()) for name, text in self._every if not is_builtin(text)]

    @cached_property
    def _indirect(self) -> list[tuple[str, _Code]]:
        """The symbols that compute the name of a macro or a variable."""
        likely = (
            (name, _code(text))
            for name, text in self._every
            if "dispatch" in text or "context" in text or COMPUTED_VARIABLE.search(text)
        )
        return [(name, code) for name, code in likely if code.calls_any_macro or code.reads_any_variable]

    def _usage(self, text: str) -> Usage:
        found, code = self._of_words(self._named_in(text)), _code(text)
        reads_graph = found.reads_graph or code.reads_graph
        unread_fields = found.unread_fields & _unread_fields(code)
        if reads_graph and unread_fields and uses_whole_nodes(text, self.reached_by(text)):
            unread_fields = frozenset()
        return replace(
            found,
            reads_graph=reads_graph,
            unread_fields=unread_fields,
            is_incremental=found.is_incremental or code.asks_mode,
        )

    def _usage_of_words(self, named: frozenset[str]) -> Usage:
        words = self._reached(named)
        digests = list(map(self._digests, words))
        called = [_code(text) for word in words for text in self.texts[word]]
        return Usage(
            repr_digest([whole for whole, _ in digests]),
            repr_digest([of_macros for _, of_macros in digests if of_macros]),
            any(code.declares for code in called),
            any("relations_like" in code.words for code in called),
            any(code.reads_graph for code in called),
            _OFTEN_EDITED.intersection(*map(_unread_fields, called)),
            any(code.asks_mode for code in called),
        )

    def _hash(self, word: str) -> tuple[str, str]:
        macros = [text for text in self.texts[word] if text not in self._values]
        return repr_digest(self.texts[word]), repr_digest(macros) if macros else ""

    def _named_in(self, text: str) -> frozenset[str]:
        code = _code(text)
        if code.calls_any_macro:
            return frozenset(self.texts)
        words = frozenset(filter(self.texts.__contains__, code.words))
        return words | self._variables if code.reads_any_variable else words

    def _reached_texts(self, words: frozenset[str]) -> tuple[str, ...]:
        return tuple(found for word in self._reached(words) for found in self.texts[word])

    def _reached(self, words: Iterable[str]) -> list[str]:
        return sorted(reachable(words, self._calls))


def is_builtin(text: str) -> bool:
    """Whether a symbol's text is from dbt or one of its own packages."""
    return text.startswith("dbt")


def _unread_fields(code: _Code) -> frozenset[str]:
    named = code.words if code.names_config_field else code.words - {"config"}
    return _OFTEN_EDITED - named
