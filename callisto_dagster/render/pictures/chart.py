"""A regression as a picture: each run's figure, the versions, and the levels on either side of the step."""

from collections.abc import Callable
from datetime import datetime
from itertools import pairwise
from math import floor, log10
from textwrap import shorten
from xml.etree.ElementTree import Element, tostring

from callisto_dagster.model.code_spans import unmarked
from callisto_dagster.model.runtime import METRIC_LABELS
from callisto_dagster.model.tables.runtime import RegressionRow
from callisto_dagster.render.blocks.figures import cause_words, figure, ratio_words
from callisto_dagster.render.pictures.plot import add, label, sheet

_WIDTH, _HEIGHT = 720, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 700, 84, 250
# A run above this multiple of the new level is drawn at the top edge, so that it cannot flatten the rest.
_TALLEST = 2.0
_LABEL_WIDTH = 34


def regression_chart(regression: RegressionRow) -> str:
    root = sheet(_WIDTH, _HEIGHT, regression.job_name, summary(regression))
    label(root, _step_words(regression), 16, 40)
    label(root, shorten(unmarked(cause_words(regression)), 115, placeholder="…"), 16, 56)

    first, last = regression.points[0].at, regression.points[-1].at
    tick = _tick(
        min(max(point.value for point in regression.points), _TALLEST * regression.after), regression
    )

    def across(at: datetime) -> float:
        return _LEFT + 8 + (_RIGHT - _LEFT - 16) * ((at - first) / (last - first) if last > first else 0.5)

    def down(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * min(value / (4 * tick), 1)

    for level in (step * tick for step in range(5)):
        add(root, "line", "rule", x1=_LEFT, x2=_RIGHT, y1=down(level), y2=down(level))
        label(root, figure(regression.metric, level) if level else "0", _LEFT - 8, down(level) + 4, "end")
    _draw_versions(root, regression, across)
    _draw_runs(root, regression, across, down)
    label(root, f"{first:%Y-%m-%d}", _LEFT, _BOTTOM + 18)
    label(root, f"{last:%Y-%m-%d}", _RIGHT, _BOTTOM + 18, "end")
    return tostring(root, encoding="unicode")


def summary(regression: RegressionRow) -> str:
    return f"{regression.job_name}. {_step_words(regression)}. {cause_words(regression)}"


def _step_words(row: RegressionRow) -> str:
    levels = f"{figure(row.metric, row.before)} to {figure(row.metric, row.after)}"
    return f"{METRIC_LABELS[row.metric]}: {levels} ({ratio_words(row.ratio)}) on {row.started_at:%Y-%m-%d}"


def _tick(highest: float, regression: RegressionRow) -> float:
    """A round step for the four ticks of the axis. For a long duration it is round in minutes or hours."""
    unit = 1
    if regression.metric == "duration_ms":
        unit = next(length for length in (3_600_000, 60_000, 1) if highest >= 3 * length or length == 1)
    power = 10.0 ** floor(log10(highest / 4 / unit))
    return unit * next(
        n * power for n in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 20) if 4 * n * power * unit >= highest
    )


def _draw_versions(root: Element, regression: RegressionRow, across: Callable[[datetime], float]) -> None:
    starts = [(float(_LEFT), regression.points[0].version)]
    for old, new in pairwise(regression.points):
        if old.version != new.version:
            x = (across(old.at) + across(new.at)) / 2
            add(root, "line", "version", x1=x, x2=x, y1=_TOP - 16, y2=_BOTTOM)
            starts.append((x, new.version))
    for (x, version), (following, _) in pairwise([*starts, (_WIDTH + 8, 0)]):
        if following - x >= _LABEL_WIDTH:
            label(root, f"v{version}", x + 4, _TOP - 6)


def _draw_runs(
    root: Element, row: RegressionRow, across: Callable[[datetime], float], down: Callable[[float], float]
) -> None:
    before = [point for point in row.points if point.at < row.started_at]
    after = row.points[len(before) :]
    sides = (("old", before, before[-14:], row.before), ("new", after, after[:14], row.after))
    for tone, points, near, level in sides:
        if near:
            start, end, y = across(near[0].at), across(near[-1].at), down(level)
            add(root, "line", f"level {tone}", x1=start, x2=end, y1=y, y2=y)
        for point in points:
            add(root, "circle", tone, cx=across(point.at), cy=down(point.value), r=2.6)
