"""Finds the file and line of a dbt setting, and whether an entry that only YAML defines is enabled."""

import re
from functools import cache
from typing import Any

from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.package import PROJECT_FILE, Package, folder_levels
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.part import skim
from callisto_dagster.readers.yaml_file import Entry, entry

# dbt_project.yml spells these sections with a hyphen.
_HYPHENATED = ("semantic_models", "saved_queries")


def entry_config(
    project: DbtProject, package: Package, section: str, path: str, found: Entry
) -> dict[str, Any]:
    """The config of an exposure, a unit test or a part of the semantic layer, with that of its folders."""
    section = section.replace("_", "-") if section in _HYPHENATED else section
    folders = package.property_files[path].parts[:-1]
    model = [str(found.get("model"))] if section == "unit_tests" else []
    fqn = [package.name, *folders, *model, str(found["name"])]
    levels = [*folder_levels(package, section, fqn), entry(found.get("config"))]
    if package is not project.root:
        levels += folder_levels(project.root, section, fqn)
    return {key.lstrip("+"): value for level in levels for key, value in level.items()}


def is_enabled(project: DbtProject, package: Package, section: str, path: str, found: Entry) -> bool:
    written = entry_config(project, package, section, path, found).get("enabled")
    return str(project.evaluate(written, package.name)).lower() not in ("false", "0")


class SettingLocations:
    def __init__(self, project: DbtProject) -> None:
        self._project = project
        self.lines = cache(lambda package, path: skim(package.tree, path).split("\n"))

    def of_config(self, node: DbtNode, key: str) -> tuple[str, int]:
        """The file and line of the config layer that decides a node's setting."""
        if key in node.text and (written := re.search(rf"\b{re.escape(key)}['\"]?\s*[=:](?!=)", node.text)):
            return node.file, node.text.count("\n", 0, written.start()) + 1
        config = entry(node.properties.get("config"))
        if key in config or key in node.properties:
            return self.of_property(node, config if key in config else node.properties, key)
        for package in (self._project.root, node.package):
            for level in reversed(list(folder_levels(package, f"{node.kind}s", node.fqn))):
                if key in level or f"+{key}" in level:
                    path = package.root + PROJECT_FILE
                    return package.label + path, self.line(package, path, level.line, key)
        return node.file, node.line

    def of_property(self, node: DbtNode, holder: Entry, key: str) -> tuple[str, int]:
        start = max(holder.line, node.line if node.kind == "source" else node.properties.line)
        path = node.properties_path or node.path
        return node.package.label + path, self.line(node.package, path, start, key)

    def line(self, package: Package, path: str, start: int, key: str) -> int:
        """The first line, from `start` on, that gives the key a value."""
        lines, written = self.lines(package, path), rf"(?<![\w-]){re.escape(key)}['\"]?\s*:"
        holding = (at for at in range(start - 1, len(lines)) if key in lines[at])
        return next((at + 1 for at in holding if re.search(written, lines[at])), start)
