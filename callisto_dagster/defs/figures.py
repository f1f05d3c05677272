"""Jobs' versions and regressions as the tables and plots that the Dagster UI shows on an asset."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from callisto_dagster.defs.metadata import image
from callisto_dagster.model.runtime import History
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.runtime import JOB_VERSION_STATS, JOB_VERSIONS, REGRESSIONS, RegressionRow
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import Block, Grid, Paragraph, Strong, code
from callisto_dagster.render.blocks.figures import figure
from callisto_dagster.render.blocks.jobs import history_blocks, regression_blocks
from callisto_dagster.render.formats.markdown import Markdown
from callisto_dagster.render.pictures.chart import regression_chart, summary
from callisto_dagster.render.pictures.version_chart import MAX_VERSIONS, version_chart
from callisto_dagster.services.derive.regressions import read_regressions
from callisto_dagster.services.questions.recent_versions import histories, versioned_jobs, within_budget
from callisto_dagster.store.reader import StoreReader

# Each refresh stores these in Dagster's event log.
MAX_JOBS, MAX_CHARTS = 20, 30
_MAX_SOURCES = 20
_WIDEST_NAME = 30
_VERSIONS, _OTHERS = "versions of ", "other jobs"
_MARKDOWN = Markdown(folds=False)


def table_figures(
    store: StoreReader, table: Table[Any], of_versions: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What one of Callisto's own tables shows beyond its row count.

    `of_versions` is the metadata that this run gave `job_versions`, whose figures their statistics show too.
    """
    if table is REGRESSIONS:
        return _regressions(read_regressions(store))
    if table is JOB_VERSION_STATS and of_versions:
        return {key: value for key, value in of_versions.items() if key.startswith((_VERSIONS, _OTHERS))}
    return _recent_versions(store) if table in (JOB_VERSIONS, JOB_VERSION_STATS) else {}


def version_entries(jobs: Sequence[History]) -> dict[str, Any]:
    """A plot and a table for each job."""
    entries, uses = {}, Counter(history.job.name for history in jobs)
    for history in jobs:
        namespace, name = history.job.namespace, history.job.name
        name = name if uses[name] == 1 else f"{name} in {namespace}"
        # The UI breaks a long key only at spaces.
        key = _VERSIONS + (name if len(name) <= _WIDEST_NAME else name.replace(".", ". "))
        chart = image(version_chart(history), "The medians of each version")
        blocks = [*history_blocks(history, detailed=False), *_by_source(history)]
        entries[key] = dg.MetadataValue.md(f"{chart}\n\n{_MARKDOWN.blocks(blocks)}")
    return entries


def charts(regressions: Sequence[RegressionRow]) -> str:
    return "\n\n".join(image(regression_chart(row), summary(row)) for row in regressions[:MAX_CHARTS])


def _recent_versions(store: StoreReader) -> dict[str, Any]:
    jobs = versioned_jobs(store)
    shown = histories(store, within_budget(jobs[:MAX_JOBS]))
    metadata = version_entries(shown)
    if left_out := len(jobs) - len(shown):
        metadata[_OTHERS] = (
            f"{plural(left_out, 'job')} changed earlier. Each shows its versions on the table that it writes."
        )
    return metadata


def _by_source(history: History) -> Iterator[Block]:
    sides = [entry.figures for entry in history.versions[::-1][:MAX_VERSIONS]]
    sources = list(dict.fromkeys(source for side in sides for source in side.records_read))
    if not sources:
        return
    names = [f"v{side.version}" + (f", #{side.pull_request}" if side.pull_request else "") for side in sides]
    rows = [
        [[code(source)], *([figure("records_read", side.records_read.get(source))] for side in sides)]
        for source in sources[:_MAX_SOURCES]
    ]
    yield Paragraph([Strong("Records read from each source")])
    yield Grid(["Source", *names], rows, 1)
    if left_out := len(sources[_MAX_SOURCES:]):
        yield Paragraph([f"`callisto compare` lists the {plural(left_out, 'other source')}."])


def _regressions(rows: Sequence[RegressionRow]) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for state, is_ongoing in (("ongoing", True), ("ended", False)):
        found = [row for row in rows if row.ongoing == is_ongoing]
        metadata[state] = len(found)
        if found:
            shown = found[:MAX_CHARTS]
            _, *table = regression_blocks(shown, detailed=False)
            more = ["`callisto regressions --limit 0` lists the rest."] * (len(found) > len(shown))
            page = "\n\n".join([_MARKDOWN.blocks(table), charts(shown), *more])
            metadata[f"{state} regressions"] = dg.MetadataValue.md(page)
    return metadata
