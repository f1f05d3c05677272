"""Binds a model on as few of its real inputs as decide the names of its columns and its unique keys.

The other inputs are placeholders, with any columns. If a result lists all its columns even so, it would on
the real inputs. If it has the same keys whether placeholders have every key or none, it has those on any.
"""

from collections.abc import Callable

from msgspec.structs import replace

from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.model.objects import object_kind
from callisto_dagster.sql import Relation, declare
from callisto_dagster.sql.records import BORROWED_NAMES


class NoStubError(Exception):
    """The model has to be evaluated in full."""


def with_every_key(relation: Relation) -> Relation:
    """The table with at most one row, so that any of its columns are unique."""
    return replace(relation, keys=((),))


class StubBinding:
    def __init__(self, model: ModelUnit, real: Callable[[str, bool], Relation]) -> None:
        """`real` gives an input by its name in the SQL, with its real keys if the flag is set."""
        self._model, self._real = model, real
        # In the order in which the SQL reads them.
        self._names: dict[str, None] = {}
        # The real inputs so far, and those among them whose keys are real too.
        self._known: dict[str, Relation] = {}
        self._keyed: set[str] = set()

    def result(self, with_keys: bool) -> Relation:
        """The first input of a union or a join often settles the matter, so it is tried before the rest."""
        result = self._bound()
        for count in (1, None):
            if starred := self._starred(result)[:count]:
                self._known |= {name: self._real(name, False) for name in starred}
                result = self._bound()
        for count in (1, None):
            if not with_keys or result.keys == self._bound(has_every_key=True).keys:
                break
            tables = [name for name in self._names if not object_kind(name)][:count]
            self._known |= {name: self._real(name, True) for name in tables}
            self._keyed.update(tables)
            result = self._bound()
        return result

    def _starred(self, result: Relation) -> list[str]:
        """The placeholders that its unknown columns may come from."""
        tables = {part.table for part in result.unlisted}
        is_any = None in tables or any(BORROWED_NAMES in part.tags for part in result.unlisted)
        return [name for name in self._names if name not in self._known and (is_any or name in tables)]

    def _bound(self, has_every_key: bool = False) -> Relation:
        def relation(name: str) -> Relation:
            self._names[name] = None
            found = self._known.get(name) or declare(name)
            return with_every_key(found) if has_every_key and name not in self._keyed else found

        if not (results := self._model.results(relation, only_full=True)):
            raise NoStubError
        return results[0]
