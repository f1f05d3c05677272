"""The part of a report that sets each changed job's new version beside its old one."""

from collections.abc import Iterator, Sequence

from callisto_dagster.model import units
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.runtime import METRIC_LABELS, Comparison, MetricChange
from callisto_dagster.render.blocks import figures
from callisto_dagster.render.blocks.document import Block, Bullets, Fold, Paragraph, ShortNames, code, grid
from callisto_dagster.render.blocks.jobs import metric_cells
from callisto_dagster.render.blocks.report.layout import DisplayLimits, ReportSection

_MOST_LINES = 12
_MOST_NOTES = 5
_MOST_BASELINES = 3


def job_name(job: Job) -> str:
    """dbt's job names start with a database and a schema, which tell a reviewer nothing."""
    return code(job.name if "/" in job.name else ".".join(job.name.split(".")[-2:]))


def runtime_section(comparisons: Sequence[Comparison], limits: DisplayLimits) -> ReportSection:
    """A table for each job whose new version has run. The others share one, of their baselines."""
    waiting = [found for found in comparisons if found.after is None and len(comparisons) > 1]
    # Those whose SQL suggests a change of cost come first.
    waiting.sort(key=lambda found: not found.hints)
    measured = [found for found in comparisons if found.after is not None or not waiting]
    most_folded = limits.folded // 10
    tables = [list(_comparison(found)) for found in measured[: limits.jobs + most_folded]]
    # The baselines count as one item, after the tables.
    has_baselines = bool(waiting) and len(measured) < limits.jobs

    def shown(count: int) -> list[Block]:
        baselines = _baselines(waiting[:_MOST_BASELINES]) if count > len(measured) else ()
        return [*(block for table in tables[:count] for block in table), *baselines]

    def folded(count: int) -> list[Fold]:
        unshown = waiting[_MOST_BASELINES:] if count > len(measured) else waiting
        jobs = len(measured[count:]) + len(unshown)
        inside = [block for table in tables[count:] for block in table]
        inside += _baselines(unshown[: limits.folded])
        inside += _left_out(len(measured[len(tables) :]) + len(unshown[limits.folded :]))
        title = f"Runtime of {units.plural(jobs, 'more job' if count else 'job')}"
        return [Fold(title, inside)] if jobs else []

    return ReportSection(min(len(measured), limits.jobs) + has_baselines, shown, folded)


def _baselines(shown: Sequence[Comparison]) -> Iterator[Block]:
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


def _left_out(jobs: int) -> list[Block]:
    said = f"Runtime is left out for {units.plural(jobs, 'more job')}: see `callisto compare`."
    return [Paragraph([said])] if jobs else []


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
