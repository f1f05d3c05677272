"""Questions about a change: one that is only supposed, one in the working tree, or a pull request."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec.structs import replace

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.fix import Fix
from callisto_dagster.model.report import Report, Unanalysed
from callisto_dagster.model.stored_reports import PullReport, Reviews, StoredReport
from callisto_dagster.render.blocks import reports
from callisto_dagster.render.blocks.document import Block, CodeBlock, Paragraph, code, lead
from callisto_dagster.render.blocks.fix import fix_blocks
from callisto_dagster.render.blocks.lineage import unmapped_blocks
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.question import DatasetName, Limit, Number, Question, Text, about

DONE = {"drop": "dropped", "rename": "renamed", "retype": "retyped"}
_PullNumber = Annotated[Number, about("The pull request's number.")]


class WhatIf(Question[Report], frozen=True):
    """Report what would fail or change if a dataset or a column were dropped, renamed or retyped."""

    called = "what_if"
    reviews_a_change = True
    action: Annotated[Literal["drop", "rename", "retype"], about("The change to suppose. It is not made.")]
    name: DatasetName
    column: Annotated[Text | None, about("The column to change; else the whole dataset.", short="-c")] = None
    to: Annotated[Text | None, about("The column's new name, or its new SQL type.")] = None

    def answer(self, context: QueryContext) -> Report:
        from callisto_dagster.services.questions.trace import trace
        from callisto_dagster.services.review.impact import what_if
        from callisto_dagster.sql import declare

        if self.action not in DONE:
            raise InputError(f"`{self.action}` is no action", next_step=f"Choose among {', '.join(DONE)}.")
        name, column = self._subject(context)
        if self.action == "retype" and self.to and declare("t", {"c": self.to}).columns[0].type == "unknown":
            raise InputError(f"`{self.to}` is no SQL type that Callisto knows", next_step="Try `varchar`.")
        # For readers of the old name, a rename is a drop.
        as_dropped = self.action == "rename" and not (column and self.to)
        report = what_if(context.workspace, "drop" if as_dropped else self.action, name, column, self.to)
        if report.touches_pipeline or self.action == "retype":
            return report
        # The analysis passes over what is defined in a BI tool, though other things may be built on it.
        edges = trace(context.catalog, name, column=column).edges
        if not (readers := tuple(dict.fromkeys(edge.to.dataset for edge in edges))):
            return report
        reason = f"what is built on {code(name)} cannot be checked without its code; review the edit instead"
        unread = Unanalysed(file=None, reason=reason, downstream=readers)
        return replace(report, verdict="unknown", unanalysed=(unread,))

    def blocks(self, answer: Report, context: QueryContext) -> Iterable[Block]:
        name, column = self._subject(context)
        to = f" to {code(self.to)}" if self.to and self.action != "drop" else ""
        opening = f"If {code(f'{name}.{column}' if column else name)} is {DONE[self.action]}{to}"
        if answer.touches_pipeline:
            yield from reports.report_blocks(answer, opening, footer=False)
        else:
            yield lead(f"{opening}: no effect on other data is known.")
            yield from unmapped_blocks(context.catalog.unmapped_namespaces)
        if self.action == "rename" and not (column and self.to):
            yield Paragraph(["To whatever reads the old name, a rename is the same as a drop."])

    def _subject(self, context: QueryContext) -> tuple[str, str | None]:
        from callisto_dagster.services.questions.trace import trace

        (node,) = trace(context.catalog, self.name, column=self.column, depth=0).roots
        return context.spell(node.dataset), node.column


class WorkingTree(Question[Report], frozen=True):
    """Report what the uncommitted changes in a git working tree break or alter, on every platform.

    Call it after editing SQL, dbt models, migrations or Avro schemas, and before opening a pull request.
    Only the verdict `safe` is a proof; `unknown` means that something could not be read.
    """

    called = "working_tree_impact"
    local = True
    reviews_a_change = True
    repo: Annotated[Text, about("The repository's folder.")] = "."
    base: Annotated[Text | None, about("Also count the commits since this one, such as main.")] = None

    def answer(self, context: QueryContext) -> Report:
        from callisto_dagster.services.review.impact import review_folder

        return review_folder(context.workspace, Path(self.repo).expanduser(), self.base)

    def blocks(self, answer: Report, context: QueryContext) -> Iterable[Block]:
        return reports.report_blocks(answer, "The working tree")


class WorkingTreeFix(Question[Fix], frozen=True):
    """Give a patch that mends the readers of the columns and tables that a git working tree renames.

    Call it when `working_tree_impact` reports a rename, and pass the patch to `git apply` in the repository's
    top folder. It changes no file. What it cannot mend is listed under `left`.
    """

    called = "working_tree_fix"
    local = True
    reviews_a_change = True
    repo: Annotated[Text, about("The repository's folder.")] = "."
    base: Annotated[Text | None, about("Also count the commits since this one, such as main.")] = None

    def answer(self, context: QueryContext) -> Fix:
        return WorkingTree(self.repo, self.base).answer(context).fix or Fix()

    def blocks(self, answer: Fix, context: QueryContext) -> Iterable[Block]:
        yield from fix_blocks(answer)
        if answer.patch:
            yield CodeBlock(answer.patch, "diff")


class ListReports(Question[Reviews], frozen=True):
    """List the pull requests that have a stored report, the newest first."""

    called = "reports"
    called_as_tool = "pull_requests"
    reviews_a_change = True
    limit: Limit = 100

    def answer(self, context: QueryContext) -> Reviews:
        from callisto_dagster.services.questions.reports import reviews

        return reviews(context.workspace, self.limit)

    def blocks(self, answer: Reviews, context: QueryContext) -> Iterable[Block]:
        return reports.pull_list_blocks(answer)


class GetReport(Question[StoredReport], frozen=True):
    """Give a pull request's newest stored report, with its title, author and state."""

    called = "report"
    reviews_a_change = True
    repository: Annotated[Text, about("OWNER/REPO, as the config spells it.")]
    number: _PullNumber

    def answer(self, context: QueryContext) -> StoredReport:
        from callisto_dagster.services.questions.reports import stored_report

        return stored_report(context.workspace, self.repository, self.number)

    def blocks(self, answer: StoredReport, context: QueryContext) -> Iterable[Block]:
        return reports.report_blocks(
            answer.report, f"Pull request {self.number} of {answer.review.repository}"
        )


class DescribePull(Question[PullReport], frozen=True):
    """Say what a pull request does: its stored report, else the job versions that it brought."""

    called = "pull_request"
    reviews_a_change = True
    number: _PullNumber
    repository: Annotated[Text | None, about("OWNER/REPO, where several have this number.")] = None

    def answer(self, context: QueryContext) -> PullReport:
        from callisto_dagster.services.questions.reports import pull_report

        return pull_report(context.workspace, context.snapshot, self.number, self.repository)

    def blocks(self, answer: PullReport, context: QueryContext) -> Iterable[Block]:
        return reports.pull_blocks(answer)
