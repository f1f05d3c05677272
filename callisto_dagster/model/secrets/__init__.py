"""Takes credentials out of text and events before they are stored or shown."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

import msgspec
from pydantic_core import SchemaValidator, core_schema

from callisto_dagster.model.secrets.names import NAME_END, is_certain, is_secret_name
from callisto_dagster.model.secrets.settings import CUES, find_settings
from callisto_dagster.model.secrets.shapes import SHAPES

HIDDEN = "***"

_IN_JSON = (
    rf'{NAME_END}".*"value"\s*:|"value"\s*:.*{NAME_END}"',
    rf'"(?:-[a-z0-9_.-]*|[a-z0-9_-]+\.[a-z0-9_-]+\.[a-z0-9_.-]*){NAME_END}"\s*,\s*"',
    r'"(?:credentials|secrets)"\s*:\s*[\[{]',
)
_NAMED_CUES = [shape.cue for shape in SHAPES if NAME_END in shape.cue]
_OTHER_CUES = list(dict.fromkeys(shape.cue for shape in SHAPES if NAME_END not in shape.cue))
# A cheap test for bulk data, in Rust's syntax: JSON or text that it does not match holds nothing to hide.
SECRET_HINT = "(?is)" + "|".join([f"{NAME_END}[^a-z0-9_]", 'secrets"', *_OTHER_CUES])
# A credential could hide behind a needless escape, as in `:\/\/`.
_HINT_OR_ESCAPE = rf"{SECRET_HINT}|(?-i:\\/|\\u00[2-7])"
# Joined in one pattern, these outgrow the engine's cache of states, and take thirty times as long.
_CLOSER_LOOKS = ["(?is)" + "|".join(cues) for cues in (CUES, _IN_JSON, _NAMED_CUES, _OTHER_CUES)]

_ENVIRONMENT = ("environmentVariables", "environment-properties")
_BUNDLES = ("credentials", "secrets")
# The keys of these objects are names that users chose, and a column may well be called `credentials`.
_BY_NAME = ("fields", "columns", "columnMetrics", "tasks")
# To `re` it is white space, and no command holds it.
_BETWEEN_ARGUMENTS = "\x1f"
_LIKE_JSON = re.compile(r'[{,]\s*"[\w.-]+"\s*:')
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)("?)', re.DOTALL)


@cache
def _matcher(pattern: str) -> Callable[[str | bytes], bool]:
    """Rust's engine looks for all the cues at once, many times faster than `re`."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def may_hold_secrets(text: str) -> bool:
    """False for JSON or text that has nothing to hide, as with most that only name a column `password`."""
    searched = _for_rust(text)
    return _matcher(SECRET_HINT)(searched) and any(_matcher(look)(searched) for look in _CLOSER_LOOKS)


def hints_at_secrets(data: str | bytes) -> bool:
    """False for JSON in which `scrub_json` would hide nothing. It searches only once."""
    return _matcher(_HINT_OR_ESCAPE)(data)


@lru_cache(maxsize=4096)
def special_keys(keys: tuple[str, ...]) -> frozenset[str]:
    """The keys that have a say in what `scrub_json` hides. Any other's value can be scrubbed alone."""
    named = ("value", *_ENVIRONMENT, *_BUNDLES, *_BY_NAME)
    return frozenset(key for key in keys if key in named or _is_secret_key(key) or _key(key) != key)


def scrub(text: str) -> str:
    """The text with its credentials hidden.

    >>> scrub("postgres://etl:hunter2@db/shop")
    'postgres://etl:***@db/shop'
    """
    if not may_hold_secrets(text):
        return text
    # The same SQL comes with every run.
    return (_remembered if len(text) < 200_000 else _hidden)(text)


def credentials_in(text: str) -> set[str]:
    """The pieces of the text that `scrub` hides."""
    # A closer look is slow, so only the paragraphs that need one get it.
    paragraphs = filter(may_hold_secrets, text.split("\n\n")) if may_hold_secrets(text) else ()
    return {paragraph[start:end] for paragraph in paragraphs for start, end, _ in _spans(paragraph)}


def _for_rust(text: str) -> str:
    encodable = text if text.isascii() else text.encode(errors="replace").decode()
    return encodable.replace(_BETWEEN_ARGUMENTS, " ")


def _hidden(text: str) -> str:
    if "\\" in text and _LIKE_JSON.search(text):
        text = _JSON_STRING.sub(_hidden_in_string, text)
    parts, done = [], 0
    for start, end, mask in sorted(span for span in _spans(text) if span[0] < span[1]):
        if start >= done:
            parts += [text[done:start], mask]
        done = max(done, end)
    return "".join([*parts, text[done:]]).replace(f"$${HIDDEN}$$", f"'{HIDDEN}'")


_remembered = lru_cache(maxsize=256)(_hidden)


def _hidden_in_string(string: re.Match[str]) -> str:
    """JSON that is cut short, or quoted in a message, holds its texts behind escapes."""
    try:
        text = json.loads(f'"{string[1]}"', strict=False)
    except ValueError:
        return string[0]
    scrubbed = scrub(text) if text != string[1] else text
    return string[0] if scrubbed == text else json.dumps(scrubbed)[:-1] + string[2]


def _spans(text: str) -> Iterator[tuple[int, int, str]]:
    yield from ((*span, HIDDEN) for span in find_settings(text))
    searched = _for_rust(text)
    for shape in SHAPES:
        if _matcher(f"(?is){shape.cue}")(searched):
            mask = f'"{HIDDEN}"' if shape.quoted else HIDDEN
            yield from ((*found.span(found.lastindex or 0), mask) for found in shape.compiled.finditer(text))


def scrub_json(value: Any, hide_all: bool = False) -> Any:
    """Parsed JSON with its strings scrubbed, and the values of secret keys and of the environment hidden."""
    return _scrubbed(value, hide_all, "")


def scrub_document(text: str) -> str:
    """A JSON text, which keeps its layout unless it holds a credential."""
    if not may_hold_secrets(text):
        return text
    try:
        value = msgspec.json.decode(text)
        scrubbed = scrub_json(value)
    except (ValueError, RecursionError):
        return scrub(text)
    return text if scrubbed == value else msgspec.json.encode(scrubbed, order="sorted").decode()


def _scrubbed(value: Any, hide_all: bool, parent: str) -> Any:
    if isinstance(value, str):
        return HIDDEN if hide_all else scrub(value)
    if not hide_all and _is_large_and_plain(value):
        return value
    if isinstance(value, dict):
        members = {_key(key): _member(key, item, hide_all, parent) for key, item in value.items()}
        if "value" in value and any(_is_secret_key(value.get(key)) for key in ("name", "key")):
            members["value"] = _member("password", value["value"], hide_all, "")
        return members
    if not isinstance(value, list):
        return value
    if value and not hide_all and all(isinstance(item, str) for item in value):
        return _arguments(value)
    return [_scrubbed(item, hide_all, "") for item in value]


def _is_large_and_plain(value: object) -> bool:
    """Encoding and searching a wide schema takes a tenth of the time to walk it."""
    if not isinstance(value, dict | list) or len(value) < 8:
        return False
    try:
        return not may_hold_secrets(msgspec.json.encode(value).decode())
    except (ValueError, TypeError, OverflowError):
        return False


def _member(key: str, value: Any, hide_all: bool, parent: str) -> Any:
    if key in ("_producer", "_schemaURL") or (hide_all and key == "name"):
        return _scrubbed(value, False, key)
    if _is_secret_key(key):
        # An object stays: a column called `password` has its lineage under that key.
        if isinstance(value, str):
            return value if value.lower() in ("true", "false") else HIDDEN
        if type(value) is int and is_certain(key):
            return HIDDEN
        hide_all |= isinstance(value, list) and all(isinstance(item, str) for item in value)
    whole = key in _ENVIRONMENT or (key in _BUNDLES and parent not in _BY_NAME)
    return _scrubbed(value, hide_all or whole, key)


def _arguments(items: list[str]) -> list[str]:
    """A list may be a command line, or a setting's name and its value."""
    if len(items) == 2 and items[0].count(".") > 1 and items[0].startswith(("fs.", "spark.")):
        return [items[0], _member(items[0], items[1], False, "")]
    items = list(map(scrub, items))
    if not any(item.startswith("-") for item in items):
        return items
    together = scrub(_BETWEEN_ARGUMENTS.join(items)).split(_BETWEEN_ARGUMENTS)
    return together if len(together) == len(items) else items


@lru_cache(maxsize=4096)
def _key(key: str) -> str:
    return scrub(key)


def _is_secret_key(key: object) -> bool:
    return isinstance(key, str) and _is_secret_name(key[-300:])


_is_secret_name = lru_cache(maxsize=4096)(is_secret_name)
