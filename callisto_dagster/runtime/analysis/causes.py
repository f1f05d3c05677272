"""Why a job's cost stepped up: its own code, a job upstream, more input, or another warehouse."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from math import log
from statistics import median, mode
from typing import NamedTuple

import polars as pl

from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import Cause, Metric
from callisto_dagster.model.tables.runtime import JobVersionRow
from callisto_dagster.runtime.executions.jobs import JOB

# Runs compared on each side: a week of daily runs, so that weekday effects cancel out.
_RUNS = 7
_GROWN = 1.2
# Input growth explains a rise in cost if it is at least this share of the rise, on a log scale.
_EXPLAINING_SHARE = 0.7
_MAX_HOPS = 10


class Rise(NamedTuple):
    job: Job
    metric: Metric
    # The last run at the old level, and the first at the new.
    last_before: datetime
    started_at: datetime
    before: float
    after: float
    # The job's own version, if that changed here.
    version: int | None
    # Another version of the job, deployed a few runs away, that fits the figures as well.
    rival: int | None


class Diagnosis(NamedTuple):
    cause: Cause
    reason: str
    version: JobVersionRow | None = None


class _Upstream(NamedTuple):
    job: Job
    # The ratio by which its output grew. None if it reports no size, as for a view.
    growth: float | None
    version: JobVersionRow | None


class CauseFinder:
    """Explains a rise in cost from the runs of the job and of the jobs that write its inputs."""

    def __init__(
        self, runs: pl.DataFrame, versions: Iterable[JobVersionRow], feeders: Mapping[Job, Collection[Job]]
    ) -> None:
        self._runs, self._feeders = runs, feeders
        self._versions = {(Job(v.job_namespace, v.job_name), v.version): v for v in versions}
        spans = runs.with_row_index().group_by(JOB).agg(pl.col("index").min(), pl.len())
        self._spans = {
            Job(namespace, name): (start, length) for namespace, name, start, length in spans.iter_rows()
        }

    def explain(self, rise: Rise) -> Diagnosis:
        runs = self._runs_of(rise.job)
        cut = runs["started_at"].search_sorted(rise.last_before, side="right")
        before, after = runs.head(cut).tail(_RUNS), runs.slice(cut, _RUNS)
        sizes = [mode(side["warehouse_size"].drop_nulls().to_list() or [None]) for side in (before, after)]
        if rise.metric != "bytes_scanned" and all(sizes) and sizes[0] != sizes[1]:
            return Diagnosis("warehouse_change", f"Its warehouse went from {sizes[0]} to {sizes[1]}.")
        upstream = self._upstream(rise)
        grown = [one for one in upstream if one.growth and one.growth >= _GROWN]
        enough = _EXPLAINING_SHARE * log(rise.after / rise.before)
        if rise.version is not None and not self._input_explains(rise, grown, enough):
            doubt = f", or else with v{rise.rival}: the figures fit both" if rise.rival else ""
            own = self._versions[rise.job, rise.version]
            return Diagnosis("code_change", f"It began with v{rise.version}{doubt}.", own)
        # Blame the change furthest upstream: jobs nearer by may only have passed the growth on.
        changed = [one for one in grown[::-1] + [u for u in upstream if u.growth is None] if one.version]
        if changed and (version := changed[0].version):
            effect = f", which writes {changed[0].growth:.1f}x as much" if changed[0].growth else ""
            reason = f"It began with v{version.version} of `{version.job_name}`{effect}."
            return Diagnosis("upstream_change", reason, version)
        if grown:
            first = grown[-1]
            reason = f"`{first.job.name}` writes {first.growth:.1f}x as much, with no change to its code."
            return Diagnosis("input_growth", reason)
        return _own_growth(before, after) or Diagnosis(
            "unexplained", "Neither its code nor the size of its input is known to have changed."
        )

    def _input_explains(self, rise: Rise, grown: Collection[_Upstream], enough: float) -> bool:
        """Whether a new version merely coincides with more input."""
        direct = self._feeders.get(rise.job, ())
        return any(one.job in direct and log(one.growth or 1) >= enough for one in grown)

    def _runs_of(self, job: Job) -> pl.DataFrame:
        return self._runs.slice(*self._spans.get(job, (0, 0)))

    def _upstream(self, rise: Rise) -> list[_Upstream]:
        """Nearest first. The search stops at a job whose output is known not to have grown."""
        found: list[_Upstream] = []
        seen, level = {rise.job}, [rise.job]
        for _ in range(_MAX_HOPS):
            jobs = sorted({feeder for job in level for feeder in self._feeders.get(job, ())} - seen)
            seen.update(jobs)
            looked_at = [self._look_at(job, rise) for job in jobs]
            found += looked_at
            level = [one.job for one in looked_at if one.growth is None or one.growth >= _GROWN]
        return found

    def _look_at(self, job: Job, rise: Rise) -> _Upstream:
        runs = self._runs_of(job)
        # Find this job's latest run as of the last run before the rise, and as of the first run after it.
        old, new = (
            runs["started_at"].search_sorted(at, side="right") for at in (rise.last_before, rise.started_at)
        )
        if not 0 < old < new:
            return _Upstream(job, 1.0, None)
        before, after = runs.head(old).tail(_RUNS), runs.slice(new - 1, _RUNS)
        growths = [_growth(before[name], after[name]) for name in ("rows_returned", "bytes_returned")]
        number = after["version"][0]
        version = self._versions[job, number] if number != before["version"][-1] else None
        return _Upstream(job, max(filter(None, growths), default=None), version)


def _growth(before: pl.Series, after: pl.Series) -> float | None:
    old, new = before.drop_nulls().to_list(), after.drop_nulls().to_list()
    return float(median(new) / median(old)) if old and new and median(old) else None


def _own_growth(before: pl.DataFrame, after: pl.DataFrame) -> Diagnosis | None:
    for name, verb, noun in (("records", "reads", "records"), ("rows_returned", "returns", "rows")):
        growth = _growth(before[name], after[name])
        if growth and growth >= _GROWN:
            return Diagnosis("input_growth", f"With the same code it {verb} {growth:.1f}x the {noun}.")
    return None
