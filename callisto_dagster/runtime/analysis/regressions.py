"""Finds and ranks lasting rises in what production jobs cost."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from math import log, sqrt
from statistics import fmean, median
from typing import NamedTuple

import polars as pl

from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import Metric
from callisto_dagster.model.tables.runtime import ChartPoint, RegressionRow
from callisto_dagster.runtime.analysis.causes import CauseFinder, Rise
from callisto_dagster.runtime.analysis.change_points import ChangePoint, find_change_points
from callisto_dagster.runtime.analysis.series import MEDIAN_SHARE, MIN_RISE, rising_series

# Runs on each side of a change point: for its medians, and for its chart.
_MEDIAN_RUNS, _CHART_RUNS = 14, 30
# Rises in two metrics are one regression when they are within this many runs of each other.
_SAME_STEP_RUNS = 3
_OUTLIER_RUNS = 2


class _Series(NamedTuple):
    job_namespace: str
    job_name: str
    metric: Metric
    source: str
    times: list[datetime]
    versions: list[int]
    values: list[float]
    levels: list[float]
    noise: float


class _Found(NamedTuple):
    rise: Rise
    ongoing: bool
    points: list[ChartPoint]
    span: tuple[datetime, datetime]


def find_regressions(
    runs: pl.DataFrame, causes_of: Callable[[Collection[Job]], CauseFinder], ratio: float
) -> list[RegressionRow]:
    """`runs` is what `everyday_runs` returns. Ongoing regressions come first, then the steepest."""
    by_job: dict[Job, list[_Found]] = defaultdict(list)
    for series in map(_Series._make, rising_series(runs, ratio).iter_rows()):
        for found in _rises(series, ratio):
            by_job[found.rise.job].append(found)
    if not by_job:
        return []
    causes = causes_of(by_job.keys())
    rows = [_row(together, causes) for found in by_job.values() for together in _merged(found)]
    rows.sort(key=lambda row: (not row.ongoing, -row.ratio, row.job_namespace, row.job_name, row.started_at))
    for rank, row in enumerate(rows, 1):
        row.rank = rank
    return rows


def _rises(series: _Series, ratio: float) -> Iterator[_Found]:
    versions = series.versions
    changes = {i for i in range(1, len(versions)) if versions[i] != versions[i - 1]}
    # A busy warehouse slows any run, but it does not make one scan more.
    outliers = 0 if series.metric == "bytes_scanned" else _OUTLIER_RUNS
    for step in find_change_points(series.levels, series.noise, changes, log(ratio), outliers):
        at = step.position
        before = median(series.values[max(step.start, at - _MEDIAN_RUNS) : at])
        after = median(series.values[at : min(step.end, at + _MEDIAN_RUNS)])
        if (
            step.shift > 0
            and after - before >= MIN_RISE[series.metric]
            and after / before >= ratio**MEDIAN_SHARE
        ):
            job = Job(series.job_namespace, series.job_name)
            version = versions[at] if at in changes else None
            near = sorted(
                (i for i in changes if step.start < i < step.end and i != at), key=lambda i: (abs(i - at), i)
            )
            rival = next((versions[i] for i in near[:2] if _is_unsure(series, step, i)), None)
            rise = Rise(
                job, series.metric, series.times[at - 1], series.times[at], before, after, version, rival
            )
            shown = range(max(0, at - _CHART_RUNS), min(len(versions), at + _CHART_RUNS))
            points = [ChartPoint(series.times[i], series.values[i], versions[i]) for i in shown]
            span = series.times[at - _SAME_STEP_RUNS], series.times[at + _SAME_STEP_RUNS - 1]
            yield _Found(rise, _lasts(series, step), points, span)


def _is_unsure(series: _Series, step: ChangePoint, other: int) -> bool:
    """Whether the change point could as well be at `other`, as the runs between fit either level."""
    old = median(series.levels[step.start : step.position])
    between = series.levels[min(other, step.position) : max(other, step.position)]
    level_otherwise = old + (0 if other > step.position else step.shift)
    return abs(fmean(between) - level_otherwise) < 3.5 * series.noise / sqrt(len(between))


def _lasts(series: _Series, step: ChangePoint) -> bool:
    old = median(series.levels[step.start : step.position])
    return median(series.levels[step.position :][-5:]) - old > step.shift / 2


def _merged(found: Sequence[_Found]) -> list[list[_Found]]:
    """Groups one job's rises by time. Each group starts with its most reliable metric."""
    groups: list[list[_Found]] = []
    for one in sorted(found, key=lambda one: (list(MIN_RISE).index(one.rise.metric), one.rise.started_at)):
        for group in groups:
            first = group[0]
            other_change = (
                None not in (one.rise.version, first.rise.version) and one.rise.version != first.rise.version
            )
            if first.span[0] <= one.rise.started_at <= first.span[1] and not other_change:
                group.append(one)
                break
        else:
            groups.append([one])
    return groups


def _row(together: Sequence[_Found], causes: CauseFinder) -> RegressionRow:
    first = together[0]
    rise, finding = first.rise, causes.explain(first.rise)
    version = finding.version
    return RegressionRow(
        rank=0,
        job_namespace=rise.job.namespace,
        job_name=rise.job.name,
        metric=rise.metric,
        other_metrics=sorted({one.rise.metric for one in together} - {rise.metric}),
        started_at=rise.started_at,
        before=rise.before,
        after=rise.after,
        ratio=round(rise.after / rise.before, 3),
        ongoing=first.ongoing,
        cause=finding.cause,
        reason=finding.reason,
        cause_namespace=version.job_namespace if version else None,
        cause_name=version.job_name if version else None,
        version=version.version if version else None,
        commit=version.commit if version else None,
        repository=version.repository if version else None,
        pull_request=version.pull_request if version else None,
        points=first.points,
    )
