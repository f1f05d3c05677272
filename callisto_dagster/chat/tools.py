"""The read-only tools behind every channel.

A tool's fields are its arguments, and its docstring is what a model or an agent reads about it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from inspect import cleandoc
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from callisto_dagster.chat.context import QueryContext
from callisto_dagster.model.answers import Freshness, Matches, RootCause, Shown, Tagged, Unused
from callisto_dagster.model.coverage import Coverage
from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.graph import Graph
from callisto_dagster.model.replies import CostChanges, Owned, Ownership, PullReport, Route
from callisto_dagster.model.report import Report
from callisto_dagster.model.runtime import Comparison, History
from callisto_dagster.model.stored_reports import Reviews
from callisto_dagster.render.blocks import answers, lookups, replies, reply_changes
from callisto_dagster.render.blocks.document import Block, Paragraph, code
from callisto_dagster.services.questions.changes import cost_changes, pull_report
from callisto_dagster.services.questions.coverage import coverage
from callisto_dagster.services.questions.freshness import freshness
from callisto_dagster.services.questions.job_history import compare_job, job_history
from callisto_dagster.services.questions.owners import owned_by, ownership
from callisto_dagster.services.questions.reports import reviews
from callisto_dagster.services.questions.route import route
from callisto_dagster.services.questions.search import search
from callisto_dagster.services.questions.show import show
from callisto_dagster.services.questions.tagged import tagged
from callisto_dagster.services.questions.trace import trace
from callisto_dagster.services.questions.unused import DEFAULT_DAYS, unused
from callisto_dagster.services.questions.why import why
from callisto_dagster.services.review.impact import review_folder, what_if
from callisto_dagster.sql import declare

Text = Annotated[str, Meta(min_length=1, max_length=1000)]
Name = Annotated[Text, Meta(description="A dataset: any unambiguous end of its dotted name.")]
Place = Annotated[Text, Meta(description="A dataset, or a column as `dataset.column`.")]
JobName = Annotated[Text, Meta(description="A job's name or its end, or the table that it fills.")]
Number = Annotated[int, Meta(ge=1, le=10**10)]


class Tool(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    called: ClassVar[str]
    # It reads the caller's own files, so only the command line and MCP offer it.
    local: ClassVar[bool] = False

    def fetch(self, desk: QueryContext) -> Any:
        raise NotImplementedError

    def draw(self, result: Any, desk: QueryContext) -> Iterable[Block]:
        raise NotImplementedError


class Search(Tool, frozen=True):
    """Finds datasets, columns and jobs by words of their names, tags, owners or descriptions."""

    called = "search"
    text: Text

    def fetch(self, desk: QueryContext) -> Matches:
        return search(desk.catalog, self.text)

    def draw(self, result: Matches, desk: QueryContext) -> Iterable[Block]:
        return lookups.matches_blocks(result)


class Show(Tool, frozen=True):
    """Describes a dataset or a job: its columns, types, tags, owners, neighbours and latest runs.

    A name that fits both means the dataset, unless `job` is true.
    """

    called = "show"
    name: Name
    job: bool = False

    def fetch(self, desk: QueryContext) -> Shown:
        return show(desk.catalog, self.name, job=self.job)

    def draw(self, result: Shown, desk: QueryContext) -> Iterable[Block]:
        return lookups.shown_blocks(result)


class Trace(Tool, frozen=True):
    """Lists what depends on a dataset or a column; with `upstream`, where it comes from."""

    called = "trace"
    name: Name
    column: Text | None = None
    upstream: bool = False
    depth: Number | None = None

    def fetch(self, desk: QueryContext) -> Graph:
        return trace(desk.catalog, self.name, column=self.column, upstream=self.upstream, depth=self.depth)

    def draw(self, result: Graph, desk: QueryContext) -> Iterable[Block]:
        return replies.trace_blocks(result, upstream=self.upstream, unmapped=desk.catalog.unmapped_namespaces)


class FindRoute(Tool, frozen=True):
    """Says whether data flows from `source` to `target`, and by which way."""

    called = "route"
    source: Place
    target: Place

    def fetch(self, desk: QueryContext) -> Route:
        return route(desk.catalog, self.source, self.target)

    def draw(self, result: Route, desk: QueryContext) -> Iterable[Block]:
        return replies.route_blocks(result)


class WhatIf(Tool, frozen=True):
    """Reports what would fail or change if a dataset or a column were dropped, renamed or retyped.

    `to` is the column's new name or its new SQL type. Nothing is changed.
    """

    called = "what_if"
    action: Literal["drop", "rename", "retype"]
    name: Name
    column: Text | None = None
    to: Text | None = None

    def fetch(self, desk: QueryContext) -> Report:
        name, column = self._subject(desk)
        if self.action == "retype" and self.to and declare("t", {"c": self.to}).columns[0].type == "unknown":
            raise InputError(f"`{self.to}` is no SQL type that Callisto knows", next_step="Try `varchar`.")
        # To those who read it by its old name, what is renamed is gone.
        as_dropped = self.action == "rename" and not (column and self.to)
        return what_if(desk.workspace, "drop" if as_dropped else self.action, name, column, self.to)

    def _subject(self, desk: QueryContext) -> tuple[str, str | None]:
        (node,) = trace(desk.catalog, self.name, column=self.column, depth=0).roots
        return desk.spell(node.dataset), node.column

    def draw(self, result: Report, desk: QueryContext) -> Iterable[Block]:
        name, column = self._subject(desk)
        done = {"drop": "dropped", "rename": "renamed", "retype": "retyped"}[self.action]
        to = f" to {code(self.to)}" if self.to and self.action != "drop" else ""
        about = f"If {code(f'{name}.{column}' if column else name)} is {done}{to}"
        yield from reply_changes.report_blocks(result, about, footer=False)
        if self.action == "rename" and not (column and self.to):
            yield Paragraph(["To whatever reads the old name, a rename is the same as a drop."])


class Why(Tool, frozen=True):
    """Ranks what upstream may have made a dataset or a column stale, late or wrong."""

    called = "why"
    name: Name
    column: Text | None = None

    def fetch(self, desk: QueryContext) -> RootCause:
        return why(desk.catalog, self.name, self.column)

    def draw(self, result: RootCause, desk: QueryContext) -> Iterable[Block]:
        return answers.root_cause_blocks(result)


class HowFresh(Tool, frozen=True):
    """Says when a dataset was last updated, when it is due, and what decides when it lands."""

    called = "freshness"
    name: Name

    def fetch(self, desk: QueryContext) -> Freshness:
        return freshness(desk.catalog, self.name)

    def draw(self, result: Freshness, desk: QueryContext) -> Iterable[Block]:
        return answers.freshness_blocks(result)


class Regressions(Tool, frozen=True):
    """Names the change that made a job slower, costlier or scan more. With no job, ranks all regressions."""

    called = "regressions"
    job: JobName | None = None

    def fetch(self, desk: QueryContext) -> CostChanges:
        return cost_changes(desk.snapshot, self.job)

    def draw(self, result: CostChanges, desk: QueryContext) -> Iterable[Block]:
        return reply_changes.cost_blocks(result)


class Compare(Tool, frozen=True):
    """Sets two versions of a job side by side: duration, rows, bytes and records read.

    By default the latest two in production. `pull_request` takes that one's version as the later.
    """

    called = "compare"
    job: JobName
    before: Number | None = None
    after: Number | None = None
    pull_request: Number | None = None

    def fetch(self, desk: QueryContext) -> Comparison:
        return compare_job(desk.snapshot, self.job, self.before, self.after, self.pull_request)

    def draw(self, result: Comparison, desk: QueryContext) -> Iterable[Block]:
        return reply_changes.comparison_blocks(result)


class Versions(Tool, frozen=True):
    """Lists a job's versions, each with its commit, pull request and figures."""

    called = "history"
    job: JobName

    def fetch(self, desk: QueryContext) -> History:
        return job_history(desk.snapshot, self.job)

    def draw(self, result: History, desk: QueryContext) -> Iterable[Block]:
        return reply_changes.history_blocks(result)


class Owner(Tool, frozen=True):
    """Says who owns a dataset or a job. A name that fits both means the dataset, unless `job` is true."""

    called = "owner"
    name: Name
    job: bool = False

    def fetch(self, desk: QueryContext) -> Ownership:
        return ownership(desk.catalog, self.name, job=self.job)

    def draw(self, result: Ownership, desk: QueryContext) -> Iterable[Block]:
        return replies.ownership_blocks(result)


class OwnedBy(Tool, frozen=True):
    """Lists the datasets and jobs that a team or a person owns."""

    called = "owned_by"
    owner: Text

    def fetch(self, desk: QueryContext) -> Owned:
        return owned_by(desk.catalog, self.owner)

    def draw(self, result: Owned, desk: QueryContext) -> Iterable[Block]:
        return replies.owned_blocks(result)


class FollowTag(Tool, frozen=True):
    """Lists everywhere that data with a tag, such as `pii`, flows, and whether it is hashed on the way."""

    called = "tagged"
    tag: Text

    def fetch(self, desk: QueryContext) -> Tagged:
        return tagged(desk.catalog, self.tag)

    def draw(self, result: Tagged, desk: QueryContext) -> Iterable[Block]:
        return answers.tagged_blocks(result)


class FindUnused(Tool, frozen=True):
    """Lists the tables and columns that nothing has read in some days, in all datasets or in one."""

    called = "unused"
    days: Number = DEFAULT_DAYS
    name: Name | None = None

    def fetch(self, desk: QueryContext) -> Unused:
        found = unused(desk.catalog, self.days)
        if self.name is None:
            return found
        dataset = desk.catalog.find_dataset(self.name)
        return replace(
            found,
            tables=[one for one in found.tables if one.dataset == dataset],
            columns=[one for one in found.columns if one.dataset == dataset],
            sight=[one for one in found.sight if one.namespace == dataset.namespace],
        )

    def draw(self, result: Unused, desk: QueryContext) -> Iterable[Block]:
        if self.name:
            return replies.usage_blocks(result, desk.catalog.find_dataset(self.name))
        return answers.unused_blocks(result)


class Covered(Tool, frozen=True):
    """Says where coverage stops: systems not yet mapped, SQL that could not be read, and stale jobs."""

    called = "coverage"

    def fetch(self, desk: QueryContext) -> Coverage:
        return coverage(desk.catalog, desk.workspace.config)

    def draw(self, result: Coverage, desk: QueryContext) -> Iterable[Block]:
        return replies.coverage_blocks(result)


class PullRequest(Tool, frozen=True):
    """Gives the stored report on a pull request. `repository` is OWNER/REPO."""

    called = "pull_request"
    number: Number
    repository: Text | None = None

    def fetch(self, desk: QueryContext) -> PullReport:
        return pull_report(desk.workspace, desk.snapshot, self.number, self.repository)

    def draw(self, result: PullReport, desk: QueryContext) -> Iterable[Block]:
        return reply_changes.pull_blocks(result)


class PullRequests(Tool, frozen=True):
    """Lists the pull requests that have a stored report, the latest first."""

    called = "pull_requests"

    def fetch(self, desk: QueryContext) -> Reviews:
        return reviews(desk.workspace, answers.MOST_ROWS)

    def draw(self, result: Reviews, desk: QueryContext) -> Iterable[Block]:
        return reply_changes.pull_list_blocks(result)


class WorkingTree(Tool, frozen=True):
    """Reports what the uncommitted changes in a git working tree break or alter, on every platform.

    Call it after editing SQL, dbt models, migrations or Avro schemas, and before opening a pull request.
    `repo` is the folder, by default the current one. With `base`, such as `main`, the commits since then
    count too. Only the verdict `safe` is a proof; `unknown` means that something could not be read.
    """

    called = "working_tree_impact"
    local = True
    repo: Text = "."
    base: Text | None = None

    def fetch(self, desk: QueryContext) -> Report:
        return review_folder(desk.workspace, Path(self.repo).expanduser(), self.base)

    def draw(self, result: Report, desk: QueryContext) -> Iterable[Block]:
        return reply_changes.report_blocks(result, "The working tree")


@dataclass(frozen=True)
class Call:
    """A tool that has run, with its typed result and the same in words."""

    tool: Tool
    result: Any
    blocks: list[Block]


def run(tool: Tool, desk: QueryContext) -> Call:
    if tool.local and desk.remote:
        raise InputError(
            "your working tree cannot be seen from here", next_step="Run `callisto impact` in it."
        )
    result = desk.for_reader(tool.fetch(desk))
    return Call(tool, result, list(tool.draw(result, desk)))


def offered(*, remote: bool) -> dict[str, type[Tool]]:
    return {kind.called: kind for kind in Tool.__subclasses__() if not (kind.local and remote)}


def description(kind: type[Tool]) -> str:
    return " ".join(cleandoc(kind.__doc__ or "").split())


def schema(kind: type[Tool]) -> dict[str, Any]:
    """The JSON Schema of a tool's arguments."""
    _, components = msgspec.json.schema_components([kind])
    return {
        key: value for key, value in components[kind.__name__].items() if key not in ("title", "description")
    }


def read_call(name: str, arguments: Mapping[str, Any], *, remote: bool) -> Tool:
    """The tool that a model or an agent asks for. Both often write a number as text, or null for nothing."""
    kinds = offered(remote=remote)
    if name not in kinds:
        raise InputError(f"no tool is called `{name}`", next_step=did_you_mean(name, kinds))
    try:
        given = {key: value for key, value in arguments.items() if value not in (None, "")}
        return msgspec.convert(given, kinds[name], strict=False)
    except msgspec.ValidationError as error:
        takes = ", ".join(kinds[name].__struct_fields__) or "no arguments"
        raise InputError(str(error), place=name, next_step=f"It takes {takes}.") from None
