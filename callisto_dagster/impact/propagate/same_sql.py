"""Finds the edited models that bring no new SQL, such as the readers of a model that gets another alias.

Like an unedited model, such a one cannot use its inputs' types in a new way, so it may be given stubs.
"""

import re
from collections.abc import Sequence

from callisto_dagster.impact.propagate.writer_index import BASE, HEAD
from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.code import Rendering
from callisto_dagster.model.spelling import name_tail

_QUOTES = re.compile(r'["`]')
_LAST_TWO_PARTS = re.compile(r'(?<![\w"`])["`]?\w++["`]?\.["`]?\w++["`]?+(?!\.)')
_ONLY_NAMES = re.compile(r'[\w\s,."`]*')


class SameSql:
    def __init__(self, edited: Sequence[tuple[int, Unit]]) -> None:
        self._base, self._head = (
            {unit.id: unit for on, unit in edited if on == side and isinstance(unit, ModelUnit)}
            for side in (BASE, HEAD)
        )
        both = [(self._base[id], after) for id, after in self._head.items() if id in self._base]
        moves = [(before, after) for before, after in both if before.writes != after.writes]
        # The table that a model had at the base, by the one that it has at the head.
        self.moved = {after.writes[0]: before.writes[0] for before, after in moves}
        self._new_names = {before.definition.target: after.definition.target for before, after in moves}
        same = {id for id in self._base if self._brings_no_sql(id)}
        others = (unit for _, unit in edited if not (isinstance(unit, ModelUnit) and unit.id in same))
        # Those of the edited tables that only such models write.
        self.tables = {table for _, unit in edited for table in unit.writes}
        self.tables.difference_update(table for unit in others for table in unit.writes)

    def _brings_no_sql(self, id: str) -> bool:
        before, after = self._base[id], self._head.get(id)
        if after is None or (after.plain_rendering and not after.plain_rendering.variants):
            return True
        # A contract compares types, and tagged data is followed into a new table from all of its upstream.
        if after.definition.contract or before.writes != after.writes:
            return False
        if not (before.plain_rendering and after.plain_rendering):
            return False
        names = ((old, self._new_names.get(old)) for old in before.definition.depends_on)
        moves = [(old, new) for old, new in names if new]
        old = _logic(before.plain_rendering, [name for name, _ in moves])
        return old == _logic(after.plain_rendering, [name for _, name in moves])


def _logic(rendering: Rendering, moved: Sequence[str]) -> object:
    """Its SQL, with a number in place of each of these tables. A check that only lists names is left out."""
    places = {_QUOTES.sub("", name_tail(name, 2)).lower(): place for place, name in enumerate(moved)}

    def numbered(found: re.Match[str]) -> str:
        place = places.get(_QUOTES.sub("", found[0]).lower())
        return found[0] if place is None else f"\0{place}"

    texts = [
        (variant.mode, _LAST_TWO_PARTS.sub(numbered, variant.sql) if places else variant.sql)
        for variant in rendering.variants
        if not (variant.mode == "check" and _ONLY_NAMES.fullmatch(variant.sql))
    ]
    return texts, rendering.branches
