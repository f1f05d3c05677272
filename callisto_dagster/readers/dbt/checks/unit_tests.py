"""dbt's unit tests: the inputs that they must give, and the columns that their rows name."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dbt.checks.generic_tests import ColumnCheck
from callisto_dagster.readers.dbt.project.graph import RefGraph, called
from callisto_dagster.readers.dbt.project.locations import is_enabled
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.dbt.resources.listing import unit_test_handles
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.dbt.validation.rules import Violation, violation_in
from callisto_dagster.readers.part import grouped, skim
from callisto_dagster.readers.sandbox.messages import ref_key
from callisto_dagster.readers.yaml_file import Entry, entry, listed


class UnitTests:
    def __init__(self, graph: RefGraph, package: Package) -> None:
        self._graph = graph
        self._package = package

    @cached_property
    def fixtures(self) -> dict[str, str]:
        """The path of each fixture, by name."""
        found = self._package.files("test", ".csv", ".sql")
        return {inner.stem: path for path, inner in found if inner.parts[0] == "fixtures"}

    def violations(self, is_selected: Callable[[str], bool]) -> Iterator[Violation]:
        """Those of the tests whose model is selected, by its name."""
        for path, written in self._written:
            if is_selected(str(written.get("model"))):
                for reason in dict.fromkeys(self._faults(written)):
                    yield violation_in(self._package, path, written, reason, "Update the unit test.")

    def checks(self, subject: DbtNode) -> Iterator[ColumnCheck]:
        """One for the rows that a test gives or expects of this node."""
        for path, written in self._by_handle.get(subject.handle, ()):
            name, file = str(written["name"]), self._package.label + path
            for model in self._models(written):
                inputs = [(self._input(given, model), given) for given in _given(written)]
                for node, rows in (*inputs, (model, entry(written.get("expect")))):
                    if node is subject and (columns := self._columns(rows)):
                        yield ColumnCheck(name, subject, file, rows.line, names=columns)

    @cached_property
    def _written(self) -> list[tuple[str, Entry]]:
        project, package = self._graph.project, self._package
        return [
            (path, written)
            for path, _, written in package.properties("unit_tests")
            if is_enabled(project, package, "unit_tests", path, written)
        ]

    @cached_property
    def _by_handle(self) -> dict[str, list[tuple[str, Entry]]]:
        return grouped((handle, test) for test in self._written for handle in unit_test_handles(test[1]))

    def _models(self, written: Entry) -> list[DbtNode]:
        """One for each version that it tests."""
        latest = self._graph.find(ref_key(written.get("model"), self._package.name))
        if latest is None or latest.version is None:
            return [latest] if latest else []
        rule = entry(written.get("versions"))
        include, exclude = ([str(v) for v in listed(rule.get(key))] for key in ("include", "exclude"))
        versions = include or [str(entry(one).get("v")) for one in listed(latest.properties.get("versions"))]
        keys = (ref_key(latest.name, self._package.name, v) for v in versions if v not in exclude)
        return list(filter(None, map(self._graph.find, keys)))

    def _input(self, given: Entry, model: DbtNode) -> DbtNode | None:
        written = str(given.get("input")).strip()
        return model if written == "this" else next(map(self._graph.find, literals(written).keys), None)

    def _faults(self, written: Entry) -> Iterator[str]:
        graph, models = self._graph, self._models(written)
        name = str(written.get("model")).partition(" ")[0]
        if not models and not self._has_model(name):
            yield f"it tests {code(name)}, which does not exist"
        for rows in (*_given(written), entry(written.get("expect"))):
            fixture = rows.get("fixture")
            if fixture and rows.get("format") in ("csv", "sql") and str(fixture) not in self.fixtures:
                yield f"its fixture `{fixture}` does not exist"
        for model in (model for model in models if not model.enabled_by):
            keys = literals(" ".join(str(given.get("input")) for given in _given(written))).keys
            for key in filter(graph.is_gone, keys):
                yield f"its input {code(called(key))} does not exist"
            given = {graph.find(key) for key in keys}
            if any(graph.find(key) not in given for key in model.keys):
                for key in self._needed(model, entry(written.get("overrides"))):
                    if (parent := graph.find(key)) and parent not in given:
                        yield f"`{model.name}` reads `{called(key)}`, which is not among its `given` inputs"

    def _has_model(self, name: str) -> bool:
        """Whether the model exists, even disabled: dbt then skips its unit tests."""
        named = self._graph.resources.listings[self._package.name].named(name)
        is_listed = any(node.kind == "model" for node in named)
        return is_listed or not self._graph.is_gone(ref_key(name, self._package.name))

    def _needed(self, model: DbtNode, overrides: Entry) -> list[str]:
        """The inputs that the model certainly reads, given that overrides may select another branch."""
        keys = self._graph.parsed_keys(model, hooks=False)
        macros = entry(overrides.get("macros"))
        if macros in ({}, {"is_incremental": False}) and not any(map(overrides.get, ("vars", "env_vars"))):
            return keys
        return [key for key in literals(model.text.partition("{%")[0]).keys if key in keys]

    def _columns(self, rows: Entry) -> tuple[str, ...]:
        """The columns that a fixture names. dbt takes them from its rows, so an empty one names none."""
        written = rows.get("rows")
        if rows.get("format") == "csv":
            path = self.fixtures.get(str(rows.get("fixture")))
            text = skim(self._package.tree, path) if path else str(written or "")
            with suppress(csv.Error):
                lines = list(filter(None, csv.reader(io.StringIO(text.lstrip("\ufeff"), newline=""))))
                return tuple(lines[0]) if len(lines) > 1 else ()
        return tuple(dict.fromkeys(name for row in listed(written) for name in entry(row)))


def _given(written: Entry) -> list[Entry]:
    return [entry(given) for given in listed(written.get("given"))]
