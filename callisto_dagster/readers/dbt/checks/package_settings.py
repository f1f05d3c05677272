"""Settings that dbt's build passes over, but that name columns for a package or another command."""

import re
from collections.abc import Iterator

from callisto_dagster.readers.dbt.checks.generic_tests import ColumnCheck, words_in
from callisto_dagster.readers.dbt.checks.named_columns import LAYOUT_SETTINGS, NamedColumns
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.places import SettingLocations
from callisto_dagster.readers.dbt.settings.names import MODELLED_CONFIG
from callisto_dagster.readers.yaml_file import entries, entry

_NAMES_COLUMNS = re.compile(r"(?:^|_)(?:col|column|field|key|dimension)s?(?:_names?)?$|_by$")


def setting_checks(node: DbtNode, named: NamedColumns, places: SettingLocations) -> Iterator[ColumnCheck]:
    settings = {key: value for key, value in node.config.items() if key not in MODELLED_CONFIG}
    settings["meta"] = node.meta
    if node.kind == "source":
        settings.pop("loaded_at_field", None)
        loaded_at = _of_source(node, "loaded_at_field")
        freshness = entry(loaded_at and _of_source(node, "freshness"))
        if any(map(freshness.get, ("warn_after", "error_after"))):
            reads = tuple(str(text) for text in (loaded_at, freshness.get("filter")) if text)
            yield ColumnCheck("freshness", node, node.file, node.line, reads=reads)
    for key, value in settings.items():
        if key in LAYOUT_SETTINGS:
            guesses = () if named.is_applied(key) else words_in(value)
        else:
            guesses = words_in(_column_settings(key, value))
        if guesses:
            yield ColumnCheck(key, node, *places.of_config(node, key), guesses=guesses)


def _of_source(table: DbtNode, key: str) -> object:
    """A table takes from its source what it does not set itself."""
    for holder in (table.config, table.properties):
        if key in holder:
            return holder[key]
    sources = entries(table.package.property_files[table.properties_path][1].get("sources"))
    return next((source.get(key) for source in sources if source["name"] == table.fqn[-2]), None)


def _column_settings(key: str, value: object) -> list[object]:
    if isinstance(value, dict):
        return [found for inner, item in value.items() for found in _column_settings(inner, item)]
    return [value] if _NAMES_COLUMNS.search(key) else []
