"""The variables and commands of the Snowflake CLI and of SnowSQL, and the `env` of a snowflake.yml."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import UnreadableError
from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START
from callisto_dagster.readers.yaml_file import entry, read_yaml

PROJECT_FILE = "snowflake.yml"
ENV = "ctx.env."

_MARKED = re.compile(r"<%\s*+([A-Za-z_][^%\n]*?)\s*+%>|(?<!&)&\{\s*+([\w.]++)\s*+\}")
_QUOTED = r"--[^\n]*+|/\*.*?(?:\*/|\Z)|\$\$.*?(?:\$\$|\Z)|'(?:[^'\\]|\\.)*+'|\"[^\"\n]*+\""
_BARE_NAME = r"(?<![&)A-Za-z0-9])&((?:ctx\.env\.)?[A-Za-z_]\w*+)"
_BARE = re.compile(rf"{_QUOTED}|{_BARE_NAME}", re.DOTALL)
_DEFINE = re.compile(r"^[ \t]*+!define[ \t]++(\w++)[ \t]*+=([^;\n]*+);?", re.IGNORECASE | re.MULTILINE)
# These commands only decide what the client prints, and whether it goes on after an error.
_HARMLESS_COMMAND = re.compile(r"^[ \t]*+!(?:set|print|spool|queries)\b[^\n]*+", re.IGNORECASE | re.MULTILINE)


def with_variables(sql: str, variables: Mapping[str, object]) -> str:
    """Fills in `<% name %>`, `&{name}` and `&name`, or leaves a hole where the value is not known.

    >>> with_variables("use <% ctx.env.db %>.&{ s }; select 'R&D', &n", {"ctx.env.db": "a", "s": "b", "n": 1})
    "use a.b; select 'R&D', 1"
    """
    values = dict(variables)
    if "!" in sql:
        values |= {name: value.strip() for name, value in _DEFINE.findall(sql)}
        sql = _HARMLESS_COMMAND.sub("", _DEFINE.sub("", sql))

    def value_of(name: str) -> str:
        short = name.removeprefix(ENV)
        return str(values.get(short, values.get(name, f"{HOLE_START}{short}{HOLE_END}")))

    def bare(found: re.Match[str]) -> str:
        if found[1]:
            return value_of(found[1])
        # In quotes an ampersand is mostly just text.
        return re.sub(_BARE_NAME, lambda inner: str(values.get(inner[1], inner[0])), found[0])

    if "<%" in sql or "&{" in sql:
        sql = _MARKED.sub(lambda found: value_of(found[1] or found[2]), sql)
    return _BARE.sub(bare, sql) if "&" in sql else sql


def project_variables(tree: Tree, path: str, env: Mapping[str, str]) -> dict[str, Any]:
    """The `env` of a project file, as templates name it. An environment variable overrides its entry."""
    with suppress(UnreadableError):
        given = entry(read_yaml(tree, path).get("env"))
        literal = {name: value for name, value in given.items() if not _MARKED.search(str(value))}
        return {ENV + name: env.get(name, value) for name, value in literal.items()}
    return {}


def skipped_settings(tree: Tree, path: str) -> Iterator[Skipped]:
    """All that a project file holds, but the entries of `env` that only SQL files can use."""
    with suppress(UnreadableError):
        settings = read_yaml(tree, path)
        written = str(settings)
        used = {
            name: value
            for name, value in entry(settings.get("env")).items()
            if ENV + name in written or _MARKED.search(str(value))
        }
        for key, value in (settings | {"env": used}).items():
            if value and key != "definition_version":
                yield Skipped(what=f"the setting `{key}`", digest=repr_digest(key, value))
