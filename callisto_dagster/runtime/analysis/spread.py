"""One metric on two sides of a change: its medians, and whether the difference is more than noise."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import log, sqrt
from statistics import median

from callisto_dagster.model.runtime import Direction, Metric, MetricChange, Spread
from callisto_dagster.model.tables.runtime import ExecutionRow
from callisto_dagster.runtime.executions.environments import without_environment
from callisto_dagster.runtime.executions.measures import ATTRIBUTION, EVENT_TIMES

# A metric and, for `records_read`, the dataset that was read.
Figure = tuple[Metric, str | None]
# By the source of the figure: each execution that reported one metric, with its value.
Samples = dict[str, list[tuple[ExecutionRow, float]]]

_ORDER = ("duration_ms", "rows_returned", "bytes_returned", "bytes_scanned", "records_read", "credits")

_SAME, _MIN_CHANGE = log(1.02), log(1.1)
_SHORTEST_CHANGE_MS = 1000
# How many runs on each side, nearest to the change, decide its direction.
_NEAREST = 10
# Run-to-run noise on a log scale: what is assumed when there are too few runs, and the lower bound.
_ASSUMED_NOISE = {"duration_ms": 0.2, "credits": 0.2}
_MIN_NOISE = {"duration_ms": 0.03, "credits": 0.03}


def samples(runs: Sequence[ExecutionRow]) -> dict[Figure, Samples]:
    found: dict[Figure, Samples] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for figure, source, value in _figures(run):
            if source and value is not None:
                found[figure][source].append((run, value))
    return dict(found)


def _figures(run: ExecutionRow) -> Iterator[tuple[Figure, str | None, float | None]]:
    yield ("duration_ms", None), run.duration_source, run.duration_ms
    if run.duration_source != EVENT_TIMES:
        yield ("duration_ms", None), EVENT_TIMES, run.wall_ms
    yield ("rows_returned", None), run.rows_source, run.rows_returned
    yield ("bytes_returned", None), run.bytes_source, run.bytes_returned
    yield ("bytes_scanned", None), run.scanned_source, run.bytes_scanned
    for read in run.records_read:
        yield ("records_read", read.dataset), run.records_source, read.records
    yield ("credits", None), ATTRIBUTION, run.credits


def metric_changes(
    before: Sequence[ExecutionRow], after: Sequence[ExecutionRow], comparable: bool
) -> list[MetricChange]:
    """One entry for each figure that either side reports. Both sides are successful runs in time order."""
    old, new = samples(before), samples(after)
    renamed = _production_names(old, new)
    new = {renamed.get(figure, figure): found for figure, found in new.items()}
    figures = sorted(old.keys() | new.keys(), key=lambda figure: (_ORDER.index(figure[0]), figure[1] or ""))
    return [_change(figure, old.get(figure, {}), new.get(figure, {}), comparable) for figure in figures]


def _production_names(old: dict[Figure, Samples], new: dict[Figure, Samples]) -> dict[Figure, Figure]:
    """A preview may read its own copy of a source. Maps each such copy to the table that production reads."""
    renamed = {}
    for figure in new.keys() - old.keys():
        name = figure[1] or ""
        is_copy = without_environment(name) != name.lower()
        table = name.lower().rpartition(".")[2]
        alike = [
            other
            for other in old.keys() - new.keys()
            if other[1]
            and (other[1].lower() == name.lower() or (is_copy and other[1].lower().endswith(f".{table}")))
        ]
        if len(alike) == 1:
            renamed[figure] = alike[0]
    return renamed


def _change(figure: Figure, old: Samples, new: Samples, comparable: bool) -> MetricChange:
    shared = {source: old[source] + new[source] for source in old.keys() & new.keys()}
    if not (comparable and shared):
        return MetricChange(*figure, _spread(old, _best(old)), _spread(new, _best(new)))
    source = _best(shared)
    medians = [median(value for _, value in side[source]) for side in (old, new)]
    direction = _direction(
        figure[0], *([_less_queue_time(figure[0], *one) for one in side[source]] for side in (old, new))
    )
    ratio = round(medians[1] / medians[0], 4) if medians[0] else None
    if direction in ("higher", "lower") and (medians[1] > medians[0]) != (direction == "higher"):
        direction = "unclear"
    if abs(_log(medians[1]) - _log(medians[0])) < _SAME:
        direction = "same"
    return MetricChange(*figure, _spread(old, source), _spread(new, source), ratio, direction)


def _best(found: Samples) -> str:
    def rank(source: str) -> tuple[bool, bool, int, str]:
        return source.startswith("Snowflake"), source != EVENT_TIMES, len(found[source]), source

    return max(found, key=rank, default="")


def _spread(found: Samples, source: str) -> Spread | None:
    values = [value for _, value in found.get(source, ())]
    if not values:
        return None
    middle = median(values)
    return Spread(
        int(middle) if middle == int(middle) else middle, min(values), max(values), len(values), source
    )


def _less_queue_time(metric: Metric, run: ExecutionRow, value: float) -> float:
    """A change is not to blame for time spent in a queue."""
    return max(value - (run.queued_ms or 0), 0) if metric == "duration_ms" else value


def _log(value: float) -> float:
    return log(max(value, 1e-9))


def _direction(metric: Metric, before: Sequence[float], after: Sequence[float]) -> Direction:
    if metric == "duration_ms" and abs(median(after) - median(before)) < _SHORTEST_CHANGE_MS:
        return "unclear"
    old, new = [_log(value) for value in before], [_log(value) for value in after]
    # Steady growth moves the medians of two long-lived versions apart, but not the runs around the change.
    near_old, near_new = old[-_NEAREST:], new[:_NEAREST]
    shift, near_shift = median(new) - median(old), median(near_new) - median(near_old)
    noise = _noise(metric, near_old, near_new)
    needed = max(_MIN_CHANGE, 2 * noise, 3.5 * noise * sqrt(1 / len(near_old) + 1 / len(near_new)))
    # A weekly or month-end peak is part of the job's own spread, though most runs are far from it.
    usual = sorted(old[-4 * _NEAREST :])
    trim = len(usual) // 10 + (len(usual) >= 5)
    inside = usual[trim] <= median(near_new) <= usual[-1 - trim]
    if shift * near_shift <= 0 or abs(near_shift) < needed or abs(shift) < _MIN_CHANGE or inside:
        return "unclear"
    return "higher" if shift > 0 else "lower"


def _noise(metric: Metric, old: Sequence[float], new: Sequence[float]) -> float:
    """The standard deviation of one run on a log scale, estimated so that outliers do not count."""
    deviations = [abs(value - median(side)) for side in (old, new) if len(side) >= 3 for value in side]
    if not deviations:
        spans = [max(side) - min(side) for side in (old, new)]
        return max(_ASSUMED_NOISE.get(metric, 0.04), *spans)
    return max(1.4826 * median(deviations) * (1 + 1 / len(deviations)), _MIN_NOISE.get(metric, 0))
