"""The settings of an action: those that are modelled, those that are harmless, and the rest."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from callisto_dagster.model.code import Incremental, Skipped
from callisto_dagster.model.spelling import column_name
from callisto_dagster.readers.projects import unknown_setting
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.readers.yaml_file import entry, listed
from callisto_dagster.sql.javascript.values import described

_MODELLED = frozenset({
    "type", "name", "schema", "database", "disabled", "hasOutput", "dependencies", "assertions", "uniqueKey",
    "onSchemaChange", "updatePartitionFilter", "incrementalPredicates", "incrementalStrategy", "clusterBy",
    "partitionExpirationDays", "columns",
})  # fmt: skip
_HARMLESS = frozenset({
    "description", "tags", "labels", "hermetic", "protected", "materialized", "dependOnDependencyAssertions",
    "reservation", "metadata", "filename", "distKey", "distStyle", "sortKeys", "sortStyle", "transient",
})  # fmt: skip
_WAREHOUSES = ("bigquery", "redshift", "snowflake")
# In the terms of `Incremental.on_schema_change`.
_POLICIES = {"FAIL": "fail", "EXTEND": "add_only", "SYNCHRONIZE": "sync_all_columns"}
_REPARTITION = "BigQuery does not replace a table that is partitioned otherwise: drop it at deployment."


class ActionConfig:
    def __init__(self, config: dict[str, Any]) -> None:
        self._values = {name: value for name, value in config.items() if name not in _WAREHOUSES}
        for name in _WAREHOUSES:
            self._values |= entry(config.get(name))

    def texts(self, name: str) -> list[str]:
        return _texts(self._values.get(name))

    @property
    def own_columns(self) -> list[str]:
        """The expressions that its table must be able to give."""
        names = ["partitionBy", "clusterBy"]
        if self._values["type"] == "incremental":
            names += ["uniqueKey", "updatePartitionFilter"]
        return [text for name in names for text in self.texts(name) if "_partition" not in text.lower()]

    @property
    def rules(self) -> dict[str, str]:
        days = self.texts("partitionExpirationDays")
        return {"keeps its partitions for another number of days": days[0]} if days else {}

    def incremental(self, dialect: str) -> Incremental | None:
        if self._values["type"] != "incremental":
            return None
        policy = "".join(self.texts("onSchemaChange")).upper() or "IGNORE"
        names = ("updatePartitionFilter", "incrementalPredicates", "incrementalStrategy")
        return Incremental(
            tuple(column_name(key, False, dialect) for key in self.texts("uniqueKey")),
            _POLICIES.get(policy, "ignore"),
            " | ".join(without_layout(text) for name in names for text in self.texts(name)) or None,
            setting=f"onSchemaChange: {policy}",
        )

    def assertions(self) -> Iterator[tuple[str, list[str]]]:
        """Each kind of inline assertion that it has, with the expressions that it tests."""
        for kind, value in entry(self._values.get("assertions")).items():
            groups = (entry(one).get("uniqueKey", one) for one in listed(value))
            if texts := [text for group in groups for text in _texts(group)]:
                yield kind, texts

    def skipped(self, line: int) -> Iterator[Skipped]:
        for name, value in self._values.items():
            if name not in _MODELLED and name not in _HARMLESS and value is not False:
                piece = unknown_setting(name, without_layout(described(value)), line)
                yield replace(piece, remedy=_REPARTITION) if name == "partitionBy" else piece
        if tags := list(_policy_tags(self._values.get("columns"), "")):
            yield unknown_setting("bigqueryPolicyTags", tags, line)


def _texts(value: Any) -> list[str]:
    return [described(one) for one in listed(value) if one]


def _policy_tags(columns: Any, path: str) -> Iterator[tuple[str, list[str]]]:
    """The tags that decide who may read each column."""
    pairs = (
        columns.items()
        if isinstance(columns, dict)
        else [(entry(one).get("path"), one) for one in listed(columns)]
    )
    for name, column in pairs:
        if tags := _texts(entry(column).get("bigqueryPolicyTags")):
            yield f"{path}{name}", tags
        yield from _policy_tags(entry(column).get("columns"), f"{path}{name}.")
