"""One resource of a dbt project, and the config that its layers add up to."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from callisto_dagster.readers.dbt.project.package import Package, reads_descriptions
from callisto_dagster.readers.dbt.project.project import DbtProject, is_template
from callisto_dagster.readers.sandbox.messages import Failure, Name, source_key
from callisto_dagster.readers.yaml_file import Entry, entries, entry, listed

_HOOKS = ("sql_header", "pre_hook", "post_hook")
_SYNONYMS = {"pre-hook": "pre_hook", "post-hook": "post_hook", "project": "database", "dataset": "schema"}
_SYNONYMS |= {"catalog": "database", "target_project": "target_database", "target_dataset": "target_schema"}
_APPENDED = ("pre_hook", "post_hook", "tags")
_MERGED = ("meta", "column_types", "quoting", "contract", "snapshot_meta_column_names")
PLACEMENT = ("enabled", "database", "schema", "alias", "target_database", "target_schema")
_UNSET: dict[str, Any] = {
    "database": None, "schema": None, "alias": None, "enabled": True, "tags": [], "meta": {},
}  # fmt: skip
_DESCRIPTIVE = ("description", "docs", "persist_docs")


@dataclass(eq=False)
class DbtNode:
    kind: str  # dbt's resource type
    package: Package
    name: str
    path: str
    fqn: list[str]
    _: KW_ONLY
    line: int = 1
    rank: tuple[int, ...] = ()  # its place among the project's nodes
    text: str = ""  # padded, so that its lines are the file's
    version: str | None = None
    is_latest: bool = True
    properties: Entry = field(default_factory=Entry)
    properties_path: str = ""
    source: Entry | None = None  # for a source's table, the entry of the source
    config: dict[str, Any] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)  # of its refs and sources
    patterns: list[tuple[str, str, str]] = field(default_factory=list)  # by which it finds tables to read
    failure: Failure | None = None
    enabled_by: str | None = None  # for a disabled node, the variables or target fields that can enable it
    conditions: str = ""  # a hash of the expressions that decide whether, where and how it is built
    templated: dict[str, str] = field(default_factory=dict)  # such expressions in YAML, by setting
    own_name: Name | None = None  # as the project names it
    relation: Name | None = None  # as we report it: the catalog's name, if there is one

    @property
    def file(self) -> str:
        return self.package.label + self.path

    @property
    def properties_file(self) -> str:
        return self.package.label + self.properties_path

    @property
    def unique_id(self) -> str:
        name = ".".join(self.fqn[-2:]) if self.kind == "source" else self.name
        return f"{self.kind}.{self.package.name}.{name}" + (f".v{self.version}" if self.version else "")

    @property
    def handle(self) -> str:
        """What it is looked up by, on either side of a change: its name, or for a source its key."""
        return source_key(*self.fqn[-2:]) if self.kind == "source" else self.name

    @property
    def identifier(self) -> str:
        """What the project calls its table, without schema or quotes and in lower case."""
        return str(self.own_name and self.own_name.identifier).lower().strip('"`')

    @property
    def enabled(self) -> bool:
        return str(self.config.get("enabled", True)).lower() not in ("false", "0")

    @property
    def materialization(self) -> str | None:
        default = "view" if self.kind == "model" else self.kind
        return None if self.kind in ("source", "test") else str(self.config.get("materialized") or default)

    @property
    def meta(self) -> dict[str, Any]:
        return entry(self.properties.get("meta")) | entry(self.config.get("meta"))

    @property
    def access(self) -> str:
        return str(self.config.get("access") or self.properties.get("access") or "protected")

    @property
    def group(self) -> str:
        return str(self.config.get("group") or self.properties.get("group") or "")

    @property
    def has_contract(self) -> bool:
        """dbt enforces none on an ephemeral model."""
        is_enforced = self.kind == "model" and entry(self.config.get("contract")).get("enforced") is True
        return is_enforced and self.materialization != "ephemeral"

    def unique_keys(self) -> Iterator[list[str]]:
        """The columns of each `primary_key` or `unique` constraint."""
        for holder in (self.properties, *self.columns):
            for constraint in map(entry, listed(holder.get("constraints"))):
                names = listed(constraint.get("columns")) if holder is self.properties else [holder["name"]]
                if names and constraint.get("type") in ("primary_key", "unique"):
                    yield list(map(str, names))

    @property
    def has_constraints(self) -> bool:
        """dbt applies constraints only to a table with an enforced contract."""
        return self.has_contract and self.materialization != "view"

    @cached_property
    def columns(self) -> list[Entry]:
        return entries(self.properties.get("columns"))

    @property
    def hooks(self) -> list[str]:
        return [hook_sql(hook) for key in _HOOKS for hook in listed(self.config.get(key))]

    def as_model(self) -> dict[str, Any]:
        """The node as templates see it, in `model` and `graph`."""
        name = self.own_name or Name(None, None, self.name)
        inner = "/".join([*self.fqn[1:-1], self.path.rpartition("/")[2]])
        describes = self.package.reads_descriptions or reads_descriptions(self.text)
        columns = {str(column["name"]): _as_column(column, describes) for column in self.columns}
        return {
            "name": self.name,
            "unique_id": self.unique_id,
            "resource_type": self.kind,
            "package_name": self.package.name,
            "source_name": self.fqn[-2] if self.kind == "source" else None,
            "version": self.version,
            "fqn": self.fqn,
            "path": inner,
            "original_file_path": self.path.removeprefix(self.package.root),
            "database": name.database,
            "schema": name.schema,
            "alias": name.identifier,
            "identifier": name.identifier,
            "config": _UNSET | {"materialized": self.materialization} | self.config,
            "unrendered_config": self.config,
            "tags": self.config.get("tags", []),
            "meta": self.meta,
            "columns": columns,
            "description": str(self.properties.get("description") or "") if describes else "",
        }


def handle_of(key: str) -> str:
    """The handle of the node that a `ref` or `source` names."""
    return key if key.startswith("source:") else key.split(":")[2]


def hook_sql(hook: object) -> str:
    return str(hook.get("sql", "") if isinstance(hook, dict) else hook)


def _as_column(column: Entry, describes: bool) -> dict[str, Any]:
    """A column for templates. Its description is omitted unless one reads it, so edits to it are free."""
    config = entry(column.get("config"))
    labels = {
        "meta": entry(column.get("meta")) | entry(config.get("meta")),
        "tags": listed(config.get("tags") or column.get("tags")),
    }
    others = {key: value for key, value in column.items() if key not in ("tests", "data_tests")}
    description = str(column.get("description") or "") if describes else ""
    return {"data_type": None, **others, **labels, "config": config | labels, "description": description}


def folder_config(project: DbtProject, package: Package, kind: str, fqn: list[str]) -> list[dict[str, Any]]:
    """All that dbt_project.yml sets for a node, in its own package and in the root."""
    return [
        layer for owner in dict.fromkeys((package, project.root)) for layer in owner.config_layers(kind, fqn)
    ]


def yaml_layers(project: DbtProject, node: DbtNode) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The config layers that `config()` overrides, and those of the root project that override it."""
    own = [*node.package.config_layers(node.kind, node.fqn), entry(node.properties.get("config"))]
    return own, [] if node.package is project.root else list(project.root.config_layers(node.kind, node.fqn))


def resolve_config(
    project: DbtProject, node: DbtNode, inline: Sequence[dict[str, Any]] = ()
) -> dict[str, Any]:
    """Merges folder config, the YAML entry and `config()`. The root project overrides a package's nodes."""
    package = node.package

    def written(layers: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            {
                key: value if _SYNONYMS.get(key, key) in _HOOKS else project.evaluate(value, package.name)
                for key, value in layer.items()
                if key not in _DESCRIPTIVE
            }
            for layer in layers
        ]

    own, above = yaml_layers(project, node)
    layers = [*written(own), *inline, *written(above)]
    last = {_SYNONYMS.get(key, key): layer[key] for layer in (*own, *inline, *above) for key in layer}
    node.templated = {key: last[key] for key in PLACEMENT if is_template(last.get(key))}
    config: dict[str, Any] = {}
    for layer in layers:
        for written_key, value in layer.items():
            key = _SYNONYMS.get(written_key, written_key)
            if key in _APPENDED:
                config[key] = [*config.get(key, ()), *listed(value)]
            elif key in _MERGED:
                config[key] = config.get(key, {}) | entry(value)
            elif key == "grants":
                config[key] = _with_grants(config.get(key, {}), entry(value))
            elif key not in _DESCRIPTIVE:
                config[key] = value
    return config


def _with_grants(granted: dict[str, list[Any]], layer: Entry) -> dict[str, list[Any]]:
    """`select` replaces the grantees of the wider layers, and `+select` adds to them."""
    return granted | {
        key.lstrip("+"): [*(granted.get(key[1:], ()) if key.startswith("+") else ()), *listed(grantees)]
        for key, grantees in layer.items()
    }
