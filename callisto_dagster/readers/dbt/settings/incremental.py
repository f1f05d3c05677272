"""How an incremental model or a snapshot takes new rows."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from callisto_dagster.model.code import Incremental
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.settings.names import (
    BATCH_SETTINGS,
    MICROBATCH_SETTINGS,
    PARTITION_SETTINGS,
    PLACEMENT,
    PROSE,
    STRATEGIES,
)
from callisto_dagster.readers.dbt.settings.node_settings import plain
from callisto_dagster.readers.dbt.templates.usage import jinja_of, literals
from callisto_dagster.readers.part import WORD, grouped
from callisto_dagster.readers.yaml_file import entry, listed

# dbt treats any other value as `ignore`.
_SCHEMA_POLICIES = ("fail", "append_new_columns", "sync_all_columns")
_MERGES_BY_DEFAULT = ("snowflake", "bigquery", "databricks")
# On these adapters a microbatch replaces whole partitions, not a range of its `event_time`.
BATCHES_BY_PARTITION = ("bigquery", "spark", "athena")
_RENDER = re.compile(r"\.\s*render\s*\(\s*\)")
_RENDERED_CALL = re.compile(rf"\b(?:ref|source)\s*\([^()]*\)\s*{_RENDER.pattern}")


def strategy_of(node: DbtNode, dialect: str) -> str | None:
    """None for a node that is not incremental, and `default` where we do not know the adapter's."""
    if node.materialization != "incremental":
        return None
    default = "merge" if dialect in _MERGES_BY_DEFAULT else "default"
    return str(node.config.get("incremental_strategy") or default)


def unique_key(node: DbtNode) -> list[str]:
    parts = (part.strip() for key in listed(node.config.get("unique_key")) for part in str(key).split(","))
    return list(filter(None, parts))


class IncrementalRules:
    def __init__(self, graph: RefGraph) -> None:
        self._graph = graph
        self._dialect = graph.project.dialect

    def of(self, node: DbtNode, spell: Callable[[str], str]) -> Incremental | None:
        config, strategy = node.config, strategy_of(node, self._dialect)
        is_rebuilt = config.get("full_refresh") is True
        if node.kind == "snapshot":
            policy = "append_new_columns"  # its table gains new columns and never loses one
        elif strategy is None or (is_rebuilt and strategy != "microbatch"):
            return None
        elif is_rebuilt:
            policy = "sync_all_columns"
        else:
            policy = next((p for p in _SCHEMA_POLICIES if p == config.get("on_schema_change")), "ignore")
        settings = {key: value for key, value in config.items() if key in BATCH_SETTINGS and value}
        if strategy == "merge" and self._dialect in _MERGES_BY_DEFAULT:
            settings.pop("incremental_strategy", None)
        if node.kind == "snapshot" and config.get("strategy") not in ("check", "timestamp"):
            settings["check_cols"] = config.get("check_cols")
        if strategy and strategy not in STRATEGIES:
            # A custom strategy may read any setting.
            settings |= {key: config[key] for key in config.keys() - PLACEMENT - PROSE}
            settings["meta"] = plain(node.meta, frozenset(("owner", "owners")))
        if self._overwrites_partitions(strategy):
            properties = entry(config.get("properties"))
            settings |= {key: config.get(key) or properties.get(key) for key in PARTITION_SETTINGS}
        if strategy == "microbatch":
            settings |= {key: str(config.get(key)) for key in MICROBATCH_SETTINGS}
            settings["lookback"] = str(config.get("lookback", 1))
            settings["inputs"] = {parent.unique_id: time for parent, time in self.filtered_inputs(node)}
            settings["unfiltered"] = self.untraced_renders(node)
        text = ", ".join(f"{key}={plain(settings[key])}" for key in sorted(settings) if settings[key])
        return Incremental(tuple(map(spell, unique_key(node))), policy, " ".join(text.split()) or None)

    def filtered_inputs(self, node: DbtNode) -> list[tuple[DbtNode, str]]:
        """The parents that dbt filters to each microbatch, with their `event_time`. `.render()` opts out."""
        code = jinja_of(node.text)
        opted_out = set(literals(" ".join(_RENDERED_CALL.findall(code))).keys)
        opted_out -= set(literals(_RENDERED_CALL.sub("", code)).keys)
        parents = (self._graph.find(key) for key in self._graph.inputs(node) if key not in opted_out)
        return [(p, str(p.config["event_time"])) for p in parents if p and p.config.get("event_time")]

    def untraced_renders(self, node: DbtNode) -> list[str]:
        """The `.render()` calls, in the template or its macros, whose relation we cannot identify."""
        code = jinja_of(node.text)
        filtered = set(literals(_RENDERED_CALL.sub("", code)).keys)
        mixed = [key for key in literals(" ".join(_RENDERED_CALL.findall(code))).keys if key in filtered]
        others = re.findall(rf"\S*{_RENDER.pattern}", _RENDERED_CALL.sub("", code))
        return sorted([*mixed, *others, *self._rendering_macros.intersection(WORD.findall(code))])

    def _overwrites_partitions(self, strategy: str | None) -> bool:
        if strategy == "microbatch":
            return self._dialect in BATCHES_BY_PARTITION
        return strategy == "insert_overwrite" or (strategy == "default" and self._dialect == "athena")

    @cached_property
    def _rendering_macros(self) -> set[str]:
        packages = self._graph.project.packages.values()
        macros = [
            (name.partition("__")[2] or name, text) for one in packages for name, text in one.macros.items()
        ]
        rendering = [name for name, text in macros if _RENDER.search(text)]
        callers = grouped((word, name) for name, text in macros if rendering for word in WORD.findall(text))
        return set(reachable(rendering, callers.__getitem__))


def snapshot_sql(query: str, config: dict[str, Any]) -> str:
    """A snapshot's query with the columns that dbt adds to track history. Line numbers are preserved."""
    names = entry(config.get("snapshot_meta_column_names"))
    checked = [str(column) for column in listed(config.get("check_cols")) if column != "all"]
    changed_at = str(config.get("updated_at") or "current_timestamp")
    if config.get("strategy") == "check" and checked:
        # Not dbt's SQL, but it reads the same columns, which decide when a row's version ends.
        any_value = " or ".join(f"{column} is not null" for column in checked)
        changed_at = f"case when {any_value} then {changed_at} end"
    key = " || ".join(
        f"cast(({part}) as varchar)" for part in [*listed(config.get("unique_key")), changed_at]
    )
    added = {
        "dbt_scd_id": f"md5({key})",
        "dbt_updated_at": changed_at,
        "dbt_valid_from": changed_at,
        "dbt_valid_to": f"coalesce({changed_at}, {config.get('dbt_valid_to_current') or 'null'})",
    }
    if config.get("hard_deletes") == "new_record":
        added["dbt_is_deleted"] = "'False'"
    columns = ", ".join(f"{sql} as {names.get(name) or name}" for name, sql in added.items())
    return f"select *, {' '.join(columns.split())} from ({query}\n) as snapshot_query"
