"""The keys that tests and constraints call unique. Nothing enforces them, so they only spare alarms."""

from collections.abc import Container

from msgspec.structs import replace

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.side import Side
from callisto_dagster.impact.rows.versions import StudiedScript
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.unit import Rebinding

# Following a key through a model means binding that model again.
MAX_MODELS_UPSTREAM = 4
MAX_BINDINGS = 60


class DeclaredKeys:
    def __init__(self, side: Side, index: DependencyIndex) -> None:
        self._side, self._index = side, index
        self._traced: dict[tuple[str, int], list[tuple[str, ...]]] = {}
        self._bindings = 0

    def studied(
        self, table: str, script: Rebinding, followed: Container[str], depth: int = 0
    ) -> StudiedScript:
        """The script, bound as if its inputs' declared keys were proved. `followed` are traced upstream."""
        inputs = {}
        for name, relation in script.inputs.items():
            keys = self._declared(name)
            if not keys and name != table and name in followed and depth < MAX_MODELS_UPSTREAM:
                if (name, depth) not in self._traced:
                    self._traced[name, depth] = self._from_scripts(name, depth)
                keys = self._traced[name, depth]
            inputs[name] = replace(relation, keys=(*relation.keys, *keys))
        return StudiedScript(table, script, inputs)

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
                script = self.studied(table, output.scripts[0], output.scripts[0].inputs, depth + 1)
                found += script.study.declared_keys.get(table, ())
                if script.relation and len(outputs) == 1:
                    found += script.relation.keys
        return found
