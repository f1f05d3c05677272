"""The part of a report that sets each changed job's new version beside its old one."""

from collections.abc import Iterator, Sequence

from callisto_dagster.model import units
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.runtime import METRIC_LABELS, Comparison, MetricChange
from callisto_dagster.render.blocks import figures
from callisto_dagster.render.blocks.document import Block, Bullets, Fold, Paragraph, ShortNames, code, grid
from callisto_dagster.render.blocks.jobs import metric_cells

_MOST_LINES = 12
_MOST_NOTES = 5


def job_name(job: Job) -> str:
    """dbt's job names start with a database and a schema, which tell a reviewer nothing."""
    return code(job.name if "/" in job.name else ".".join(job.name.split(".")[-2:]))


def runtime_blocks(comparisons: Sequence[Comparison], shown: int, folded: int) -> Iterator[Block]:
    """A table each for `shown` jobs, and `folded` more collapsed. Jobs that have not run yet share one."""
    waiting = [found for found in comparisons if found.case == "baseline_only" and len(comparisons) > 1]
    yield from _tables([found for found in comparisons if found not in waiting], shown, folded)
    if waiting:
        yield from _baselines(waiting, shown * 3)


def _baselines(waiting: Sequence[Comparison], most: int) -> Iterator[Block]:
    # Those whose SQL suggests a change of cost come first.
    shown = sorted(waiting, key=lambda found: not found.hints)[:most]
    medians = [{c.metric: c.before.median for c in found.changes if c.before} for found in shown]
    metrics = [m for m in METRIC_LABELS if m != "records_read" and any(m in known for known in medians)]
    rows = [
        [
            job_name(found.job),
            figures.side_heading(found.before),
            *(figures.figure(m, known.get(m)) for m in metrics),
        ]
        for found, known in zip(shown, medians, strict=True)
        if found.before
    ]
    headers = ["New version not run yet", "Baseline", *(METRIC_LABELS[metric] for metric in metrics)]
    yield from grid(headers, rows, worded=2, whole=True)
    if hints := [[f"{job_name(found.job)}: {hint}"] for found in shown for hint in found.hints[:_MOST_NOTES]]:
        yield Bullets(hints)
    yield from _left_out(len(waiting) - len(shown))


def _left_out(jobs: int) -> list[Block]:
    said = f"Runtime is left out for {units.plural(jobs, 'more job')}: see `callisto compare`."
    return [Paragraph([said])] if jobs else []


def _tables(comparisons: Sequence[Comparison], shown: int, folded: int) -> Iterator[Block]:
    for comparison in comparisons[:shown]:
        yield from _comparison(comparison)
    rest = comparisons[shown:]
    inside = [block for comparison in rest[:folded] for block in _comparison(comparison)]
    inside += _left_out(len(rest[folded:]))
    if rest and folded:
        yield Fold(f"Runtime of {units.plural(len(rest), 'more job')}", inside)
    else:
        yield from inside


def _comparison(comparison: Comparison) -> Iterator[Block]:
    name = job_name(comparison.job)
    notes = [*comparison.hints, *comparison.notes][:_MOST_NOTES]
    if comparison.changes:
        sides = [figures.side_heading(side) for side in (comparison.before, comparison.after) if side]
        headers = [name, *sides, *(["Change"] if comparison.comparable else [])]
        rows = [[_label(comparison, one), *metric_cells(comparison, one)] for one in comparison.changes]
        yield from grid(headers, rows[:_MOST_LINES], worded=1)
    elif notes:
        notes[0] = f"{name}: {notes[0]}"
    if len(notes) > 1:
        yield Bullets([[note] for note in notes])
    elif notes:
        yield Paragraph(notes)


def _label(comparison: Comparison, change: MetricChange) -> str:
    if not change.dataset:
        return change.label
    names = ShortNames(Dataset("", other.dataset) for other in comparison.changes if other.dataset)
    return f"{METRIC_LABELS[change.metric]}: {names.of(Dataset('', change.dataset))}"
