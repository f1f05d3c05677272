"""A project's `workflow_settings.yaml`, or the `dataform.json` of earlier releases."""

import json
from dataclasses import dataclass, field
from typing import Any

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import UnreadableError, read_text
from callisto_dagster.readers.projects import unknown_setting
from callisto_dagster.readers.yaml_file import entry, read_yaml

FILES = ("workflow_settings.yaml", "dataform.json")

# JavaScript sees each setting under its name in dataform.json.
_EARLIER_NAMES = {
    "defaultProject": "defaultDatabase",
    "defaultDataset": "defaultSchema",
    "defaultAssertionDataset": "assertionSchema",
    "projectSuffix": "databaseSuffix",
    "datasetSuffix": "schemaSuffix",
    "namePrefix": "tablePrefix",
}
_MODELLED = frozenset({*_EARLIER_NAMES.values(), "vars"})
_HARMLESS = frozenset({
    "dataformCoreVersion", "defaultNotebookRuntimeOptions", "builtinAssertionNamePrefix", "disableAssertions",
    "defaultReservation", "includeTestsInCompiledGraph", "lineage", "useRunCache", "concurrentQueryLimit",
    "idempotentActionRetries", "gcloudProjectId",
})  # fmt: skip
_DIALECTS = {name: name for name in ("snowflake", "redshift", "postgres", "presto")} | {
    "sqldatawarehouse": "tsql"
}


@dataclass(frozen=True)
class WorkflowSettings:
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def dialect(self) -> str:
        return _DIALECTS.get(str(self.values.get("warehouse")), "bigquery")

    @property
    def variables(self) -> dict[str, Any]:
        return entry(self.values.get("vars"))

    @property
    def skipped(self) -> list[Skipped]:
        known = _MODELLED | _HARMLESS
        return [unknown_setting(name, value) for name, value in self.values.items() if name not in known]

    def text(self, name: str) -> str:
        return str(self.values.get(name) or "")


def read_settings(tree: Tree, path: str) -> WorkflowSettings:
    if path.endswith(".yaml"):
        written = read_yaml(tree, path)
    else:
        try:
            written = entry(json.loads(read_text(tree, path)))
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", None)
            raise UnreadableError(path, "the JSON cannot be read", "Fix the file.", line, True) from error
    values = {_EARLIER_NAMES.get(name, name): value for name, value in written.items()}
    return WorkflowSettings({"warehouse": "bigquery"} | values)
