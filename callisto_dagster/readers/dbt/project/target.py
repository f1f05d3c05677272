"""The one dbt target that both sides of a change are rendered with."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from callisto_dagster.model.code import ChosenDialect, ReadOptions
from callisto_dagster.model.errors import InputError
from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.dialects import DEFAULT, shown_by
from callisto_dagster.readers.part import UnreadableError
from callisto_dagster.readers.patterns import nearness
from callisto_dagster.readers.sandbox.messages import UNKNOWN_DATABASE
from callisto_dagster.readers.yaml_file import Entry, entry, read_yaml
from callisto_dagster.sql import dialect_name

_PRODUCTION = ("prod", "production", "prd", "live")
_COMPARED_NAME = re.compile(r"target\.name[^\n%}]{0,40}?['\"](prod|production|prd|live)['\"]", re.IGNORECASE)
# sqlglot's name for each adapter whose own name differs.
_DIALECTS = {
    "sqlserver": "tsql",
    "synapse": "tsql",
    "glue": "spark",
    "mariadb": "mysql",
    "alloydb": "postgres",
}
# A profile also holds credentials, so templates see only these keys.
_VISIBLE = (
    "type", "database", "dbname", "project", "catalog", "schema", "dataset", "path", "warehouse", "role",
)  # fmt: skip


@dataclass(frozen=True)
class Target:
    values: dict[str, Any]  # the templates' `target`
    chosen: ChosenDialect
    is_production: bool  # its database and schema are production's, not a developer's or a guess
    file: str | None  # of its profile
    place: tuple[str | None, ...]  # the adapter, database and schema that its profile gives


def choose_target(
    package: Package, options: ReadOptions, catalog_dialect: str | None, evaluate: Callable[[Any], Any]
) -> Target:
    profiles = _profiles(package)
    file, profile = profiles[0] if profiles else (None, Entry())
    outputs = entry(profile.get("outputs"))
    production = next((name for name in outputs if name.lower() in _PRODUCTION), None)
    name = options.dbt_target or production or _production_name(package.macros.values())
    fallback = str(evaluate(profile.get("target")))
    output = entry(
        outputs.get(name or fallback) or outputs.get(fallback) or next(iter(outputs.values()), None)
    )
    values: dict[str, Any] = {
        key: str(evaluate(output[key])) for key in _VISIBLE if output.get(key) is not None
    }

    place = (values.get("type"), _database(values), values.get("schema") or values.get("dataset"))
    chosen = _chosen(package, options.dialect, catalog_dialect, values.get("type"))
    # A package that is tested on several warehouses does not say which one production uses.
    if chosen.source == "profile" and any(_adapters(other) != _adapters(profile) for _, other in profiles):
        chosen = DEFAULT if chosen.dialect == DEFAULT.dialect else ChosenDialect(chosen.dialect, "guess")
    adapter = values.get("type") or chosen.dialect
    database = options.default_db or _database(values) or UNKNOWN_DATABASE
    schema = options.default_schema or values.get("schema") or values.get("dataset")
    schema = schema or ("main" if values.get("type") == "duckdb" else package.name)
    # Even if the profile has no production output, the templates' production branches are what matter.
    name = name or (fallback if len(outputs) > 1 else "prod")
    values |= dict.fromkeys(("database", "dbname", "project", "catalog"), database)
    values |= {"schema": schema, "dataset": schema, "type": adapter, "name": name, "target_name": name}
    values |= {"profile_name": str(package.settings.get("profile")), "threads": 1, "user": "callisto"}
    is_production = name in outputs and name in (production, options.dbt_target)
    return Target(values, chosen, is_production or bool(options.default_schema), file, place)


def _chosen(package: Package, option: str | None, catalog: str | None, adapter: str | None) -> ChosenDialect:
    if option or catalog:
        return ChosenDialect(option or str(catalog), "option" if option else "catalog")
    if adapter:
        return ChosenDialect(_dialect(adapter), "profile")
    return shown_by(package.tree, [path for path, _ in package.files("model", ".sql")]) or DEFAULT


def _profiles(package: Package) -> list[tuple[str, Entry]]:
    """The project's profile in each of the nearest profiles.yml files. One for Snowflake comes first."""
    names = ("profiles.yml", "profiles.yaml")
    found = defaultdict(list)
    for path in sorted(path for path in package.tree.files if path.rpartition("/")[2] in names):
        with suppress(UnreadableError):
            if profile := entry(read_yaml(package.tree, path).get(str(package.settings.get("profile")))):
                found[-nearness(path, package.root), path.count("/")].append((path, profile))
    return (
        sorted(found[min(found)], key=lambda one: DEFAULT.dialect not in _adapters(one[1])) if found else []
    )


def _adapters(profile: Entry) -> set[str]:
    return {str(entry(output).get("type")) for output in entry(profile.get("outputs")).values()}


def _production_name(macros: Iterable[str]) -> str | None:
    return next((found[1] for text in macros if (found := _COMPARED_NAME.search(text))), None)


def _database(values: dict[str, str]) -> str | None:
    named = next((values[key] for key in ("database", "dbname", "project", "catalog") if key in values), None)
    if named or values.get("type") != "duckdb":
        return named
    return values.get("path", ":memory:").strip(":").rpartition("/")[2].removeprefix("md:").partition(".")[0]


def _dialect(adapter: str) -> str:
    try:
        return dialect_name(_DIALECTS.get(adapter, adapter))
    except InputError:
        return "ansi"
