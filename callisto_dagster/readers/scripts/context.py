"""What the other files of a tree tell about its SQL files: order, parameters and includes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from posixpath import normpath
from typing import Any

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import by_file_name, read_text
from callisto_dagster.readers.patterns import nearness
from callisto_dagster.readers.scripts import runs, schemachange, snowflake_cli
from callisto_dagster.readers.scripts.layout import Layout
from callisto_dagster.readers.unread import kinds

INCLUDE = re.compile(r"""\{%[-+]?\s*+(?:include|import|from|extends)\s++['"]([^'"\n]++)['"]""")


@dataclass
class TreeContext:
    tree: Tree
    sequence: dict[str, int]
    layout: Layout
    # For each file, the parameters of each task that runs it.
    params: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    files_run: dict[str, list[runs.FileRun]] = field(default_factory=dict)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return by_file_name(self.tree)

    def find(self, written: str, near: str) -> str | None:
        """Resolves a template path without knowing the search path: the nearest file with that ending."""
        ending = "/" + normpath(written).lstrip("./")
        found = [
            path for path in self._by_name.get(ending.rpartition("/")[2], ()) if f"/{path}".endswith(ending)
        ]
        return max(found, key=lambda path: (not kinds.why_ignored(path), nearness(path, near)), default=None)

    def find_included(self, name: str, near: str) -> str | None:
        """schemachange calls its folder of macros `modules`, whatever that folder's own name."""
        return self.find(name, near) or self.find(name.removeprefix("modules/"), near)

    def includes(self, text: str, path: str) -> dict[str, str]:
        found: dict[str, str] = {}
        pending = INCLUDE.findall(text)
        while pending:
            name = pending.pop()
            if name not in found and (included := self.find_included(name, path)):
                found[name] = read_text(self.tree, included)
                pending += INCLUDE.findall(found[name])
        return found

    def read_settings(self, sql_files: list[str], env: Mapping[str, str]) -> list[str]:
        """Takes the variables of schemachange and of the Snowflake CLI. The nearest file's values win.

        Returns the files that they came from.
        """
        tree, found = self.tree, []
        names = (*schemachange.CONFIG_NAMES, snowflake_cli.PROJECT_FILE)
        for config in sorted((path for path in tree.files if path.endswith(names)), key=len):
            if config.rpartition("/")[2] == snowflake_cli.PROJECT_FILE:
                folders: tuple[str, ...] = (config.removesuffix(snowflake_cli.PROJECT_FILE),)
                if not (values := snowflake_cli.project_variables(tree, config, env)):
                    continue
            elif settings := schemachange.read_settings(tree, config):
                folders = schemachange.folders_of(config, settings)
                values = schemachange.known_values(settings.get("vars"), env)
            else:
                continue
            for path in (path for path in sql_files if path.startswith(folders)):
                self.params[path] = [self.params.get(path, [{}])[0] | values]
            found.append(config)
        return found

    def skipped_settings(self, path: str) -> Iterator[Skipped]:
        if path.endswith(schemachange.CONFIG_NAMES):
            yield from schemachange.skipped_settings(self.tree, path)
        elif path.endswith(snowflake_cli.PROJECT_FILE):
            yield from snowflake_cli.skipped_settings(self.tree, path)
