"""The sources of one package. Only the YAML files that may declare the one in question are parsed."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.resources.naming import last_word
from callisto_dagster.readers.dbt.search.outline import IS_TEMPLATED
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.sandbox.messages import source_key
from callisto_dagster.readers.yaml_file import Entry, entries, entry


class SourceTable(NamedTuple):
    source: Entry
    table: Entry
    source_name: str
    name: str
    identifier: str  # in lower case
    schema: str  # its last word, in lower case


class SourceListing:
    def __init__(self, project: DbtProject, package: Package, rank: tuple[int, ...]) -> None:
        """`rank` is how that of each source starts."""
        self._project, self._package, self._rank = project, package, rank
        self._source = cache(self._make_source)
        self.tables = cache(self._tables_in)
        self._table_places = cache(self._places_in)

    def named(self, handle: str) -> list[DbtNode]:
        paths = self._source_files(handle.removeprefix("source:"))
        return [self._source(path, at) for path in paths for at in self._table_places(path).get(handle, ())]

    def of_table(self, identifier: str, schema: str) -> list[DbtNode]:
        """The sources for a table of this name whose schema ends with this word, which may be empty."""
        return [
            self._source(path, at)
            for path in self._source_files(f"{schema} {identifier}")
            for at in self._table_places(path).get(identifier, ())
            if not schema or f"_{self.tables(path)[at].schema}".endswith(f"_{schema}")
        ]

    def fitting(self, fits: Callable[[str], bool]) -> list[DbtNode]:
        """The sources for the tables whose name in lower case fits."""
        return [
            self._source(path, at)
            for path in self._package.to_search(self._package.yaml_files.holding("sources:"))
            for at, table in enumerate(self.tables(path))
            if fits(table.identifier)
        ]

    def _source_files(self, names: str) -> list[str]:
        index = self._package.yaml_files
        likely = self._package.with_words(names) & index.holding("sources:")
        return self._package.to_search(likely | self._templated)

    @cached_property
    def _templated(self) -> frozenset[str]:
        """The files whose Jinja may give a source any name."""
        index = self._package.yaml_files
        return index.holding(IS_TEMPLATED) & index.holding("sources:")

    def _places_in(self, path: str) -> dict[str, list[int]]:
        """Where each of a file's tables is, by its handle and by its identifier."""
        return grouped(
            (key, at)
            for at, table in enumerate(self.tables(path))
            for key in (source_key(table.source_name, table.name), table.identifier)
        )

    def _tables_in(self, path: str) -> list[SourceTable]:
        def evaluated(value: object) -> object:
            return self._project.evaluate(value, self._package.name)

        found = []
        for source in entries(self._package.content(path).get("sources")):
            source_name = str(evaluated(source["name"]))
            schema = last_word(str(evaluated(source.get("schema") or source.get("dataset")) or source_name))
            for table in entries(source.get("tables")):
                name = str(evaluated(table["name"]))
                identifier = str(evaluated(table.get("identifier")) or name).lower().strip('"`')
                found.append(SourceTable(source, table, source_name, name, identifier, schema))
        return found

    def _make_source(self, path: str, at: int) -> DbtNode:
        source, table, source_name, name, *_ = self.tables(path)[at]
        package = self._package
        fqn = [package.name, *package.property_files[path].parts[:-1], source_name, name]
        rank = (*self._rank, package.places[path], at)
        node = DbtNode("source", package, name, path, fqn, line=table.line, rank=rank, source=source)
        node.properties_path, node.properties = path, Entry(table)
        for key in ("config", "meta"):
            node.properties[key] = entry(source.get(key)) | entry(table.get(key))
        return node
