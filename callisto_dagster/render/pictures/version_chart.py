"""A job's versions as a picture: a column of bars for each metric, and a row for each version."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, tostring

from callisto_dagster.model.runtime import METRIC_LABELS, History, Metric, VersionEntry
from callisto_dagster.render.blocks.figures import figure
from callisto_dagster.render.pictures.plot import add, label, sheet

MAX_VERSIONS = 12

_METRICS: tuple[Metric, ...] = (
    "duration_ms", "rows_returned", "bytes_returned", "bytes_scanned", "records_read",
)  # fmt: skip
_COSTS = ("duration_ms", "bytes_scanned")
_LEFT, _TOP, _PANEL, _BAR, _ROW = 140, 58, 148, 76, 20


def version_chart(history: History) -> str:
    """The newest version is on top. A preview's bars are pale, and a clear rise in a cost is red."""
    entries = history.versions[::-1][:MAX_VERSIONS]
    width, height = _LEFT + _PANEL * len(_METRICS), _TOP + _ROW * len(entries) + 8
    root = sheet(width, height, history.job.name, f"The medians of each version of {history.job.name}")
    for row, entry in enumerate(entries):
        label(root, _name(entry), 16, _TOP + row * _ROW + 11, "ink")
    for place, metric in enumerate(_METRICS):
        _draw_panel(root, entries, metric, _LEFT + place * _PANEL)
    return tostring(root, encoding="unicode")


def _name(entry: VersionEntry) -> str:
    side = entry.figures
    state = "preview" if side.provisional else "current" * entry.current
    number = f"#{side.pull_request}" if side.pull_request else ""
    return " ".join(filter(None, [f"v{side.version}", number, state]))


def _median(entry: VersionEntry, metric: Metric) -> float | None:
    if metric == "records_read":
        return sum(entry.figures.records_read.values()) if entry.figures.records_read else None
    value: float | None = getattr(entry.figures, metric)
    return value


def _draw_panel(root: Element, entries: Sequence[VersionEntry], metric: Metric, left: int) -> None:
    medians = [_median(entry, metric) for entry in entries]
    highest = max(filter(None, medians), default=1)
    label(root, METRIC_LABELS[metric], left, _TOP - 10, "ink")
    add(root, "line", "rule", x1=left, x2=left, y1=_TOP - 2, y2=_TOP + _ROW * len(entries) - 4)
    for row, (entry, median) in enumerate(zip(entries, medians, strict=True)):
        top, length = _TOP + row * _ROW, _BAR * (median or 0) / highest
        rose = metric in _COSTS and any(c.metric == metric and c.direction == "higher" for c in entry.changes)
        if median:
            classes = f"bar {'new' if rose else 'old'}{' preview' * entry.figures.provisional}"
            add(root, "rect", classes, x=left, y=top, width=max(length, 1), height=14)
        label(root, figure(metric, median), left + length + 5, top + 11)
