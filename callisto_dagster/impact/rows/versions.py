"""One script of an edited table on one side, bound again with a `RowStudy`; and how two of them differ."""

from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.impact.units.unit import Rebinding
from callisto_dagster.sql import Clause, Relation
from callisto_dagster.sql.expressions.values import Value
from callisto_dagster.sql.rows.columns import is_total
from callisto_dagster.sql.rows.relaxation import Relaxation
from callisto_dagster.sql.rows.study import RowStep, RowStudy


class StudiedScript:
    def __init__(
        self,
        table: str,
        script: Rebinding,
        replaced: Mapping[str, Relation] | None = None,
        relaxation: Relaxation | None = None,
    ) -> None:
        """`replaced` has the inputs that are to differ from those of the script's own side."""
        self._table, self._script, self._replaced = table, script, replaced
        self.study = RowStudy(relaxation)
        self._bound = script.bind(self.inputs, self.study)
        self.steps, self.reads = self.study.steps, self._bound.reads
        self.joins = [step.join for step in self.steps if step.join]

    def relaxed(self, relaxation: Relaxation) -> "StudiedScript":
        if not (relaxation.left_out or relaxation.loosened):
            return self
        return StudiedScript(self._table, self._script, self._replaced, relaxation)

    @cached_property
    def relation(self) -> Relation | None:
        """The table without the relaxation's mark. None if its fingerprints prove nothing."""
        bound, study = self._bound, self.study
        is_read_again = any(place != len(bound.writes) - 1 for place in study.marked_inserts)
        found = bound.relations.get(self._table)
        if found is None or bound.errors or bound.blind_spots or is_read_again:
            return None
        return replace(found, rows=study.relaxation.unmarked(found.rows))

    @cached_property
    def columns(self) -> dict[str, Value]:
        rel = self.study.written.get(self._table)
        return dict(zip(rel.names, rel.values, strict=True)) if rel else {}

    @property
    def inputs(self) -> dict[str, Relation]:
        return {**self._script.inputs, **(self._replaced or {})}

    def is_total(self, column: str) -> bool:
        return column in self.columns and is_total(self.columns[column])

    def clause_of(self, step: RowStep) -> Clause | None:
        """With the line of the file."""
        clause = self.study.clauses.get(id(step.place))
        return clause and replace(clause, line=self._script.file_line(clause.line))


def only_in(steps: Sequence[RowStep], others: Sequence[RowStep]) -> list[RowStep]:
    """The steps that the other version lacks. Of several alike, those that their neighbours tell are new."""
    ours, theirs = ([(step.kind, step.key) for step in side] for side in (steps, others))
    surplus = Counter(ours) - Counter(theirs)
    matched: set[int] = set()
    if not surplus.keys().isdisjoint(theirs):
        blocks = SequenceMatcher(None, ours, theirs).get_matching_blocks()
        matched = {at for block in blocks for at in range(block.a, block.a + block.size)}
    found = []
    for at, key in enumerate(ours):
        if surplus[key] and at not in matched:
            surplus[key] -= 1
            found.append(steps[at])
    return found
