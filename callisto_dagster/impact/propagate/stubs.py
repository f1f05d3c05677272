"""Stubs for the unchanged models that an unedited reader of a change joins or unites with it.

Such an input is the same on both sides, and may have thousands of models upstream. Its stub is its own SQL,
bound on placeholders for its inputs. Only where its columns' names or its unique keys depend on those inputs
are they looked at, as stubs in turn. So a stub has the real names, and lacks only the types that it copies.
"""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.writer_index import BASE, HEAD
from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.stub_binding import NoStubError, StubBinding, with_every_key
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql import Relation, declare
from callisto_dagster.sql.records import GENERATED

# Stubs are made by recursion. Further up, tables are evaluated in full.
_MOST_DEPTH = 20
# Finding out that a reader ignores keys costs two bindings, which pays off only if it has many inputs.
_MANY_INPUTS = 4


def has_unnamed_columns(relation: Relation) -> bool:
    """Whether it has columns that come from no open table, as the fields of a struct of unknown type do."""
    return any(part.table is None and GENERATED not in part.tags for part in relation.unlisted)


class Stubs:
    def __init__(
        self, index: DependencyIndex, evaluated: Collection[str], in_full: Callable[[str], Relation]
    ) -> None:
        """`evaluated` are the tables with new SQL and their upstream. They are bound in full already."""
        self._index, self.evaluated, self._in_full = index, evaluated, in_full
        # The tables that the change may reach.
        self.downstream: set[str] = set()
        # Those whose readers have been added to `downstream`.
        self._followed: set[str] = set()
        # Each answer is kept, so that both sides of the change get the same.
        self._gets_stubs = cache(self._is_reached_model)
        self._made: dict[tuple[str, bool], Relation | None] = {}
        self._model_of = cache(self._find_model)
        self._heeds_keys = cache(self._may_heed_keys)
        # The tables that were taken to be the same on both sides.
        self.stubbed: set[str] = set()
        # The tables that were built from a stub, directly or not, and so may lack types.
        self.approximate: set[str] = set()
        # Whether a template has asked for the columns, and so the types, of an `approximate` table.
        self.has_told_a_template = False

    def prepare_for(self, table: str, differing: Collection[str]) -> None:
        """Marks all that is built from the tables that differ, so that none of it is given as a stub."""
        self.downstream.add(table)
        if table in self.evaluated or self._followed.issuperset(differing):
            return

        def built_from(one: str) -> Iterable[str]:
            is_new = one not in self._followed
            self._followed.add(one)
            return self._index.built_from(one) if is_new else ()

        self.downstream.update(reachable(differing, built_from))

    def stands_for(self, table: str, reader: Unit) -> bool:
        """Whether the reader is given `find` for the table, which then need not be evaluated before it."""
        if not (self._gets_stubs(reader) and self._model_of(table)):
            return False
        self.stubbed.add(table)
        return True

    def find(self, table: str, reader: Unit) -> Relation | None:
        stub = self._stub(table, self._heeds_keys(reader), 0) if self.stands_for(table, reader) else None
        if stub or table in self.approximate:
            self.approximate.update(reader.writes)
        return stub

    def note_question(self, table: str, reader: Unit) -> None:
        """Notes that a template asks for a table's columns. A test's may, since it needs only names."""
        is_about_other = table in self.approximate and table not in reader.writes
        self.has_told_a_template |= is_about_other and reader.kind != "test"

    def _is_reached_model(self, unit: Unit) -> bool:
        is_downstream = isinstance(unit, ModelUnit) and unit.writes[0] in self.downstream
        return is_downstream and unit.writes[0] not in self.evaluated

    def _find_model(self, table: str) -> ModelUnit | None:
        if table in self.downstream or table in self.evaluated:
            return None
        writers = self._index.writers(BASE, table)
        is_one_model = len(writers) == 1 and writers == self._index.writers(HEAD, table)
        return writers[0] if is_one_model and isinstance(writers[0], ModelUnit) else None

    def _may_heed_keys(self, reader: Unit) -> bool:
        """False if its SQL gives the same fingerprints and keys, whether its inputs have all keys or none."""
        if not isinstance(reader, ModelUnit) or len(reader.reads) < _MANY_INPUTS:
            return True
        fewest, most = reader.results(declare), reader.results(lambda name: with_every_key(declare(name)))
        return not fewest or [one.fingerprint for one in fewest] != [one.fingerprint for one in most]

    def _stub(self, table: str, with_keys: bool, depth: int) -> Relation | None:
        """None if the table has to be evaluated in full, as on a cycle."""
        if (table, with_keys) not in self._made:
            self._made[table, with_keys] = None
            if depth < _MOST_DEPTH and (model := self._model_of(table)):
                self._made[table, with_keys] = self._make(model, with_keys, depth)
        return self._made[table, with_keys]

    def _make(self, model: ModelUnit, with_keys: bool, depth: int) -> Relation | None:
        def stub_of(name: str, with_keys: bool) -> Relation:
            key = model.key_of(name)
            if key in model.writes or key in model.wildcards:
                raise NoStubError
            return self._stub(key, with_keys, depth + 1) or self._in_full(key)

        try:
            stub = StubBinding(model, stub_of).result(with_keys)
        except NoStubError:
            return None
        finally:
            model.forget_scripts()
        return None if has_unnamed_columns(stub) else model.as_table(stub)
