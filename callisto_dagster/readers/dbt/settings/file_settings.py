"""Finds the settings in dbt's YAML files that belong to no table and are neither modelled nor harmless."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.locations import SettingLocations
from callisto_dagster.readers.dbt.project.package import PROJECT_FILE, Package
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.settings import names
from callisto_dagster.readers.dbt.settings.node_settings import REMEDY, is_prose, plain
from callisto_dagster.readers.sandbox.messages import PROVIDE_PACKAGE
from callisto_dagster.readers.yaml_file import Entry, entries, entry

_ANCHOR = re.compile(r"(?:^|[:\-\[,])\s*&[\w-]+")
_VARS_FILE = "vars.yml"


def skipped_in_file(graph: RefGraph, locations: SettingLocations, path: str) -> Iterator[Skipped]:
    for package in graph.project.packages.values():
        if not package.label:
            yield from _YamlFile(graph.project, graph, locations, package, path).skipped()


@dataclass
class _YamlFile:
    project: DbtProject
    graph: RefGraph
    locations: SettingLocations
    package: Package
    path: str

    def skipped(self) -> Iterator[Skipped]:
        if self.path == self.package.root + PROJECT_FILE:
            yield from self._of_project(self.package.settings)
        elif self.path == self.package.root + _VARS_FILE:
            yield from self._of_vars(entry(self.package.yaml(_VARS_FILE).get("vars")))
        elif self.path in self.package.property_files:
            yield from self._of_properties(self.package.content(self.path))

    def _piece(
        self, holder: Entry, key: str, what: str, remedy: str = REMEDY, within: object = None
    ) -> Skipped:
        return Skipped(
            what=what,
            digest=repr_digest(what, within, plain(holder[key], names.PROSE)),
            file=self.path,
            line=self.locations.line(self.package, self.path, holder.line, key),
            remedy=remedy,
        )

    def _of_project(self, settings: Entry) -> Iterator[Skipped]:
        for key, value in settings.items():
            if key == "vars":
                yield from self._of_vars(entry(value))
            elif key == "flags":
                for flag in sorted(entry(value).keys() - names.HARMLESS_FLAGS):
                    yield self._piece(entry(value), flag, f"the flag `{flag}`")
            elif key in (*names.TABLE_SECTIONS, "sources"):
                yield from self._for_absent_packages(entry(value), [key])
            elif key in names.SEMANTIC_SECTIONS:
                yield from self._of_semantic_folders(entry(value), [key])
            elif not (key in names.KNOWN_PROJECT_KEYS or key.endswith("-paths")):
                yield from self._unknown_section(settings, key)

    def _for_absent_packages(self, level: Entry, steps: list[str]) -> Iterator[Skipped]:
        """Folder config for packages that we lack. Other folder config is checked on the nodes it reaches."""
        if not self.project.missing:
            return
        for key, value in level.items():
            if isinstance(value, dict) and not key.startswith("+"):
                if len(steps) > 1 or key not in self.project.packages:
                    yield from self._for_absent_packages(entry(value), [*steps, key])
            elif (name := key.lstrip("+")) not in names.HARMLESS_CONFIG and value is not None:
                what = f"the setting `{name}` for a package that is not at hand"
                yield self._piece(level, key, what, PROVIDE_PACKAGE, steps)

    def _of_semantic_folders(self, level: Entry, steps: list[str]) -> Iterator[Skipped]:
        for key, value in level.items():
            if (name := key.lstrip("+")) in names.SEMANTIC_CONFIG:
                continue
            if isinstance(value, dict) and name == key:
                yield from self._of_semantic_folders(entry(value), [*steps, key])
            elif value is not None:
                yield self._piece(level, key, f"the setting `{name}` under `{steps[0]}`", within=steps)

    def _of_vars(self, written: Entry) -> Iterator[Skipped]:
        absent = {*self.project.missing, *self.project.scope.package_versions}
        for name in (name for name in written if name in absent):
            for key in (scoped := entry(written[name])):
                what = f"the variable `{key}` of the package `{name}`"
                yield self._piece(scoped, key, what, PROVIDE_PACKAGE)

    def _of_properties(self, content: Entry) -> Iterator[Skipped]:
        for section, value in content.items():
            if section in names.TABLE_SECTIONS:
                yield from self._of_other_packages(entries(value))
            elif known := names.KNOWN_ENTRY_KEYS.get(section):
                for found in entries(value):
                    for key in (key for key in found if key not in known and not is_prose(key)):
                        yield self._piece(found, key, f"the setting `{key}` of `{found['name']}`")
            elif section not in names.KNOWN_SECTIONS | names.SEMANTIC_SECTIONS:
                yield from self._unknown_section(content, section)

    def _of_other_packages(self, found: list[Entry]) -> Iterator[Skipped]:
        """The config in YAML entries for the models of other packages."""
        for described in found:
            name, config = str(described["name"]), entry(described.get("config"))
            if not config or self.graph.resources.listings[self.package.name].named(name):
                continue
            if not (self.project.missing or any(node.kind != "test" for node in self.graph.named(name))):
                continue
            for key in sorted(config.keys() - names.HARMLESS_CONFIG):
                what = f"the setting `{key}` of `{name}`, which another package defines"
                yield self._piece(config, key, what)

    def _unknown_section(self, content: Entry, key: str) -> Iterator[Skipped]:
        """An unknown section, unless it defines YAML anchors: those are checked where they are used."""
        lines = self.locations.lines(self.package, self.path)
        start = next((at for at, line in enumerate(lines) if line.startswith(f"{key}:")), len(lines))
        rest = takewhile(lambda line: not line[:1].isalpha(), lines[start + 1 :])
        if not (is_prose(key) or any(map(_ANCHOR.search, (*lines[start : start + 1], *rest)))):
            yield self._piece(content, key, f"the section `{key}`")
