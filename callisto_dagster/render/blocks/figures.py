"""A job's figures in words, the same in the comment, the terminal and the Dagster UI."""

from callisto_dagster.model import units
from callisto_dagster.model.runtime import CAUSE_LABELS, Comparison, Metric, MetricChange, VersionFigures
from callisto_dagster.model.tables.runtime import RegressionRow

# For each metric worth a headline, in order: the words for a multiple, for more, and for less.
_HEADLINES: dict[Metric, tuple[str, str, str]] = {
    "bytes_scanned": ("scans {} the bytes", "scans {} more bytes", "scans {} fewer bytes"),
    "credits": ("uses {} the credits", "uses {} more credits", "uses {} fewer credits"),
    "duration_ms": ("takes {} as long", "takes {} longer", "takes {} less time"),
    "rows_returned": ("returns {} the rows", "returns {} more rows", "returns {} fewer rows"),
}
# From here on a multiple reads better than a percentage.
_MULTIPLE = 1.95


def figure(metric: Metric, value: float | None) -> str:
    if metric == "duration_ms":
        return units.duration(value)
    if metric in ("bytes_returned", "bytes_scanned"):
        return units.size(value)
    if metric == "credits" and value is not None:
        if value < 0.01:
            return f"{value:.6f}".rstrip("0").rstrip(".")
        return f"{value:,.1f}" if value >= 10 else f"{value:.3g}"
    return units.count(value)


def ratio_words(ratio: float) -> str:
    """
    >>> [ratio_words(ratio) for ratio in (1.34, 4.0, 2.46, 31.7, 0.25)]
    ['+34%', '4x', '2.5x', '32x', '-75%']
    """
    if ratio < _MULTIPLE:
        return f"{ratio - 1:+.0%}"
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}".removesuffix(".0") + "x"


def change_words(change: MetricChange) -> str:
    """Empty where the two sides cannot be compared."""
    if change.direction in ("higher", "lower"):
        return change.direction if change.ratio is None else ratio_words(change.ratio)
    return {"same": "same", "unclear": "no clear change"}.get(change.direction or "", "")


def side_heading(side: VersionFigures, preview: str = "this pull request") -> str:
    place = preview if side.environment == "preview" else side.environment
    return f"v{side.version}, {place} ({units.plural(side.runs, 'run')})"


def headline(comparison: Comparison) -> str | None:
    """The most important change that exceeds the job's run-to-run variation. A rise outranks a fall."""
    changes = {change.metric: change for change in comparison.changes}
    for direction in ("higher", "lower"):
        for metric, (multiple, more, less) in _HEADLINES.items():
            change = changes.get(metric)
            if change and change.direction == direction and change.ratio is not None:
                words = multiple if change.ratio >= _MULTIPLE else more if direction == "higher" else less
                return words.format(ratio_words(change.ratio).lstrip("+-"))
    return None


def origin(of: VersionFigures | RegressionRow) -> str:
    """Such as "commit 3f2a9c1, pull request 42". Empty if neither is known."""
    commit = f"commit {of.commit[:7]}" if of.commit else ""
    return ", ".join(filter(None, [commit, f"pull request {of.pull_request}" if of.pull_request else ""]))


def cause_words(regression: RegressionRow) -> str:
    source = origin(regression)
    return (
        f"{CAUSE_LABELS[regression.cause]}. {regression.reason.removesuffix('.')}{source and f' ({source})'}."
    )
