"""schemachange's config file: the `vars` that fill its templates, and the settings that no SQL shows."""

import re
from collections.abc import Iterator, Mapping
from posixpath import normpath
from typing import Any

import yaml

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import UnreadableError, read_text
from callisto_dagster.readers.sandbox.messages import HOLE, HOLE_END, HOLE_START
from callisto_dagster.readers.yaml_file import entry, load_documents

CONFIG_NAMES = ("schemachange-config.yml", "schemachange-config.yaml")

_HARMLESS = ("config-version", "verbose", "log-level", "query-tag", "snowflake-warehouse")
_JINJA = re.compile(r"\{\{([^{}\n]*+)\}\}")
# `_hidden` has turned the quotes into bars.
_ENV_VAR = re.compile(r"\s*env_var\(\s*\|(\w+)\|\s*(?:,\s*(?:default\s*=\s*)?\|([^|]*)\|\s*)?\)\s*")


def _hidden(jinja: re.Match[str]) -> str:
    """A Jinja expression as text that YAML takes with or without quotes around it."""
    return HOLE_START + re.sub("['\"]", "|", jinja[1]) + HOLE_END


def read_settings(tree: Tree, path: str) -> dict[str, Any] | None:
    """The settings, named as in version 1 of the format. None if the file cannot be read."""
    try:
        documents = load_documents(_JINJA.sub(_hidden, read_text(tree, path)))
    except (UnreadableError, yaml.YAMLError, ValueError, RecursionError):
        return None
    settings = dict(entry(next(iter(documents), None)))
    settings |= entry(settings.pop("schemachange", None))
    settings |= {f"snowflake-{key}": value for key, value in entry(settings.pop("snowflake", None)).items()}
    return {key.replace("_", "-"): value for key, value in settings.items()}


def folders_of(path: str, settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The folders whose scripts a config file governs: its own, and its root folder."""
    own = path.removesuffix(path.rpartition("/")[2])
    root = normpath(str(settings.get("root-folder") or "."))
    return (own,) if root == "." else (own, f"{root}/", normpath(own + root) + "/")


def known_values(variables: object, env: Mapping[str, str]) -> dict[str, Any]:
    """The variables, less those that take their value from an environment that we cannot see."""

    def fill(hole: re.Match[str]) -> str:
        call = _ENV_VAR.fullmatch(hole[1])
        value = env.get(call[1], call[2]) if call else None
        return hole[0] if value is None else value

    known: dict[str, Any] = {}
    for name, value in entry(variables).items():
        if isinstance(value, dict):
            known[name] = known_values(value, env)
        elif not _is_templated(filled := HOLE.sub(fill, value) if isinstance(value, str) else value):
            known[name] = filled
    return known


def _is_templated(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_templated, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and HOLE_START in value


def _templated(variables: object) -> dict[str, Any]:
    return {
        name: _templated(value) if isinstance(value, dict) else value
        for name, value in entry(variables).items()
        if _is_templated(value)
    }


def skipped_settings(tree: Tree, path: str) -> Iterator[Skipped]:
    """All settings but the literal `vars`, which are compared in the SQL that they fill."""
    settings = read_settings(tree, path) or {}
    for key, value in (settings | {"vars": _templated(settings.get("vars"))}).items():
        if value and key not in _HARMLESS:
            yield Skipped(what=f"the setting `{key}`", digest=repr_digest(key, value))
