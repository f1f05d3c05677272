"""Questions about datasets: what they are, where their data flows, and how they are doing."""

from collections.abc import Iterable
from typing import Annotated

from msgspec.structs import replace

from callisto_dagster.model.answers import Freshness, Matches, RootCause, Shown, Tagged, Unused
from callisto_dagster.model.coverage import Coverage
from callisto_dagster.model.graph import Graph
from callisto_dagster.render.blocks import answers, lineage, lookups
from callisto_dagster.render.blocks.document import Block
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.question import (
    AnyName,
    DatasetName,
    Limit,
    MeansJob,
    Number,
    Question,
    Text,
    Time,
    about,
)

DEFAULT_DAYS = 30


class Search(Question[Matches], frozen=True):
    """Find datasets, columns and jobs by words of their names, tags, owners or descriptions."""

    called = "search"
    text: Annotated[Text, about("Words from a name, tag, owner or description.", words=True)]
    limit: Limit = 25

    def answer(self, context: QueryContext) -> Matches:
        from callisto_dagster.services.questions.search import search

        return search(context.catalog, self.text, self.limit)

    def blocks(self, answer: Matches, context: QueryContext) -> Iterable[Block]:
        return lookups.matches_blocks(answer, is_empty=context.catalog.newest_event is None)


class Show(Question[Shown], frozen=True):
    """Describe a dataset or a job: its columns, types, tags, owners, neighbours and latest runs."""

    called = "show"
    name: AnyName
    job: MeansJob = False

    def answer(self, context: QueryContext) -> Shown:
        from callisto_dagster.services.questions.show import show

        return show(context.catalog, self.name, job=self.job)

    def blocks(self, answer: Shown, context: QueryContext) -> Iterable[Block]:
        return lookups.shown_blocks(answer)


class Trace(Question[Graph], frozen=True):
    """List what depends on a dataset or a column in production, or where it comes from."""

    called = "trace"
    name: DatasetName
    column: Annotated[Text | None, about("Follow this column only.", short="-c")] = None
    upstream: Annotated[bool, about("Show where it comes from instead.")] = False
    depth: Annotated[Number | None, about("Stop after this many hops.")] = None
    direct: Annotated[bool, about("Leave out filters, joins and groupings.")] = False
    as_of: Annotated[
        Time | None, about("The graph at an earlier time, such as 2026-03-01.", metavar="TIME")
    ] = None

    def answer(self, context: QueryContext) -> Graph:
        from callisto_dagster.services.questions.trace import trace

        catalog = context.catalog_at(self.as_of)
        return trace(
            catalog,
            self.name,
            column=self.column,
            upstream=self.upstream,
            depth=self.depth,
            direct=self.direct,
        )

    def blocks(self, answer: Graph, context: QueryContext) -> Iterable[Block]:
        yield from lineage.trace_blocks(answer, upstream=self.upstream, detailed=context.detailed)
        if not context.detailed:
            yield from lineage.unmapped_blocks(context.catalog.unmapped_namespaces)


class Why(Question[RootCause], frozen=True):
    """Rank what upstream may have made a dataset or a column stale, late or wrong."""

    called = "why"
    name: DatasetName
    column: Annotated[Text | None, about("Only what feeds this column.", short="-c")] = None
    at: Annotated[
        Time | None,
        about("When it was wrong, such as 2026-03-01T09:30Z; by default the newest event.", metavar="TIME"),
    ] = None

    def answer(self, context: QueryContext) -> RootCause:
        from callisto_dagster.services.questions.why import why

        return why(context.catalog_at(self.at), self.name, self.column)

    def blocks(self, answer: RootCause, context: QueryContext) -> Iterable[Block]:
        return answers.root_cause_blocks(answer)


class HowFresh(Question[Freshness], frozen=True):
    """Say when a dataset was last updated, when it is due, and what decides when it lands."""

    called = "freshness"
    name: DatasetName

    def answer(self, context: QueryContext) -> Freshness:
        from callisto_dagster.services.questions.freshness import freshness

        return freshness(context.catalog, self.name)

    def blocks(self, answer: Freshness, context: QueryContext) -> Iterable[Block]:
        return answers.freshness_blocks(answer)


class FollowTag(Question[Tagged], frozen=True):
    """List where tagged data flows or may flow, and whether it arrives plain, reversible or hashed."""

    called = "tagged"
    tag: Annotated[Text, about("A tag such as pii, its value, or name=value.")]

    def answer(self, context: QueryContext) -> Tagged:
        from callisto_dagster.services.questions.tagged import tagged

        return tagged(context.catalog, self.tag)

    def blocks(self, answer: Tagged, context: QueryContext) -> Iterable[Block]:
        return answers.tagged_blocks(answer)


class FindUnused(Question[Unused], frozen=True):
    """List the tables and columns that nothing has read for some days, with what their jobs cost."""

    called = "unused"
    days: Annotated[Number, about("Counted back from the newest event.", most_over_http=36_500)] = (
        DEFAULT_DAYS
    )
    name: Annotated[Text | None, about("Only this dataset.")] = None

    def answer(self, context: QueryContext) -> Unused:
        from callisto_dagster.services.questions.unused import unused

        found = unused(context.catalog, self.days)
        if self.name is None:
            return found
        dataset = context.catalog.find_dataset(self.name)
        return replace(
            found,
            tables=[one for one in found.tables if one.dataset == dataset],
            columns=[one for one in found.columns if one.dataset == dataset],
            sight=[one for one in found.sight if one.namespace == dataset.namespace],
        )

    def blocks(self, answer: Unused, context: QueryContext) -> Iterable[Block]:
        return answers.unused_blocks(answer, context.catalog.find_dataset(self.name) if self.name else None)


class CheckCoverage(Question[Coverage], frozen=True):
    """Say where coverage stops: systems not yet mapped, SQL that could not be read, and stale jobs."""

    called = "coverage"

    def answer(self, context: QueryContext) -> Coverage:
        from callisto_dagster.services.questions.coverage import coverage

        return coverage(context.catalog, context.workspace)

    def blocks(self, answer: Coverage, context: QueryContext) -> Iterable[Block]:
        return lineage.coverage_blocks(answer, detailed=context.detailed)
