"""Finds what a template may call from its text, without running it. It prefers false positives."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from typing import Any

from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dbt.templates.blocks import builtin_macros
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.messages import Project, ref_key, source_key
from callisto_dagster.readers.sql_text import used_names, without_layout
from callisto_dagster.readers.yaml_file import listed

_COMMENT = re.compile(r"\{#.*?(?:#\}|\Z)", re.DOTALL)
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_DECLARES = re.compile(r"\b(ref|source|config)(?:\.set)?\s*+\(")
# A call's brackets, with strings and up to one more level of brackets inside.
_PLAIN = rf"""[^()'"]++|{_STRING}"""
_ARGUMENTS = re.compile(rf"\((?:{_PLAIN}|\((?:{_PLAIN})*+\))*+\)", re.DOTALL)
# A Jinja tag; or all the rest of the text, where its end is not clear.
_FLAT = rf"""[^{{}}'"]++|{_STRING}"""
_TAG = re.compile(
    r"\{#.*?(?:#\}|\Z)"
    rf"|(\{{\{{(?:{_FLAT}|\{{(?:{_FLAT}|\{{(?:{_FLAT})*+\}})*+\}})*+\}}\}}"
    rf"""|\{{%(?:[^%'"]++|{_STRING}|%(?!\}}))*+%\}}|\{{[{{%].*)""",
    re.DOTALL,
)
_NOT_WRITTEN_OUT = r"""\s*+\(\s*+(?!['"][^'"]*+['"]\s*+[,)])"""
_COMPUTED_MACRO = re.compile(rf"\bdispatch{_NOT_WRITTEN_OUT}|\bcontext\s*+[.\[]")
_COMPUTED_VARIABLE = re.compile(rf"\bvar{_NOT_WRITTEN_OUT}")
_ASSIGNMENT = re.compile(r"\{%[-+]?\s*+set\s++\w++\s*+=")
# An override of `ref` or `source` that only passes its arguments to dbt's adds no dependency.
_HANDED_ON = re.compile(r"\bmacro (?:ref|source)\s*\(|\bbuiltins\.(?:ref|source)\([\w\s,=*]*\)")
_PACKAGE_VERSION = re.compile(r"""\.\s*+version\b|['"]version['"]""")
_GRAPH = re.compile(r"\bgraph\s*+[.\[]")
_CONSTANTS = {"true": True, "false": False, "none": None}
_MAX_CALL_CHARS = 20_000


@dataclass(frozen=True)
class Usage:
    digest: str  # of the macros and variables that it reaches
    of_macros: str  # the same without the variables
    declares: bool = False  # one of them calls `ref`, `source` or `config`
    reads_graph: bool = False
    is_incremental: bool = False
    lists_tables: bool = False  # by a pattern for their names
    used_names: str = ""  # the functions and policies that their SQL may use


@dataclass(frozen=True)
class Literals:
    """The `ref`, `source` and `config` calls whose arguments are written out."""

    keys: list[str]
    config: dict[str, Any]
    complete: bool  # running the template would find no more
    # The text up to the end of its last `config`, if running that alone would find the rest.
    opening: str | None = None


class Symbols:
    """A project's macros, variables and packages, by the word that a template would use for each."""

    def __init__(self, project: Project, functions: Mapping[str, str]) -> None:
        """`functions` has a hash of each function, then its template."""
        self._texts: dict[str, list[str]] = defaultdict(list)
        packages = [*project.macros.items(), *((name, builtin_macros(name)) for name in ("dbt", "dbt_utils"))]
        for package, macros in packages:
            for name, text in macros.items():
                for word in {name, name.partition("__")[2] or name}:
                    self._texts[word].append(f"{package} {_COMMENT.sub('', text)}")
        self._variables: set[str] = set()
        self._values: set[str] = set()  # the texts of the variables
        for package, variables in project.variables.items():
            for name, value in variables.items():
                for word in WORD.findall(name)[-1:]:
                    self._texts[word].append(f"{package} {name} {type(value)} {value}")
                    self._variables.add(word)
                    self._values.add(self._texts[word][-1])
        self._texts[".version"].append(str(project.versions))
        for name, version in project.package_versions.items():
            self._texts[name].append(version)
        for name, text in functions.items():
            self._texts[name].append(text)
        self._by_text: dict[str, Usage] = {}
        self._calls = cache(lambda word: self._named_in("\n".join(map(jinja_of, self._texts[word]))))
        self._usages: dict[frozenset[str], Usage] = {}

    def usage(self, text: str) -> Usage:
        if text not in self._by_text:
            self._by_text[text] = self._usage(jinja_of(text))
        return self._by_text[text]

    def _usage(self, code: str) -> Usage:
        words = self._named_in(code)
        if words not in self._usages:
            texts = self._texts_behind(words)
            called = "\n".join(map(jinja_of, texts))
            self._usages[words] = Usage(
                repr_digest(texts),
                repr_digest([text for text in texts if text not in self._values]),
                bool(_DECLARES.search(_HANDED_ON.sub("", called))),
                bool(_GRAPH.search(called)),
                _asks_mode(called),
                "relations_like" in called,
                used_names(" ".join(text for text in texts if not text.startswith("dbt"))),
            )
        found = self._usages[words]
        reads_graph = found.reads_graph or bool(_GRAPH.search(code))
        return replace(
            found, reads_graph=reads_graph, is_incremental=found.is_incremental or _asks_mode(code)
        )

    def digest_of(self, text: str) -> str:
        """A hash of what a template calls. Unlike `usage`, it does not mark those macros as reached."""
        return repr_digest(self._texts_behind(self._named_in(jinja_of(text))))

    def is_reached(self, name: str) -> bool:
        """Whether a template that was given to `usage` may use this macro, function or variable."""
        words = {name, name.partition("__")[2] or name, *WORD.findall(name)[-1:]}
        return not words.isdisjoint(self._reached(word for found in self._usages for word in found))

    def calls(self, package: str) -> bool:
        """Whether a template, or any macro of the project, names the package."""
        return any(f"{package}." in text for text in self._own_texts())

    def uses(self, word: str) -> bool:
        """Whether the Jinja of a template, or of any macro of the project, holds the word."""
        return any(word in text and word in WORD.findall(jinja_of(text)) for text in self._own_texts())

    def _own_texts(self) -> Iterable[str]:
        texts = (text for found in self._texts.values() for text in found if not text.startswith("dbt"))
        return chain(self._by_text, texts)

    def _texts_behind(self, words: Iterable[str]) -> list[str]:
        return [text for word in sorted(self._reached(words)) for text in sorted(self._texts[word])]

    def _named_in(self, code: str) -> frozenset[str]:
        if _COMPUTED_MACRO.search(code):
            return frozenset(self._texts)
        words = frozenset(word for word in WORD.findall(code) if word in self._texts)
        words |= {".version"} if _PACKAGE_VERSION.search(code) else set()
        return words | self._variables if _COMPUTED_VARIABLE.search(code) else words

    def _reached(self, words: Iterable[str]) -> set[str]:
        return set(reachable(words, self._calls))


@lru_cache(maxsize=1 << 15)
def jinja_of(text: str) -> str:
    """The Jinja tags of a template, without its SQL and its comments."""
    return "\n".join(filter(None, _TAG.findall(text)))


def template_logic(text: str) -> str:
    """The same for two templates that differ only in comments and white space."""
    text = _COMMENT.sub(" ", text)
    # Jinja runs inside SQL's comments too.
    return f"{without_layout(text)} {without_layout(jinja_of(text).replace('--', '- -'))}"


def _asks_mode(text: str) -> bool:
    return any(
        word in text for word in ("is_incremental", "should_full_refresh", "load_relation", "get_relation")
    )


@lru_cache(maxsize=1 << 15)
def literals(template: str) -> Literals:
    text = _COMMENT.sub("", template)
    first_block = text.find("{%") % (len(text) + 1)
    config: dict[str, Any] = {}
    keys, complete, has_all_keys, last_config = [], True, True, 0
    for call in _DECLARES.finditer(text):
        last_config = call.start() if call[1] == "config" else last_config
        try:
            args, kwargs = _arguments(text, call.end() - 1)
            if call[1] != "config":
                keys.append(reference_key(call[1], args, kwargs))
            elif call.start() < first_block and text[max(call.start() - 40, 0) : call.start()].rstrip(
                "-+ \t\n"
            ).endswith(("{{", "dbt.")):
                config.update(*args, **kwargs)
            else:
                complete = False
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            complete = False
            has_all_keys &= call[1] == "config"
    opening = _through(text, last_config) if has_all_keys and not complete else None
    return Literals(list(dict.fromkeys(keys)), config, complete, opening)


def keys_in(value: object) -> list[str]:
    """The keys of the `ref` and `source` calls in a YAML value or list."""
    return literals(" ".join(map(str, listed(value)))).keys


def _through(text: str, place: int) -> str | None:
    """The text up to the end of the tag at this place, unless a block is open there."""
    for tag in _TAG.finditer(text):
        if tag[0].startswith("{%") and not _ASSIGNMENT.match(tag[0]):
            return None
        if tag.end() > place:
            return text[: tag.end()] if tag.start() <= place else None
    return None


def reference_key(function: str, args: list[Any], kwargs: dict[str, Any]) -> str:
    if function == "source":
        source, table = [*args, *(kwargs[name] for name in ("source_name", "table_name") if name in kwargs)]
        return source_key(source, table)
    *package, name = args
    return ref_key(name, "".join(package), kwargs.get("version", kwargs.get("v")))


def _arguments(text: str, start: int) -> tuple[list[Any], dict[str, Any]]:
    """Parses a call's literal arguments as Python, which differs from Jinja only in its constants."""
    brackets = _ARGUMENTS.match(text, start, start + _MAX_CALL_CHARS)
    if brackets is None or "\\" in brackets[0]:
        raise ValueError("not a plain call")
    call = ast.parse(f"f{brackets[0]}", mode="eval").body
    assert isinstance(call, ast.Call)
    return [_value(arg) for arg in call.args], {
        str(named.arg): _value(named.value) for named in call.keywords
    }


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Name(id=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.Constant(value=str() | float() | None as value):
            return value
        case ast.Constant(value=int() as number) if number < 2**63:
            return number
    raise ValueError("not a literal")
