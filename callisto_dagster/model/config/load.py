"""Finds and reads `callisto.toml`, and says exactly what is wrong with it."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError, did_you_mean

DEFAULT_FILE = "callisto.toml"
MAX_BYTES = 10_000_000

_SEE_INIT = "`callisto init` writes a file that explains every key."
_SECRET_KEY = re.compile(r"password|secret|token|private_key$", re.IGNORECASE)


def load_config(path: Path | None = None) -> Config:
    """Reads `path`, else `CALLISTO_CONFIG`, else `./callisto.toml`; with none of them, the defaults."""
    named = path or os.environ.get("CALLISTO_CONFIG")
    file = Path(named or DEFAULT_FILE).expanduser()
    if not named and not file.exists():
        return Config()
    return msgspec.structs.replace(parse_config(_read(file), str(file)), file=str(file.resolve()))


def parse_config(text: str, place: str) -> Config:
    try:
        values = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        next_step = "Put text in straight quotes, and a Windows path in single ones."
        raise ConfigError(f"not valid TOML: {error}", place=place, next_step=next_step) from None
    for dotted, key, known in _unknown_keys(values, inspect.type_info(Config), ""):
        raise ConfigError(
            f"unknown key `{dotted}`", place=_line_of(key, text, place), next_step=_advice(key, known)
        )
    try:
        return msgspec.convert(values, Config, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid(str(error), text, place) from None


def _read(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ConfigError(f"larger than {MAX_BYTES:,} bytes", place=str(file), next_step=_SEE_INIT)
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        next_step = "Check --config and CALLISTO_CONFIG, or run `callisto init`."
        raise ConfigError(f"cannot be read: {error.strerror}", place=str(file), next_step=next_step) from None
    except UnicodeDecodeError:
        raise ConfigError(
            "its encoding is not UTF-8", place=str(file), next_step="Save it as UTF-8."
        ) from None


def _unknown_keys(value: Any, kind: inspect.Type, prefix: str) -> Iterator[tuple[str, str, list[str]]]:
    """Yields each unknown key: its dotted name, its own name, and the valid keys of its section."""
    if isinstance(kind, inspect.UnionType):
        for choice in kind.types:
            yield from _unknown_keys(value, choice, prefix)
    elif isinstance(kind, inspect.CollectionType) and isinstance(value, list):
        for item in value:
            yield from _unknown_keys(item, kind.item_type, prefix)
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        known = {field.encode_name: field.type for field in kind.fields if field.encode_name.isidentifier()}
        for key, item in value.items():
            if key in known:
                yield from _unknown_keys(item, known[key], f"{prefix}{key}.")
            else:
                yield prefix + key, key, list(known)


def _advice(key: str, known: list[str]) -> str:
    if _SECRET_KEY.search(key):
        return f"Secrets come from the environment, not this file. {did_you_mean(key, known) or _SEE_INIT}"
    return did_you_mean(key, known) or f"The keys here are: {', '.join(known)}."


def _invalid(message: str, text: str, place: str) -> ConfigError:
    problem, _, where = message.partition(" - at `$.")
    dotted = where.rstrip("`")
    key = re.sub(r"\[\d+\]", "", dotted).rpartition(".")[2]
    next_step = _SEE_INIT
    if problem.startswith("Expected `array`"):
        is_section = problem.endswith("`object`")
        next_step = (
            f"Write the header as [[{dotted}]]." if is_section else f"Write it as a list: {key} = [...]."
        )
    elif problem.startswith("Expected `object`, got `array`"):
        next_step = f"Write the header as [{dotted}]."
    return ConfigError(f"`{dotted}`: {problem}", place=_line_of(key, text, place), next_step=next_step)


def _line_of(key: str, text: str, place: str) -> str:
    """The place with a line number, where the key is written only once; tomllib keeps no positions."""
    pattern = re.compile(rf"""^[^#]*(?<![\w-])["']?{re.escape(key)}["']?\s*[=\]]""")
    lines = [number for number, line in enumerate(text.splitlines(), 1) if pattern.match(line)]
    return f"{place}:{lines[0]}" if len(lines) == 1 else place
