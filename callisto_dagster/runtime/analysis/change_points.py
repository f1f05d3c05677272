"""Finds lasting shifts in the level of one series, preferring to place each where a new version began."""

from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from math import sqrt
from typing import NamedTuple

# The most and the fewest runs on each side that a change point is judged by.
WINDOW, MIN_RUNS = 20, 3
# Score thresholds. Away from a new version every run is a candidate, so the evidence must be stronger.
SURE_AT_CHANGE, SURE_ELSEWHERE, _MIN_RUNS_ELSEWHERE = 3.5, 6.0, 5
# A change point moves to a nearby new version if its squared score drops by no more than this.
_SCORE_TOLERANCE = 9.0
_ROUNDS = 3
# The least sum of squared positions to fit a trend to: about two segments of ten runs.
_ENOUGH_FOR_GROWTH = 150


class ChangePoint(NamedTuple):
    """The runs from `start` to `position` are at the old level, and those from there to `end` at the new."""

    start: int
    position: int
    end: int
    shift: float


def find_change_points(
    levels: Sequence[float], noise: float, changes: Collection[int], min_shift: float, outliers: int
) -> list[ChangePoint]:
    """Shifts up and down, in order, after removing the trend. `changes` are where versions begin.

    Up to `outliers` runs next to a new version may be slow or fast by chance without moving the shift.
    """
    # A trend looks like shifts and a shift like a trend, so estimate each in turn, given the other.
    edges, steps = [0, *sorted(changes), len(levels)], []
    for _ in range(_ROUNDS):
        growth = _growth(levels, edges)
        flat = (level - growth * position for position, level in enumerate(levels))
        steps = _ChangePointFinder([0.0, *accumulate(flat)], noise, changes, min_shift, outliers).steps()
        earlier, edges = edges, [0, *(step.position for step in steps), len(levels)]
        if edges == earlier:
            break
    return steps


def _growth(levels: Sequence[float], edges: Sequence[int]) -> float:
    """The one slope that best fits all the stretches between the edges, each at its own level."""
    together = spread = 0.0
    for start, end in pairwise(edges):
        middle = (start + end - 1) / 2
        together += sum((position - middle) * levels[position] for position in range(start, end))
        spread += ((end - start) ** 3 - (end - start)) / 12
    return together / spread if spread >= _ENOUGH_FOR_GROWTH else 0.0


class _ChangePointFinder(NamedTuple):
    sums: Sequence[float]
    noise: float
    changes: Collection[int]
    min_shift: float
    outliers: int

    def steps(self) -> list[ChangePoint]:
        cuts, spans = [], [(0, len(self.sums) - 1)]
        while spans:
            start, end = spans.pop()
            if (cut := self.best_cut(start, end)) is not None:
                cuts.append(cut)
                spans += [(start, cut), (cut, end)]
        # A false cut shortens its neighbours' windows, so remove the weakest and score the others again.
        edges = [0, *sorted(cuts), len(self.sums) - 1]
        while True:
            steps = [self.step(*edges[i - 1 : i + 2]) for i in range(1, len(edges) - 1)]
            if not (weak := [step for step in steps if not self.is_real(step)]):
                return steps
            edges.remove(min(weak, key=self._score).position)

    def step(self, start: int, position: int, end: int) -> ChangePoint:
        return self._between(max(start, position - WINDOW), position, min(end, position + WINDOW))

    def _between(self, start: int, position: int, end: int) -> ChangePoint:
        sums = self.sums
        before = (sums[position] - sums[start]) / (position - start)
        return ChangePoint(start, position, end, (sums[end] - sums[position]) / (end - position) - before)

    def _score(self, step: ChangePoint) -> float:
        error = self.noise * sqrt(1 / (step.position - step.start) + 1 / (step.end - step.position))
        return abs(step.shift) / error

    def is_real(self, step: ChangePoint, share: float = 1) -> bool:
        at_change = step.position in self.changes
        enough = min(step.position - step.start, step.end - step.position) >= (
            MIN_RUNS if at_change else _MIN_RUNS_ELSEWHERE
        )
        sure = self._score(step) >= share * (SURE_AT_CHANGE if at_change else SURE_ELSEWHERE)
        return enough and sure and abs(step.shift) >= share * self.min_shift

    def best_cut(self, start: int, end: int) -> int | None:
        steps = [self.step(start, at, end) for at in range(start + MIN_RUNS, end - MIN_RUNS + 1)]
        # A short-lived rise scores low until the fall after it is cut off, so the threshold is lower here.
        likely = [step for step in steps if self.is_real(step, share=0.4)]
        if not likely:
            return None
        best = max(likely, key=self._score)
        rivals = [
            self._between(best.start, p, best.end)
            for p in range(best.start + MIN_RUNS, best.end - MIN_RUNS + 1)
        ]
        top = max(rivals, key=self._score)
        at_changes = [step for step in rivals if step.position in self.changes and step.shift * top.shift > 0]
        close = [
            step
            for step in at_changes
            if self._score(top) ** 2 - self._score(step) ** 2 <= _SCORE_TOLERANCE
            or abs(step.position - top.position) <= self.outliers
        ]
        cut = max(close, key=self._score, default=top)
        return cut.position if self._score(cut) >= SURE_AT_CHANGE else None
