"""Questions about a job's versions and what they cost."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Struct, field

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import Comparison, History, VersionChoice
from callisto_dagster.model.tables.runtime import RegressionRow
from callisto_dagster.render.blocks import figures, jobs
from callisto_dagster.render.blocks.answers import LOAD_EVENTS
from callisto_dagster.render.blocks.document import Block, Paragraph
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.question import JobName, Limit, Number, Question, Text, about

_MOST_COMPARED = 3
_OneJob = Annotated[Text | None, about("Only this job's, and those that it caused.", positional=True)]


class Regressions(Struct):
    regressions: list[RegressionRow]


class CostChanges(Struct):
    job: Job | None
    regressions: list[RegressionRow]
    # For one job: the versions behind its regressions, else its latest two, then its newest preview.
    comparisons: list[Comparison]


def regression_words(
    found: Sequence[RegressionRow], job: Job | None, context: QueryContext, left_out: int = 0
) -> Iterable[Block]:
    """Finding none is good news only if there were runs to look at."""
    from callisto_dagster.services.questions.runs import has_production_runs

    if found or has_production_runs(context.catalog):
        return jobs.regression_blocks(found, job, detailed=context.detailed, left_out=left_out)
    return [Paragraph([f"The store has no production runs yet, so nothing was checked. {LOAD_EVENTS}"])]


class Compare(Question[Comparison], frozen=True):
    """Set two versions of a job side by side: by default, the latest two in production.

    It compares duration, rows, bytes and records read, and gives the difference between their SQL.
    """

    called = "compare"
    reviews_a_change = True
    job: JobName
    before: Annotated[Number | None, about("The earlier version's number.")] = None
    after: Annotated[Number | None, about("The later version's number.")] = None
    # Tools take the encoded name; the CLI, HTTP and Python take `pr`.
    pr: Annotated[Number | None, about("Take this pull request's version as the later.")] = field(
        default=None, name="pull_request"
    )
    before_pr: Annotated[Number | None, about("Take this pull request's version as the earlier.")] = None

    def answer(self, context: QueryContext) -> Comparison:
        from callisto_dagster.services.questions.job_history import compare_job

        before, after = VersionChoice(self.before, self.before_pr), VersionChoice(self.after, self.pr)
        for side, choice in (("earlier", before), ("later", after)):
            if choice.number and choice.pull_request:
                problem = f"both a version and a pull request name the {side} side"
                raise InputError(problem, next_step="Give only one.")
        return compare_job(context.snapshot, self.job, before, after, with_difference=True)

    def blocks(self, answer: Comparison, context: QueryContext) -> Iterable[Block]:
        return jobs.comparison_blocks(answer, detailed=context.detailed)


class ListVersions(Question[History], frozen=True):
    """List a job's versions with their figures, commits, pull requests and SQL differences."""

    called = "history"
    job: JobName

    def answer(self, context: QueryContext) -> History:
        from callisto_dagster.services.questions.job_history import job_history

        return job_history(context.snapshot, self.job)

    def blocks(self, answer: History, context: QueryContext) -> Iterable[Block]:
        return jobs.history_blocks(answer, detailed=context.detailed)


class ListRegressions(Question[Regressions], frozen=True):
    """Rank the lasting steps up in what jobs cost, each with the change or growth behind it."""

    called = "regressions"
    called_as_tool = "list_regressions"
    job: _OneJob = None
    limit: Limit = 0

    def answer(self, context: QueryContext) -> Regressions:
        from callisto_dagster.services.derive.regressions import read_regressions

        return Regressions(read_regressions(context.snapshot, self.job)[: self.limit or None])

    def blocks(self, answer: Regressions, context: QueryContext) -> Iterable[Block]:
        return regression_words(answer.regressions, None, context)


class ExplainCosts(Question[CostChanges], frozen=True):
    """Name the change that made a job slower, costlier or scan more, and compare its versions.

    With no job, it ranks all regressions.
    """

    called = "cost_changes"
    called_as_tool = "regressions"
    job: _OneJob = None

    def answer(self, context: QueryContext) -> CostChanges:
        from callisto_dagster.identity.search import full_name
        from callisto_dagster.services.derive.regressions import read_regressions
        from callisto_dagster.services.questions.job_history import compare_job, find_job, job_history

        snapshot, name = context.snapshot, self.job
        rows = read_regressions(snapshot, name)
        if name is None:
            return CostChanges(None, rows, [])
        causes = dict.fromkeys(
            (full_name(Job(row.cause_namespace, row.cause_name)), row.version)
            for row in rows
            if row.cause_namespace and row.cause_name and row.version
        )
        found = [
            compare_job(snapshot, job, after=VersionChoice(version))
            for job, version in list(causes)[:_MOST_COMPARED]
        ]
        found = found or [compare_job(snapshot, name)]
        compared = {comparison.after.version_id for comparison in found if comparison.after}
        previews = [one.figures for one in job_history(snapshot, name).versions if one.figures.provisional]
        found += [
            compare_job(snapshot, name, after=VersionChoice(None, newest.pull_request, newest.version_id))
            for newest in previews[-1:]
            if newest.version_id not in compared
        ]
        return CostChanges(find_job(snapshot, name), rows, found)

    def blocks(self, answer: CostChanges, context: QueryContext) -> Iterable[Block]:
        yield from regression_words(answer.regressions, answer.job, context)
        # A version with a clear change in cost answers the question, so it comes first.
        for comparison in sorted(answer.comparisons, key=lambda found: figures.headline(found) is None):
            yield from jobs.comparison_blocks(comparison, detailed=context.detailed)
