"""Callisto's questions, for Python programs. Each public method is also a route of the read API."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from callisto_dagster.model.answers import Freshness, Matches, RootCause, Shown, Tagged, Unused
from callisto_dagster.model.coverage import Coverage
from callisto_dagster.model.graph import Graph
from callisto_dagster.model.runtime import Comparison, History
from callisto_dagster.model.stored_reports import Reviews, StoredReport
from callisto_dagster.model.tables.control import SnapshotRow
from callisto_dagster.model.tables.runtime import RegressionRow
from callisto_dagster.model.times import read_time
from callisto_dagster.services.catalog import Catalog, open_catalog
from callisto_dagster.services.derive.regressions import read_regressions
from callisto_dagster.services.questions.coverage import coverage
from callisto_dagster.services.questions.freshness import freshness
from callisto_dagster.services.questions.job_history import compare_job, job_history
from callisto_dagster.services.questions.reports import reviews, stored_report
from callisto_dagster.services.questions.search import DEFAULT_LIMIT, search
from callisto_dagster.services.questions.show import show
from callisto_dagster.services.questions.tagged import tagged
from callisto_dagster.services.questions.trace import trace
from callisto_dagster.services.questions.unused import DEFAULT_DAYS, unused
from callisto_dagster.services.questions.why import why
from callisto_dagster.services.workspace import Workspace, open_workspace


def _text(description: str) -> Meta:
    return Meta(description=description, max_length=4000)


def _number(description: str, least: int = 1, most: int = 10**10) -> Meta:
    return Meta(description=description, ge=least, le=most)


_DATASET = _text("Any unambiguous end of a dataset's dotted name, or namespace/name.")
_JOB = _text("A job's name or its end, or the table that it fills.")
_TIME = _text("A date or a time, such as 2026-03-01T09:30Z. By default, now.")
_LIMIT = _number("How many; 0 for all.", least=0)


class Regressions(Struct):
    regressions: list[RegressionRow]


class Callisto:
    """Each call reads the store as its latest finished refresh left it. Nothing is written."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._kept: tuple[SnapshotRow | None, Catalog] | None = None

    def search(
        self,
        text: Annotated[str, _text("Words from a name, tag, owner or description.")],
        *,
        limit: Annotated[int, _LIMIT] = DEFAULT_LIMIT,
    ) -> Matches:
        """Finds datasets, columns and jobs."""
        return search(self._catalog(), text, limit)

    def show(
        self,
        name: Annotated[str, _text("A dataset or a job: any unambiguous end of its name.")],
        *,
        job: Annotated[bool, Meta(description="The job, where a dataset has the same name.")] = False,
    ) -> Shown:
        """All that is known of one dataset or job."""
        return show(self._catalog(), name, job=job)

    def trace(
        self,
        name: Annotated[str, _DATASET],
        *,
        column: Annotated[str | None, _text("Follow this column only.")] = None,
        upstream: Annotated[bool, Meta(description="Where it comes from, instead.")] = False,
        depth: Annotated[int | None, _number("Stop after this many hops.")] = None,
        direct: Annotated[bool, Meta(description="Leave out filters, joins and groupings.")] = False,
        as_of: Annotated[str | datetime | None, _TIME] = None,
    ) -> Graph:
        """Follows a dataset or a column downstream through the production graph."""
        catalog = self._catalog(as_of)
        return trace(catalog, name, column=column, upstream=upstream, depth=depth, direct=direct)

    def compare(
        self,
        job: Annotated[str, _JOB],
        *,
        before: Annotated[int | None, _number("The earlier version's number.")] = None,
        after: Annotated[int | None, _number("The later version's number.")] = None,
        pr: Annotated[int | None, _number("Take this pull request's version as the later.")] = None,
    ) -> Comparison:
        """Two versions of a job: by default, the latest two in production."""
        return compare_job(self._workspace.store.snapshot(), job, before, after, pr)

    def history(self, job: Annotated[str, _JOB]) -> History:
        """A job's versions, with their figures, pull requests and SQL differences."""
        return job_history(self._workspace.store.snapshot(), job)

    def regressions(
        self,
        job: Annotated[str | None, _text("Only this job's, and those that it caused.")] = None,
        *,
        limit: Annotated[int, _LIMIT] = 0,
    ) -> Regressions:
        """The lasting steps up in what jobs cost, ranked, each with its likeliest cause."""
        return Regressions(read_regressions(self._workspace.store.snapshot(), job)[: limit or None])

    def coverage(self) -> Coverage:
        """Which namespaces are mapped, and where knowledge of the lineage stops."""
        return coverage(self._catalog(), self._workspace.config)

    def why(
        self,
        name: Annotated[str, _DATASET],
        *,
        column: Annotated[str | None, _text("Only what feeds this column.")] = None,
        at: Annotated[str | datetime | None, _TIME] = None,
    ) -> RootCause:
        """Ranks what upstream may have made a dataset late or wrong."""
        return why(self._catalog(at), name, column)

    def freshness(self, name: Annotated[str, _DATASET]) -> Freshness:
        """When a dataset was last updated, and what decides when it lands."""
        return freshness(self._catalog(), name)

    def tagged(self, tag: Annotated[str, _text("A tag such as pii, its value, or name=value.")]) -> Tagged:
        """Everywhere that tagged data flows."""
        return tagged(self._catalog(), tag)

    def unused(
        self,
        *,
        days: Annotated[int, _number("Counted back from the newest event.", most=36_500)] = DEFAULT_DAYS,
    ) -> Unused:
        """The tables and columns that nothing has read, with what their jobs cost."""
        return unused(self._catalog(), days)

    def reports(self, *, limit: Annotated[int, _LIMIT] = 100) -> Reviews:
        """The pull requests that have a report, the newest first."""
        return reviews(self._workspace, limit)

    def report(
        self,
        repository: Annotated[str, _text("OWNER/REPO, as the config spells it.")],
        number: Annotated[int, _number("The pull request's number.")],
    ) -> StoredReport:
        """A pull request's newest report."""
        return stored_report(self._workspace, repository, number)

    def _catalog(self, at: str | datetime | None = None) -> Catalog:
        """The latest is kept, with its name index, until a refresh has finished."""
        if at is not None:
            return open_catalog(self._workspace, read_time(str(at), "the time"))
        snapshot, kept = self._workspace.store.snapshot(), self._kept
        if kept is None or kept[0] != snapshot.row:
            self._kept = kept = (snapshot.row, Catalog(snapshot))
        return kept[1]


def connect(config: str | Path | None = None, home: str | Path | None = None) -> Callisto:
    """Opens the store that the arguments name, else the one that the CLI would use."""
    return Callisto(open_workspace(Path(config) if config else None, home))
