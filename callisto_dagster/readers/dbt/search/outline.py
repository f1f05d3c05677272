"""Lists the terms by which a file of a dbt project can be found, without rendering or parsing it.

A term is a word, or a name that the file gives or uses, such as `ref=orders` or `alias=trades`. Where the
template computes a part of the name, a `*` stands for that part. In a template, a word that follows a dot
keeps the dot, and `}.orders` means that Jinja may write the schema of `orders`. All is in lower case. A file
may have terms that it does not need, and never lacks one.
"""

import re
from collections.abc import Iterator

from callisto_dagster.readers.dbt.templates.usage import (
    COMPUTED_MACRO,
    COMPUTED_VARIABLE,
    MAX_CALL_CHARS,
    STRING,
    jinja_of,
)
from callisto_dagster.readers.part import WORD

# The file may call any macro, or read any variable.
CALLS_ANYTHING = "calls anything"
READS_WILDCARD = "reads a wildcard table"
# The template takes the relation of a `ref` or `source` apart, as in `other.{{ ref('orders').identifier }}`.
RENAMES_INPUT = "renames an input"
# A YAML file has Jinja other than calls of `doc`.
IS_TEMPLATED = "is templated"
# A YAML file has the term `exposures:` if that may be one of its keys, and likewise for the others.
YAML_KEYS = (
    "sources", "snapshots", "versions", "macros", "functions", "groups", "exposures", "unit_tests",
    "semantic_models", "semantic_model", "time_spine", "metrics", "saved_queries",
)  # fmt: skip

_LONGEST_NAME = 256
_CALLING = (b"dispatch", b".dispatch", b"context", b".context")
_NOT_IN_WORDS = bytes(code for code in range(128) if not (chr(code).isalnum() or chr(code) == "_"))
_TO_WORDS = bytes.maketrans(_NOT_IN_WORDS, b" " * len(_NOT_IN_WORDS))
_NOT_IN_NAMES = _NOT_IN_WORDS.replace(b".", b"")
_TO_NAMES = bytes.maketrans(_NOT_IN_NAMES, b" " * len(_NOT_IN_NAMES))
_OTHER_SEPARATORS = re.compile(r"[^\x00-\x7f\w]")
_QUOTE_AFTER_DOT = re.compile(r"""\.["`\[]""")
_AFTER_COMPUTED_SCHEMA = (
    re.compile(r"""\}\w*+["`\]]?\.(?:["`\[]|\{\{-?\s*+['"])?(\w++)"""),  # {{ schema }}.orders
    re.compile(r"""\.(?:(?<=[\s']\.)|(?<=\W"\.)|(?<=%s\.))["`\[]?(\w++)"""),  # schema ~ '.orders'
    re.compile(r"""identifier\s*+=\s*+['"](\w++)['"]"""),  # as `adapter.get_relation` takes it
)

# Each pattern starts with plain letters, which lets the regex engine skip ahead.
_CALLS = {
    name: re.compile(rf"{name}(?<!\w{name})(?:\.set)?\s*+(?:\(|-?%\}})")
    for name in ("ref", "source", "config")
}
_PLAIN = rf"""[^()\[\]{{}}'"]++|{STRING}"""
_BRACKETED = rf"[(\[{{](?:{_PLAIN})*+[)\]}}]"
for _ in range(3):
    _BRACKETED = rf"[(\[{{](?:{_PLAIN}|{_BRACKETED})*+[)\]}}]"
_ARGUMENT = re.compile(
    r"""\s*+(?:(\w++)\s*+=(?!=)|['"]([\w-]++)['"]\s*+:)?\s*+"""
    rf"""((?:[^()\[\]{{}}'",]++|{STRING}|{_BRACKETED})*+)([,)}}])""",
    re.DOTALL,
)
_TEXT = r"""'[^'\\{*]*+'|"[^"\\{*]*+\""""
_ONLY_STRINGS = re.compile(rf"\(\s*+({_TEXT})\s*+(?:,\s*+({_TEXT})\s*+)?\)")
_VALUE = rf"(?:[\w.]++(?:{_BRACKETED})?)++(?:\s*+\|\s*+\w++(?:{_BRACKETED})?)*+"
_PIECE = re.compile(rf"({_TEXT})|{_VALUE}", re.DOTALL)
_JOINED = re.compile(rf"(?:{_TEXT}|{_VALUE})(?:\s*+[~+]\s*+(?:{_TEXT}|{_VALUE}))*+\s*+", re.DOTALL)
_STARS = re.compile(r"\*++")
_AROUND_NAME = ' \n"`'
# What may stand before a call of `config` that is sure to run.
_BEFORE_CONFIG = re.compile(r"(?s)(?:[^{]++|\{#.*?#\}|\{%[-+]?\s*+set\s++\w++\s*+=[^%]*+%\})*+\{\{[-+]?\s*+")
_SET = re.compile(rf"(?s)\{{#.*?#\}}|\{{%[-+]?\s*+set\s++(\w++)\s*+=\s*+(?:({_TEXT})\s*+[-+]?|[^%]*+)%\}}")
_STRING_OR_WORD = re.compile(rf"{_TEXT}|\w++")
_JOINED_WORDS = re.compile(rf"(?:{_TEXT}|\w++)(?:\s*+[~+]\s*+(?:{_TEXT}|\w++))*+\s*+")
_PART_OF_RELATION = re.compile(r"\.(?<!this\.)(?:identifier|replace_path|incorporate|include)\b")
# Columns have a `name` too, so it counts only after a call, after a schema, or as an identifier.
_NAME = re.compile(r"\.(?<!this\.)(?:name|table)\b")
_BEFORE_NAME = re.compile(r"""(?:\)|\.["`]?\{\{-?\s*+\w++|identifier\s*+=\s*+\w++)\Z""")
_MOST_BEFORE_NAME = 100
_SIMPLE = re.compile(r"[\w*]+")
_YAML_ALIAS = re.compile(r"""(?m)alias['"]?\s*+:\s*+(?:['"]?(\w++)['"]?[ \t\r]*+(?:[,}#]|$))?""")
_YAML_TEMPLATE = re.compile(r"\{(?:%|\{(?!-?\s*+doc\())")


def terms_of(text: str, *, is_yaml: bool) -> tuple[set[bytes], set[str]]:
    """The words of a file, and its other terms."""
    text = text.lower()
    words = _words(text, is_yaml=is_yaml)
    terms = set(_of_yaml(text, words) if is_yaml else _of_template(text, words))
    if "sources:" in terms:
        words |= _endings(words)
    return words, terms


def _endings(words: set[bytes]) -> set[bytes]:
    """What follows each underscore. A source's schema may end with a model's `schema` setting."""
    found: set[bytes] = set()
    while words := {word.partition(b"_")[2] for word in words if len(word) < _LONGEST_NAME} - {b""} - found:
        found |= words
    return found


def _words(text: str, *, is_yaml: bool) -> set[bytes]:
    if is_yaml:
        spaced = text.encode(errors="replace").translate(_TO_WORDS)
    else:
        spaced = (
            _QUOTE_AFTER_DOT.sub(".", text).encode(errors="replace").translate(_TO_NAMES).replace(b".", b" .")
        )
    words = set(spaced.split())
    if not text.isascii():
        mixed = b" ".join([word for word in words if not word.isascii()]).decode()
        words.update(_OTHER_SEPARATORS.sub(" ", mixed).encode().split())
    return words


def _of_yaml(text: str, words: set[bytes]) -> Iterator[str]:
    for key in YAML_KEYS:
        if key.encode() in words and re.search(rf"""{key}['"]?\s*:""", text):
            yield f"{key}:"
    yield from (f"alias={found[1] or '*'}" for found in _YAML_ALIAS.finditer(text))
    if _YAML_TEMPLATE.search(text):
        yield IS_TEMPLATED
        yield from _unwritten_calls(text, words)


def _of_template(text: str, words: set[bytes]) -> Iterator[str]:
    yield from references_in(text)
    yield from _placement(text)
    yield from (f"}}.{word}" for pattern in _AFTER_COMPUTED_SCHEMA for word in pattern.findall(text))
    yield from _unwritten_calls(text, words)
    if "*`" in text:
        yield READS_WILDCARD
    if renames_input(text):
        yield RENAMES_INPUT


def renames_input(text: str) -> bool:
    """Whether a template or macro may use only a part of a relation's name. Another may hold the `ref`.

    >>> renames_input("other.{{ ref('a').name }}"), renames_input("{{ ref('a') }} {{ this.identifier }}")
    (True, False)
    """
    for name in _NAME.finditer(text):
        if _BEFORE_NAME.search(text, max(name.start() - _MOST_BEFORE_NAME, 0), name.start()):
            return True
    return bool(_PART_OF_RELATION.search(text) and _PART_OF_RELATION.search(jinja_of(text)))


def _unwritten_calls(text: str, words: set[bytes]) -> Iterator[str]:
    calls_macro = not words.isdisjoint(_CALLING) and COMPUTED_MACRO.search(jinja_of(text))
    if calls_macro or (not words.isdisjoint((b"var", b".var")) and COMPUTED_VARIABLE.search(text)):
        yield CALLS_ANYTHING


def references_in(text: str) -> Iterator[str]:
    """The terms for the calls of `ref` and `source`. `mesh` is a `ref` that names a project.

    >>> list(references_in("{{ ref('dex_' ~ chain ~ '_trades') }} {{ source('raw', 'orders') }}"))
    ['ref=dex_*_trades', 'source=raw:orders']
    >>> list(references_in("{{ ref('shop', name) }} {{ source(chain, 'logs') }}"))
    ['ref=*', 'mesh=*', 'source=*:logs']
    """
    for arguments in _calls("ref", text):
        names = ["*", "*"] if arguments is None else [_name(value) for key, value in arguments if not key]
        if arguments is None or arguments:
            yield f"ref={names[-1] if names else '*'}"
        if names[1:]:
            yield f"mesh={names[-1]}"
    for arguments in _calls("source", text):
        names = [_name(value) for key, value in arguments or () if not key]
        if names[1:]:
            yield f"source={names[0]}:{names[1]}"
        elif arguments is None or len(arguments) > 1:
            yield "source=*"


def _placement(text: str) -> Iterator[str]:
    """Each alias that `config` may give, and the schema if it surely gives one.

    >>> list(_placement("{% set a = 'eu' %}{% set b = f() %}{{ config(schema='x_' ~ a, alias='y_' ~ b) }}"))
    ['alias=y_*', 'schema=x_eu']
    >>> list(_placement("{% set a = 'eu' %}{% set a = a ~ 'r' %}{{ config(schema='x_' ~ a) }}"))
    ['schema=x_*']
    """
    calls, schema = list(_calls("config", text)), "*"
    before = _BEFORE_CONFIG.match(text) if len(calls) == 1 else None
    opening = before[0] if before and text.startswith("config", before.end()) else ""
    constants = _constants(opening)
    for arguments in calls:
        if arguments and arguments[0][1].startswith("{") and not (arguments[0][0] or arguments[1:]):
            arguments = _arguments(arguments[0][1], 1)
        settings = dict(arguments or ())
        if arguments is None or "" in settings:
            yield "alias=*"
        elif opening and "schema" in settings and settings.keys().isdisjoint(("dataset", "target_schema")):
            schema = _filled_in(settings["schema"], constants)
        if "alias" in settings:
            yield f"alias={_filled_in(settings['alias'], constants)}"
    yield f"schema={schema if _SIMPLE.fullmatch(schema) else '*'}"


def _constants(opening: str) -> dict[str, str]:
    """The variables that the start of a template sets just once, each to a string in its quotes."""
    found: dict[str, str] = {}
    for name, value in _SET.findall(opening):
        found[name] = "" if name in found else value
    return {name: value for name, value in found.items() if value}


def _filled_in(expression: str, constants: dict[str, str]) -> str:
    """Like `_name`, but exact if the expression only joins strings and these variables."""
    if constants and _JOINED_WORDS.fullmatch(expression):
        pieces = [constants.get(piece, piece) for piece in _STRING_OR_WORD.findall(expression)]
        if all(piece[0] in "'\"" for piece in pieces):
            return "".join(piece[1:-1] for piece in pieces).strip(_AROUND_NAME)
    return _name(expression)


def _calls(function: str, text: str) -> Iterator[list[tuple[str, str]] | None]:
    """The arguments of each call. None if they are not clear, or if a variable is set to the function."""
    for call in _CALLS[function].finditer(text):
        if plain := _ONLY_STRINGS.match(text, call.end() - 1):
            yield [("", value) for value in plain.groups() if value]
        elif call[0].endswith("("):
            yield _arguments(text, call.end())
        elif text[max(call.start() - 20, 0) : call.start()].rstrip().endswith("="):
            yield None


def _arguments(text: str, start: int) -> list[tuple[str, str]] | None:
    """Each argument's keyword, if it has one, and its expression."""
    found, end = [], start + MAX_CALL_CHARS
    while argument := _ARGUMENT.match(text, start, end):
        keyword, key, value, closing = argument.groups()
        if value.startswith("*"):
            return None
        if value:
            found.append((keyword or key or "", value))
        if closing != ",":
            return found
        start = argument.end()
    return None


def _name(expression: str) -> str:
    """The text that an expression gives, with a `*` for what is not written out.

    >>> _name("project ~ '_evt_' ~ name | lower"), _name("'a' if b else 'c'")
    ('*_evt_*', '*')
    """
    if _JOINED.fullmatch(expression) is None:
        return "*"
    first, *others = (text[1:-1] if text else "*" for text in _PIECE.findall(expression))
    if not others:
        return first.strip(_AROUND_NAME)
    inner = (text for text in others[:-1] if WORD.fullmatch(text))
    pieces = (first.lstrip(_AROUND_NAME), *inner, others[-1].rstrip(_AROUND_NAME))
    return _STARS.sub("*", "*".join(pieces))
