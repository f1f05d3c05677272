"""A project's `config.yaml` or `config.py`, as plain data."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.sources import parse_source
from callisto_dagster.readers.part import UnreadableError, read_text
from callisto_dagster.readers.projects import unknown_setting
from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.readers.yaml_file import entry, listed, load_documents

FILES = ("config.py", "config.yml", "config.yaml", "sqlmesh.yml", "sqlmesh.yaml")
MAX_VALUES = 100_000

_JINJA = re.compile(r"\{\{([^{}\n]*+)\}\}")
_ENV_VAR = re.compile(
    r"""\s*env_var\(\s*['"](\w+)['"]\s*(?:,\s*(?:default\s*=\s*)?['"]?([^'"]*?)['"]?\s*)?\)\s*"""
)
_PRODUCTION = ("prod", "production", "prd", "live")
_MODELLED = frozenset(
    {"model_defaults", "variables", "gateways", "default_gateway", "model_naming", "ignore_patterns", "type"}
)
_HARMLESS = frozenset({
    "default_test_connection", "default_scheduler", "notification_targets", "project", "snapshot_ttl",
    "environment_ttl", "users", "username", "pinned_environments", "physical_schema_mapping",
    "physical_schema_override", "environment_suffix_target", "physical_table_naming_convention",
    "infer_python_dependencies", "default_target_environment", "log_limit", "cicd_bot", "run", "format", "ui",
    "plan", "migration", "linter", "janitor", "cache_dir", "disable_anonymized_analytics",
    "auto_categorize_changes", "include_unmodified", "feature_flags",
})  # fmt: skip
# These say where a connection leads. Its other keys say how to sign in and how hard to work.
_DESTINATION = (
    "type",
    "account",
    "host",
    "server_hostname",
    "project",
    "database",
    "catalog",
    "catalogs",
    "connector_config",
)


@dataclass(frozen=True)
class SqlMeshConfig:
    values: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def _gateways(self) -> dict[str, dict[str, Any]]:
        given = entry(self.values.get("gateways"))
        gateways = {"": given} if "connection" in given else given
        return {name.lower(): entry(value) for name, value in gateways.items()}

    @cached_property
    def gateway(self) -> str:
        """The one that production is taken to use."""
        options = (*_PRODUCTION, str(self.values.get("default_gateway")).lower(), *self._gateways)
        return next((name for name in options if name in self._gateways), "")

    def _with_gateway(self, key: str) -> dict[str, Any]:
        values = entry(self.values.get(key)) | entry(self._gateways.get(self.gateway, {}).get(key))
        return {name.lower(): value for name, value in values.items()}

    @cached_property
    def model_defaults(self) -> dict[str, Any]:
        return self._with_gateway("model_defaults")

    @cached_property
    def variables(self) -> dict[str, Any]:
        return {
            "gateway": self.gateway,
            "runtime_stage": "evaluating",
            "this_env": "prod",
        } | self._with_gateway("variables")

    @property
    def infers_names(self) -> bool:
        return bool(entry(self.values.get("model_naming")).get("infer_names"))

    @property
    def ignore_patterns(self) -> list[str]:
        return [f"/{pattern}" for pattern in listed(self.values.get("ignore_patterns"))]

    def skipped(self) -> Iterator[Skipped]:
        for name, value in self.values.items():
            if name in ("before_all", "after_all"):
                yield from (unknown_setting(name, without_layout(str(one))) for one in listed(value))
            elif name not in _MODELLED and name not in _HARMLESS:
                yield unknown_setting(name, value)
        connection = entry(self._gateways.get(self.gateway, {}).get("connection"))
        yield unknown_setting("connection", [connection.get(name) for name in _DESTINATION])
        # Unless one is named for it, any gateway may be production's.
        for name, gateway in () if self.gateway in _PRODUCTION else self._gateways.items():
            for key in ("variables", "model_defaults") if name != self.gateway else ():
                for inner, value in entry(gateway.get(key)).items():
                    yield unknown_setting(f"gateways.{name}.{key}.{inner}", value)


def read_config(tree: Tree, path: str, env: Mapping[str, str]) -> dict[str, Any]:
    text = read_text(tree, path)
    if path.endswith(".py"):
        return _PythonConfig(path, text, env).values()
    # YAML allows no private characters, so holes are marked by words until it is parsed.
    text = _JINJA.sub(lambda found: _rendered(found[1], env), text)
    try:
        return entry(_with_holes(next(iter(load_documents(text)), None)))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        is_malformed = mark is not None and "{%" not in text
        raise UnreadableError(
            path, "the YAML cannot be read", "Fix the file.", mark and mark.line + 1, is_malformed
        ) from error


def _rendered(expression: str, env: Mapping[str, str]) -> str:
    found = _ENV_VAR.fullmatch(expression)
    if found and (found[1] in env or found[2] is not None):
        return env.get(found[1], found[2])
    return f"HOLE_START{found[1] if found else 'value_' + digest(without_layout(expression))[:6]}HOLE_END"


def _with_holes(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_holes(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_holes, value))
    if value is None or isinstance(value, int | float):
        return value
    return str(value).replace("HOLE_START", HOLE_START).replace("HOLE_END", HOLE_END)


class _PythonConfig:
    """Reads `config = Config(...)` as it is written: each call becomes a mapping of its keywords."""

    def __init__(self, path: str, text: str, env: Mapping[str, str]) -> None:
        module = parse_source(text)
        if module is None:
            raise UnreadableError(path, "it is not valid Python", "Fix it.")
        self._path, self._env, self._left = path, env, MAX_VALUES
        self._names: dict[str, ast.expr] = {}
        self._other_code = []
        for node in module.body:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ) if name not in self._names:
                    self._names[name] = value
                case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
                    pass
                case _:
                    self._other_code.append(ast.dump(node))

    def values(self) -> dict[str, Any]:
        try:
            found = self._value(self._names.get("config", ast.Constant(None)))
        except RecursionError:
            raise UnreadableError(self._path, "it is too large or too deep", "Simplify it.") from None
        return entry(found) | ({"config.py": self._other_code} if self._other_code else {})

    def _value(self, node: ast.expr) -> Any:
        if (left := self._left) == 0:
            raise RecursionError
        self._left = left - 1
        match node:
            case ast.Constant(value):
                return value if isinstance(value, int | float | None) else str(value)
            case ast.Name(name) if name in self._names:
                return self._value(self._names[name])
            case ast.List(members) | ast.Tuple(members):
                return list(map(self._value, members))
            case ast.Dict(keys, values):
                return self._mapping(
                    [
                        (str(self._value(key)) if key else None, one)
                        for key, one in zip(keys, values, strict=True)
                    ]
                )
            case ast.Call(function, [ast.Constant(str(name)), *default]) if ast.unparse(function).endswith(
                ("environ.get", "getenv")
            ):
                return self._env.get(
                    name, self._value(default[0]) if default else f"{HOLE_START}{name}{HOLE_END}"
                )
            case ast.Call(function, [], keywords) if keywords or ast.unparse(function).endswith(
                ("Config", "Kind")
            ):
                name = ast.unparse(function).rpartition(".")[2]
                made = self._mapping([(one.arg, one.value) for one in keywords])
                return made | {"type": name} if name.endswith(("ConnectionConfig", "Kind")) else made
        named = [
            self._value(one) for one in ast.walk(node) if isinstance(one, ast.Name) and one.id in self._names
        ]
        return f"{HOLE_START}value_{digest(ast.dump(node), repr(named))[:6]}{HOLE_END}"

    def _mapping(self, pairs: list[tuple[str | None, ast.expr]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, node in pairs:
            value = self._value(node)
            found |= value if key is None and isinstance(value, dict) else {key or "**": value}
        return found
