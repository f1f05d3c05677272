"""Finds the step by which the head may give a row more often than the base did."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple

from callisto_dagster.impact.rows.subsets import relaxation_of
from callisto_dagster.impact.rows.versions import StudiedScript, only_in
from callisto_dagster.sql import Clause
from callisto_dagster.sql.records.scans import overlap, split_scans
from callisto_dagster.sql.rows.joins import JoinFacts
from callisto_dagster.sql.rows.study import RowStep


class Repeat(NamedTuple):
    clause: Clause | None
    # The clause is one that the base had, and that kept rows from repeating.
    is_removed: bool = False
    # False where the amounts still add up: a finer grouping splits them, and a limit only picks among rows.
    inflates: bool = True


class RepeatFinder:
    def __init__(self, base: StudiedScript, head: StudiedScript) -> None:
        self._base, self._head = base, head
        self._gained, self._lost = only_in(head.steps, base.steps), only_in(base.steps, head.steps)
        self._has_other_steps = any(step.kind != "branch" for step in (*self._gained, *self._lost))

    def first(self) -> Repeat | None:
        return next(self._repeats(), None)

    def _repeats(self) -> Iterator[Repeat]:
        base, head = self._base, self._head
        for step in head.steps:
            if step.join and self._is_new_repeat(step, step.join):
                yield Repeat(head.clause_of(step))
        yield from (Repeat(head.clause_of(step)) for step in self._gained if step.copies_rows)
        for step in self._lost:
            if step.grain is not None and not any(_covers(one, step) for one in self._gained):
                finer = next((one for one in self._gained if one.grain and one.kind == step.kind), None)
                clause = head.clause_of(finer) if finer else base.clause_of(step)
                yield Repeat(clause, finer is None, inflates=step.kind != "grouping")
        repeating = {table for join in head.joins if join.repeats_left for table in join.right}
        for clause in filter(None, map(base.clause_of, self._loosened())):
            if any(source.table in repeating for source in clause.columns):
                yield Repeat(clause, is_removed=True)
        if self._reads_without_key():
            yield Repeat(None)
        # A limit may have cut off some of a row's copies, and other rows now reach it.
        if self._has_other_steps and any(step.kind == "limit" for step in base.steps):
            copying = (one for one in head.steps if one.copies_rows or (one.join and one.join.repeats_left))
            yield from (Repeat(head.clause_of(step), inflates=False) for step in copying)

    def _reads_without_key(self) -> bool:
        """Whether a table with a unique key gives way to one with the same origin and no such key."""
        before, after = self._base.inputs, self._head.inputs
        dropped = [before[name] for name in before.keys() - after.keys() if before[name].keys]
        added = [after[name] for name in after.keys() - before.keys() if not after[name].keys]
        has_new_key = any(step.grain is not None for step in self._gained)
        scans = [[split_scans(one.rows).scans or frozenset() for one in side] for side in (dropped, added)]
        return not has_new_key and any(overlap(old, new) for old, new in product(*scans))

    def _is_new_repeat(self, step: RowStep, join: JoinFacts) -> bool:
        if join.rows in self._base.study.filtered_rows.values():
            return False
        known = set(self._base.reads)
        if join.repeats_right and join.left - known and join.right <= known:
            return True  # A new table stands on the left of the rows that the base had.
        if not join.repeats_left:
            return False
        before, now = (
            [one for one in side.joins if one.repeats_left and one.right == join.right]
            for side in (self._base, self._head)
        )
        rows = {one.right_rows for one in before if one.conditions <= join.conditions}
        if not rows:
            return True
        if len(now) > len(before):  # One more join to these tables repeats: a new one, else the last.
            new = [one for one in self._gained if one.join in now]
            if step in new or (not new and join is now[-1]):
                return True
        if join.right_rows in rows or self._is_inherited(join):
            return False
        return self._unfiltered_rows.get(id(step.node)) not in rows

    def _is_inherited(self, join: JoinFacts) -> bool:
        """Whether the joined rows differ through an input, whose own edit is reported on that input."""
        before, after = self._base.inputs, self._head.inputs
        tables = join.right & before.keys() & after.keys()
        return not self._has_other_steps and any(before[name].rows != after[name].rows for name in tables)

    @cached_property
    def _unfiltered_rows(self) -> dict[int, str]:
        """The rows on the right of each join, had the edit not dropped some."""
        relaxation = relaxation_of([step for step in self._gained if not step.join], self._lost)
        steps = self._head.relaxed(relaxation).steps
        return {id(step.node): relaxation.unmarked(step.join.right_rows) for step in steps if step.join}

    def _loosened(self) -> Iterator[RowStep]:
        """The base's conditions and inner joins that let fewer rows through than what replaces them."""
        tightened = set(relaxation_of(self._gained, self._lost).loosened.values())
        kept = {(join.shape, join.right, join.conditions) for join in self._head.joins}
        for step in self._lost:
            if step.test and step.test.fp not in tightened and not step.is_in_join:
                yield step
        for step in self._base.steps:
            join = step.join
            picks_rows = join and join.shape == "INNER" and not join.repeats_left
            if join and picks_rows and (join.shape, join.right, join.conditions) not in kept:
                yield step


def _covers(gained: RowStep, lost: RowStep) -> bool:
    """Whether a new step leaves one row for keys that are no finer than those of the lost one."""
    if gained.grain is None or lost.grain is None:
        return False
    if gained.kind == lost.kind == "grouping" and gained.grain.isdisjoint(lost.grain):
        return len(gained.grain) <= len(lost.grain) or not lost.grain  # No old key is left to repeat.
    return not lost.grain or (bool(gained.grain) and gained.grain <= lost.grain)
