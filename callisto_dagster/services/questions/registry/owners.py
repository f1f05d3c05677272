"""Who owns a dataset or a job, and what a team owns."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Struct

from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import Block, Paragraph, code, grid, lead, listed
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.question import AnyName, MeansJob, Question, Text, about

_MOST_NAMED = 8


class OwnedSubject(Struct):
    namespace: str
    name: str
    kind: Literal["dataset", "job"]


class Ownership(Struct):
    subject: OwnedSubject
    owners: list[str]
    written_by: list[Job] = []


class Owned(Struct):
    owner: str
    datasets: list[Dataset]
    jobs: list[Job]


class FindOwner(Question[Ownership], frozen=True):
    """Say who owns a dataset or a job."""

    called = "owner"
    name: AnyName
    job: MeansJob = False

    def answer(self, context: QueryContext) -> Ownership:
        from callisto_dagster.services.questions.show import show

        shown = show(context.catalog, self.name, job=self.job)
        if found := shown.dataset:
            row = found.facts
            return Ownership(OwnedSubject(row.namespace, row.name, "dataset"), row.owners, found.written_by)
        assert shown.job
        job = shown.job.facts
        return Ownership(OwnedSubject(job.namespace, job.name, "job"), job.owners)

    def blocks(self, answer: Ownership, context: QueryContext) -> Iterable[Block]:
        subject = ("the job " if answer.subject.kind == "job" else "") + code(answer.subject.name)
        if answer.owners:
            label = "owners" if answer.owners[1:] else "owner"
            yield lead(f"The {label} of {subject}: {listed(answer.owners, _MOST_NAMED)}.")
        else:
            yield lead(f"No owner is known for {subject}.")
        if writers := [code(job.name) for job in answer.written_by]:
            yield Paragraph([f"It is written by {listed(writers, _MOST_NAMED)}."])


class OwnedBy(Question[Owned], frozen=True):
    """List the datasets and jobs that a team or a person owns."""

    called = "owned_by"
    owner: Annotated[Text, about("A team or a person, such as finance or @acme/finance.", words=True)]

    def answer(self, context: QueryContext) -> Owned:
        datasets, jobs = (
            context.catalog.datasets(),
            [row for row in context.catalog.jobs() if row.kind == "job"],
        )
        known = {name for row in datasets for name in row.owners} | {
            name for row in jobs for name in row.owners
        }
        meant = {name for name in known if _team(name) == _team(self.owner)}
        if not meant:
            advice = (
                f"The owners are: {', '.join(sorted(known)[:30])}." if known else "No owner is known yet."
            )
            next_step = did_you_mean(self.owner, known) or advice
            raise InputError(f"no owner is called `{self.owner}`", next_step=next_step)
        return Owned(
            owner=min(meant, key=len),
            datasets=[row.dataset for row in datasets if meant.intersection(row.owners)],
            jobs=[row.job for row in jobs if meant.intersection(row.owners)],
        )

    def blocks(self, answer: Owned, context: QueryContext) -> Iterable[Block]:
        totals = f"{plural(len(answer.datasets), 'dataset')} and {plural(len(answer.jobs), 'job')}"
        rows = [[code(one.name), "dataset", one.namespace] for one in answer.datasets]
        rows += [[code(one.name), "job", one.namespace] for one in answer.jobs]
        return [lead(f"{answer.owner} owns {totals}."), *grid(["Name", "What", "Namespace"], rows)]


def _team(owner: str) -> str:
    """
    >>> {_team(owner) for owner in ("@acme/data-science", "team:data_science", "Data Science")}
    {'datascience'}
    """
    return "".join(filter(str.isalnum, owner.casefold().rpartition("/")[2].rpartition(":")[2]))
