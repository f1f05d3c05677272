"""Keeps a binding by its text and its inputs, so that a later review need not parse the SQL."""

from collections.abc import Callable, Container

from msgspec.structs import replace

from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.sql import Bound, Relation

# An empty name stands for the table that a bare SELECT fills.
Lookup = Callable[[str], Relation]


class _Watched:
    """Notes whether the binder has asked it anything."""

    def __init__(self, names: Container[str]) -> None:
        self._names, self.was_asked = names, False

    def __contains__(self, name: object) -> bool:
        self.was_asked = True
        return name in self._names


class KeptBinding:
    def __init__(self, cache: Cache, statements: ParsedSql, target: str) -> None:
        self._cache, self._statements, self._target = cache, statements, target
        self._key = cache_key("names in SQL", statements.key, target)

    def find(self, lookup: Lookup) -> Bound | None:
        """It looks up the same names as binding would."""
        names = self._cache.get(self._key, list[tuple[str, bytes]])
        if names is None:
            return None
        inputs = {}
        for name, body in names:
            inputs[name] = lookup(name)
            if _body_key(inputs[name]) != body:  # so the names after it may be others
                return None
        bound = self._cache.get(self._with(inputs), Bound)
        return bound and _copy(bound)

    def bind(self, lookup: Lookup, bound_per_call: Container[str]) -> Bound:
        """A binding that depends on how other scripts call a procedure is not kept."""
        asked: dict[str, Relation] = {}
        target, calls = None if self._statements.names_its_tables else self._target, _Watched(bound_per_call)

        def noted(written: str) -> Relation:
            name = "" if written == target else written
            return asked.setdefault(name, lookup(name))

        bound = self._statements.bind(noted, target, bound_per_call=calls)
        if self._statements.may_be_kept and not calls.was_asked:
            names = [(name, _body_key(relation)) for name, relation in asked.items()]
            self._statements.keep(self._with(asked), _copy(bound))
            self._cache.put(self._key, names, *self._statements.quoted_texts)
        return bound

    def _with(self, inputs: dict[str, Relation]) -> bytes:
        return cache_key("binding", self._key, inputs)


def _body_key(relation: Relation) -> bytes:
    """Empty for a plain table. A function's body names more tables, and so does a policy."""
    bodies = relation.definitions, relation.constraints.policies
    return cache_key("body", bodies) if any(bodies) else b""


def _copy(bound: Bound) -> Bound:
    """Callers add to the errors."""
    return replace(bound, errors=list(bound.errors))
