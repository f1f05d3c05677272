"""Checks for the columns that a node's settings name, such as `cluster_by` or `unique_key`."""

import re
from collections.abc import Iterator
from typing import Any

from callisto_dagster.model.code import Variant
from callisto_dagster.readers.dbt.checks.generic_tests import ColumnCheck, words_in
from callisto_dagster.readers.dbt.checks.queries import NAME, is_parsable, select
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.locations import SettingLocations
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.settings.incremental import (
    BATCHES_BY_PARTITION,
    IncrementalRules,
    strategy_of,
)
from callisto_dagster.readers.dbt.settings.names import MODELLED_CONFIG
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.sandbox.dbt_objects import quote, relation_sql
from callisto_dagster.readers.yaml_file import entry, listed

_SPARK = ("spark", "databricks")
# Each layout setting, with the dialects whose adapters use it. The other adapters ignore it.
LAYOUT_SETTINGS = {
    "cluster_by": ("snowflake", "bigquery"),
    "partition_by": ("bigquery", "clickhouse", *_SPARK),
    "clustered_by": _SPARK,
    "liquid_clustered_by": ("databricks",),
    "zorder": ("databricks",),
    "sort": ("redshift",),
    "dist": ("redshift",),
    "indexes": ("postgres",),
    "partitioned_by": ("athena",),
    "bucketed_by": ("athena",),
    "properties": ("trino", "presto"),
    "order_by": ("clickhouse",),
    "primary_key": ("clickhouse",),
}
_LAYOUT_PROPERTIES = ("partitioning", "partitioned_by", "sorted_by", "bucketed_by")
_STORED = ("table", "incremental", "snapshot", "materialized_view", "dynamic_table")
_NO_COLUMN = re.compile(r"(?i)all|even|auto|none|_partition\w*|tuple\(\)|")
_ORDER = re.compile(r"(?i)(\s+(asc|desc))?(\s+nulls\s+(first|last))?\s*$")
_TRANSFORM = re.compile(
    rf"(?i)(?:(?:year|month|day|hour)s?|bucket|truncate)\s*\(\s*(?:\d+\s*,\s*)?({NAME.pattern})\s*(?:,\s*\d+\s*)?\)"
)
_STRING = re.compile(r"'[^']*'|--.*")
_CONDITIONS = ("matched_condition", "not_matched_condition", "not_matched_by_source_condition")
_NAMES_COLUMNS = re.compile(r"(?:^|_)(?:col|column|field|key|dimension)s?(?:_names?)?$|_by$")


class NamedColumns:
    """Writes a query for each setting whose columns must exist for dbt to build the model."""

    def __init__(self, graph: RefGraph, incremental: IncrementalRules, locations: SettingLocations) -> None:
        self._graph = graph
        self._incremental = incremental
        self._locations = locations
        self._dialect = graph.project.dialect

    def variants(self, node: DbtNode) -> Iterator[Variant]:
        for setting, table, written in (
            *self._of_layout(node),
            *self._of_run(node),
            *self._of_contract(node),
        ):
            if table.relation and (found := [text for text in written if is_parsable(text, self._dialect)]):
                file, line = self._locations.of_config(node, setting)
                sql = select(found, relation_sql(table.relation, self._dialect))
                yield Variant("check", sql, (line if file == node.file else node.line,))

    def is_applied(self, setting: str) -> bool:
        """Whether the adapter acts on a layout setting, or the project's own macros do."""
        root = self._graph.project.root
        return self._dialect in LAYOUT_SETTINGS[setting] or setting in root.settings_read_by_macros

    def _of_layout(self, node: DbtNode) -> Iterator[tuple[str, DbtNode, list[str]]]:
        if node.materialization in _STORED:
            for setting in LAYOUT_SETTINGS:
                if setting in node.config and self.is_applied(setting):
                    yield setting, node, _layout_columns(setting, node.config[setting])

    def _of_run(self, node: DbtNode) -> Iterator[tuple[str, DbtNode, list[str]]]:
        config, strategy = node.config, strategy_of(node, self._dialect)
        if strategy in (None, "append", "insert_overwrite"):
            return
        if strategy == "microbatch":
            if config.get("event_time") and self._dialect not in (*BATCHES_BY_PARTITION, "postgres"):
                yield "event_time", node, [self._event_time(node)]
            if not self._incremental.untraced_renders(node):
                taken = [self._graph.find(key) for key in self._graph.parsed_keys(node)]
                for parent, _ in self._incremental.filtered_inputs(node):
                    if parent in taken:
                        yield "event_time", parent, [self._event_time(parent)]
            return
        for setting in ("unique_key", "merge_update_columns"):
            if setting == "unique_key" or strategy in ("merge", "default"):
                yield setting, node, [str(column) for column in listed(config.get(setting))]
        aliases = ["DBT_INTERNAL_DEST", "DBT_INTERNAL_SOURCE"]
        aliases += [re.escape(str(config[key])) for key in ("target_alias", "source_alias") if key in config]
        qualified = re.compile(rf"(?i)\b(?:{'|'.join(aliases)})\s*\.\s*({NAME.pattern})")
        for setting in ("incremental_predicates", "predicates", *_CONDITIONS):
            for text in map(str, listed(config.get(setting))):
                bare = _STRING.sub("''", text)
                if columns := qualified.findall(bare):
                    yield setting, node, columns
                elif strategy != "merge" and not re.search(r"(?i)[.{]|\bselect\b", bare):
                    yield setting, node, [text]

    def _of_contract(self, node: DbtNode) -> Iterator[tuple[str, DbtNode, list[str]]]:
        if not node.has_constraints:
            return
        for holder in (node.properties, *node.columns):
            for constraint in map(entry, listed(holder.get("constraints"))):
                yield "constraints", node, [str(column) for column in listed(constraint.get("columns"))]
                for other in filter(None, map(self._graph.find, literals(str(constraint.get("to"))).keys)):
                    yield "constraints", other, [str(name) for name in listed(constraint.get("to_columns"))]

    def _event_time(self, node: DbtNode) -> str:
        name = str(node.config["event_time"])
        quoted = any(column["name"] == name and column.get("quote") is True for column in node.columns)
        return quote(name, self._dialect) if quoted else name


def _layout_columns(setting: str, value: Any) -> list[str]:
    """
    >>> _layout_columns("properties", {"partitioning": "ARRAY['day(at)', 'bucket(id, 4)']"})
    ['at', 'id']
    """
    if setting == "properties":
        texts = (str(entry(value).get(key, "")) for key in _LAYOUT_PROPERTIES)
        written = [item for text in texts for item in re.findall(r"'([^']*)'", text)]
    elif setting == "indexes":
        written = [column for index in listed(value) for column in listed(entry(index).get("columns"))]
    else:
        written = listed(value.get("field") if isinstance(value, dict) else value)
    columns = (_ORDER.sub("", item).strip() for item in written if isinstance(item, str))
    return [
        found[1] if (found := _TRANSFORM.fullmatch(column)) else column
        for column in columns
        if not _NO_COLUMN.fullmatch(column)
    ]


def setting_checks(node: DbtNode, named: NamedColumns, locations: SettingLocations) -> Iterator[ColumnCheck]:
    """Checks for settings that dbt's build ignores, but that a package or `source freshness` reads."""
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
            yield ColumnCheck(key, node, *locations.of_config(node, key), guesses=guesses)


def _of_source(table: DbtNode, key: str) -> object:
    """A source table's setting, inherited from its source if the table does not set it."""
    for holder in (table.config, table.properties):
        if key in holder:
            return holder[key]
    return entry(table.source).get(key)


def _column_settings(key: str, value: object) -> list[object]:
    if isinstance(value, dict):
        return [found for inner, item in value.items() for found in _column_settings(inner, item)]
    return [value] if _NAMES_COLUMNS.search(key) else []
