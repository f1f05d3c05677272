"""A change that nobody has written yet: "what if this column were dropped?"."""

from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from callisto_dagster.impact.units.unit import Output, TableLookup, Unit
from callisto_dagster.model.names import Dataset
from callisto_dagster.sql import Relation, declare, gone


@dataclass(frozen=True)
class HypotheticalChange:
    """`drop` with no column drops the dataset. `to` is the new name or the new type."""

    action: Literal["drop", "rename", "retype"]
    dataset: Dataset
    column: str | None = None
    to: str | None = None


class HypotheticalEdit(Unit):
    differs = True

    def __init__(self, hypothesis: HypotheticalChange, table: str) -> None:
        self.id = self.name = "supposition"
        self.writes = (table,)
        self._hypothesis = hypothesis

    def run(self, lookup: TableLookup) -> list[Output]:
        (table,) = self.writes
        return [Output(self, table, self._applied(lookup.relation(table)), code=repr(self._hypothesis))]

    def _applied(self, relation: Relation) -> Relation:
        action, name, to = self._hypothesis.action, self._hypothesis.column, self._hypothesis.to
        old = relation.column(name) if name else None
        if name is None or old is None:
            return gone(relation.name)
        inside = [column.name for column in relation.columns if column.name.startswith(name + ".")]
        columns = relation.columns if old in relation.columns else (*relation.columns, old)
        if action == "retype":
            (typed,) = declare(relation.name, [(name, to)], seed=old.value).columns
            new = old if typed.declared == old.declared else typed
        else:
            new = replace(old, name=to or name)
        relation = replace(
            relation, columns=tuple(new if column is old or column == old else column for column in columns)
        )
        return relation if action == "retype" else relation.lacking([name, *inside])
