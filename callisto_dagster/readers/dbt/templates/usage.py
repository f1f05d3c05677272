"""Finds what a template may call from its text, without running it. It prefers false positives."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from callisto_dagster.readers.sandbox.messages import ref_key, source_key
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.readers.yaml_file import listed

COMMENT = re.compile(r"\{#.*?(?:#\}|\Z)", re.DOTALL)
STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STRINGS = re.compile(STRING, re.DOTALL)
_ODD_ESCAPE = re.compile(r"""\\[^'"nt]""")
DECLARES = re.compile(r"(ref|source|config)(?<!\wref)(?<!\wsource)(?<!\wconfig)(?:\.set)?\s*+\(")
# A call's brackets, with strings and up to one more level of brackets inside.
_PLAIN = rf"""[^()'"]++|{STRING}"""
_ARGUMENTS = re.compile(rf"\((?:{_PLAIN}|\((?:{_PLAIN})*+\))*+\)", re.DOTALL)
_NAME = r"""'[\w-]++'|"[\w-]++\""""
_ONLY_NAMES = re.compile(rf"\(\s*+({_NAME})\s*+(?:,\s*+({_NAME})\s*+)?\)")
# A Jinja tag; or all the rest of the text, where its end is not clear.
_FLAT = rf"""[^{{}}'"]++|{STRING}"""
_TAG = re.compile(
    r"\{#.*?(?:#\}|\Z)"
    rf"|(\{{\{{(?:{_FLAT}|\{{(?:{_FLAT}|\{{(?:{_FLAT})*+\}})*+\}})*+\}}\}}"
    rf"""|\{{%(?:[^%'"]++|{STRING}|%(?!\}}))*+%\}}|\{{[{{%].*)""",
    re.DOTALL,
)
_NOT_WRITTEN_OUT = r"""\s*+\(\s*+(?!['"][^'"]*+['"]\s*+[,)])"""
COMPUTED_MACRO = re.compile(rf"\bdispatch{_NOT_WRITTEN_OUT}|\bcontext\s*+[.\[]")
COMPUTED_VARIABLE = re.compile(rf"var(?<!\wvar){_NOT_WRITTEN_OUT}")
_ASSIGNMENT = re.compile(r"\{%[-+]?\s*+set\s++\w++\s*+=")
_CONSTANTS = {"true": True, "false": False, "none": None}
MAX_CALL_CHARS = 20_000


@dataclass(frozen=True)
class Literals:
    """The `ref`, `source` and `config` calls whose arguments are written out."""

    keys: list[str]
    config: dict[str, Any]
    complete: bool  # running the template would find no more
    # The text up to the end of its last `config`, if running that alone would find the rest.
    opening: str | None = None


@lru_cache(maxsize=1 << 15)
def jinja_tags(text: str) -> list[str]:
    """The Jinja tags of a template, without its SQL and its comments."""
    return list(filter(None, _TAG.findall(text)))


def jinja_of(text: str) -> str:
    return "\n".join(jinja_tags(text))


@lru_cache(maxsize=1 << 12)
def template_logic(text: str) -> str:
    """The same for two templates that differ only in comments and white space."""
    text = COMMENT.sub(" ", text)
    # Jinja runs inside SQL's comments too.
    return f"{without_layout(text)} {without_layout(jinja_of(text).replace('--', '- -'))}"


@lru_cache(maxsize=1 << 15)
def literals(template: str) -> Literals:
    text = COMMENT.sub("", template)
    first_block = text.find("{%") % (len(text) + 1)
    config: dict[str, Any] = {}
    keys, complete, has_all_keys, last_config = [], True, True, 0
    for call in DECLARES.finditer(text):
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
    """Parses a call's literal arguments as Python, which differs from Jinja only in strings and constants."""
    if plain := _ONLY_NAMES.match(text, start):
        return [name[1:-1] for name in plain.groups() if name], {}
    brackets = _ARGUMENTS.match(text, start, start + MAX_CALL_CHARS)
    if brackets is None:
        raise ValueError("not a plain call")
    call = ast.parse(f"f{_STRINGS.sub(_in_python, brackets[0])}", mode="eval").body
    assert isinstance(call, ast.Call)
    return [_value(arg) for arg in call.args], {
        str(named.arg): _value(named.value) for named in call.keywords
    }


def _in_python(string: re.Match[str]) -> str:
    """A string of Jinja may span lines. One with an unusual escape is left to the sandbox."""
    if _ODD_ESCAPE.search(string[0]):
        raise ValueError("not a plain string")
    return string[0].replace("\n", "\\n")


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
