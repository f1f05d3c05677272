"""The keys that tests and constraints call unique. Nothing enforces them, so they only spare alarms."""

import re
from collections.abc import Container

from msgspec.structs import replace

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.side import Side
from callisto_dagster.impact.rows.versions import StudiedScript
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.unit import Rebinding
from callisto_dagster.sql import Relation

# Following a key through a model means binding that model again.
MAX_MODELS_UPSTREAM = 4
MAX_BINDINGS = 60
# A script may declare a key itself, or in code that it runs.
_MAY_DECLARE = re.compile(r"(?i)\b(?:primary|unique|call|exec|execute)\b")


class DeclaredKeys:
    def __init__(self, side: Side, index: DependencyIndex) -> None:
        self._side, self._index = side, index
        self._traced: dict[tuple[str, int], list[tuple[str, ...]]] = {}
        self._bindings = 0

    def studied(self, table: str, script: Rebinding, followed: Container[str]) -> StudiedScript:
        """The script, bound as if its inputs' declared keys were proved. `followed` are traced upstream."""
        return StudiedScript(table, script, self._inputs(table, script, followed, 0))

    def _inputs(
        self, table: str, script: Rebinding, followed: Container[str], depth: int
    ) -> dict[str, Relation]:
        inputs = {}
        for name, relation in script.inputs.items():
            keys = self._declared(name)
            if not keys and name != table and name in followed and depth < MAX_MODELS_UPSTREAM:
                if (name, depth) not in self._traced:
                    self._traced[name, depth] = self._from_scripts(name, depth)
                keys = self._traced[name, depth]
            inputs[name] = replace(relation, keys=(*relation.keys, *keys))
        return inputs

    def _declared(self, table: str) -> list[tuple[str, ...]]:
        keys = [test.tested_key for test in self._index.repository.key_tests(table) if test.tested_key]
        for output in self._side.state(table).outputs:
            if isinstance(output.unit, DefinedUnit):
                keys += output.unit.definition.unique_keys
        return keys

    def _from_scripts(self, table: str, depth: int) -> list[tuple[str, ...]]:
        """The keys in the table's CREATE TABLE, and those that its query passes on from upstream."""
        outputs = self._side.state(table).outputs
        found: list[tuple[str, ...]] = []
        for output in outputs:
            if output.scripts and self._bindings < MAX_BINDINGS:
                self._bindings += 1
                first = output.scripts[0]
                inputs = self._inputs(table, first, first.inputs, depth + 1)
                # With the same inputs, it would only prove the keys that the table has already.
                if inputs == first.inputs and not _MAY_DECLARE.search(output.code + output.sql):
                    continue
                script = StudiedScript(table, first, inputs)
                found += script.study.declared_keys.get(table, ())
                if script.relation and len(outputs) == 1:
                    found += script.relation.keys
        return found
