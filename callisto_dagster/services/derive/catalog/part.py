"""Works out again the part of the graph that some changed jobs and datasets reach."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from callisto_dagster.catalog.build.dependencies import graph_datasets, graph_jobs
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.later_runs import GraphChanges, listed_datasets
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.summaries import GRAPH_JOBS, DatasetLink, GraphJobRow
from callisto_dagster.services.derive.catalog.history import UsageHistory
from callisto_dagster.services.derive.catalog.part_drafts import PartDrafts, datasets_in
from callisto_dagster.services.derive.catalog.writing import WriteScope, among
from callisto_dagster.store.frames import to_rows

# A part is worked out at least twice, so one with a greater share of the jobs costs more than the whole.
MAX_SHARE = 0.3
_JOB = ("job_namespace", "job_name")


@dataclass(frozen=True)
class StoredGraph:
    """The rows of `graph_jobs` and `graph_datasets`."""

    jobs: pl.DataFrame
    datasets: pl.DataFrame


class GraphPartBuilder:
    def __init__(self, history: UsageHistory, stored: StoredGraph, drafts: PartDrafts) -> None:
        self._history, self._stored, self._drafts = history, stored, drafts
        self._jobs = stored.jobs.rename(dict(zip(("namespace", "name"), _JOB, strict=True)))
        self._links = self._jobs.select(*_JOB, "links").explode("links").drop_nulls("links").unnest("links")

    def build(self, changes: GraphChanges) -> tuple[CatalogDraft, WriteScope] | None:
        """The draft, and which of its jobs and datasets it has in full. None if only the whole will do.

        A dataset's rows need every job that names it, and a job's rows need the writers of all that it
        names. Binding shows what a change reaches, so the part grows until a draft reaches nothing outside.
        """
        changed, datasets = _jobs(changes.jobs), datasets_in(changes.datasets)
        edited, seen, is_reshaped = set(changed), set[Dataset](), False
        while True:
            datasets |= datasets_in(self._links.filter(among(changed, _JOB), "is_written"))
            jobs = self._with_siblings(changed | _jobs(self._links.filter(among(datasets))))
            seen |= datasets | self._named_by(jobs)
            writers = _jobs(self._links.filter("is_written", among(seen))) - jobs
            if len(jobs) + len(writers) > MAX_SHARE * self._jobs.height:
                return None
            draft = self._drafts.of(jobs, writers, seen)
            before = _by_job(to_rows(GRAPH_JOBS, self._stored.jobs.filter(among(jobs | writers))))
            after = _by_job(graph_jobs(draft, draft.by_job()))
            if any(row.is_order_bound for row in (*before.values(), *after.values())):
                return None
            named = {_dataset(link) for job in jobs & after.keys() for link in after[job].links}
            relinked = {job for job in jobs if _fixed_links(before.get(job)) != _fixed_links(after.get(job))}
            is_reshaped |= bool(relinked)
            # New edges can change the order of all jobs.
            if is_reshaped and self._jobs["is_order_bound"].any():
                return None
            # Where a change spreads or adds an edge, all downstream is taken at once, and so any new cycle.
            spreading = ((draft.dependencies.lookups.rebound - edited) | relinked) if named <= seen else set()
            reached = {*edited, *spreading, *self._downstream(spreading, after)}
            needed = (named | seen) & self._volatile(draft)
            needed.update(*(_depending(before.get(job), after.get(job)) for job in changed | reached))
            if named <= seen and reached <= jobs and needed <= datasets:
                scope = WriteScope(jobs, datasets)
                return (draft, scope) if self._drafts.stands_alone(draft, scope) else None
            changed, datasets, seen = changed | reached, datasets | needed, seen | named

    def _named_by(self, jobs: set[Job]) -> set[Dataset]:
        listed = listed_datasets(self._history.variants.filter(among(jobs, _JOB)))
        linked = self._links.filter(among(jobs, _JOB))
        return datasets_in(linked) | datasets_in(self._history.names.resolve(listed))

    def _with_siblings(self, jobs: set[Job]) -> set[Job]:
        """Whether an action of Spark is a consumer depends on the others of its application."""
        applications = {
            Job(job.namespace, name) for job in jobs for name in (job.name, job.name.partition(".")[0])
        }
        return jobs | _jobs(self._jobs.filter(among(applications, ("job_namespace", "application"))))

    def _downstream(self, jobs: set[Job], after: dict[Job, GraphJobRow]) -> set[Job]:
        found, level = set(jobs), jobs
        while level:
            written = datasets_in(self._links.filter(among(level, _JOB), "is_written"))
            written |= {
                _dataset(link) for job in level & after.keys() for link in after[job].links if link.is_written
            }
            level = _jobs(self._links.filter(among(written))) - found
            found |= level
        return found

    def _volatile(self, draft: CatalogDraft) -> set[Dataset]:
        now = {Dataset(row.namespace, row.name) for row in graph_datasets(draft) if row.is_volatile}
        return now | datasets_in(self._stored.datasets.filter("is_volatile"))


def _by_job(rows: Iterable[GraphJobRow]) -> dict[Job, GraphJobRow]:
    return {Job(row.namespace, row.name): row for row in rows}


def _fixed_links(row: GraphJobRow | None) -> set[tuple[Dataset, tuple[object, ...]]]:
    """What a job adds to the rows of datasets, apart from the time of its latest run."""
    return {
        (_dataset(link), (link.is_read, link.is_written, link.first_seen, link.in_code, link.at_runtime))
        for link in (row.links if row else ())
    }


def _depending(before: GraphJobRow | None, after: GraphJobRow | None) -> set[Dataset]:
    """The datasets whose rows may change with a job's."""
    links = [link for row in (before, after) if row for link in row.links]
    relinked = {dataset for dataset, _ in _fixed_links(before) ^ _fixed_links(after)}
    return relinked | {_dataset(link) for link in links if link.is_written or link.is_dated}


def _dataset(link: DatasetLink) -> Dataset:
    return Dataset(link.namespace, link.name)


def _jobs(rows: pl.DataFrame) -> set[Job]:
    return set(map(Job, rows["job_namespace"].to_list(), rows["job_name"].to_list()))
