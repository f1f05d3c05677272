"""Works out again the part of the graph that some changed jobs and datasets reach.

It is for a graph that events alone make, since code and warehouse objects are matched across all jobs.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from callisto_dagster.catalog.build.assemble import build_part, is_local
from callisto_dagster.catalog.build.dependencies import graph_datasets, graph_jobs
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.facet_schemas import FacetUse
from callisto_dagster.catalog.build.later_runs import GraphChanges, listed_datasets
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.runtime import JOB_VARIANTS
from callisto_dagster.model.tables.summaries import GRAPH_JOBS, DatasetLink, GraphJobRow
from callisto_dagster.services.catalog import read_identities
from callisto_dagster.services.derive.catalog.history import UsageHistory
from callisto_dagster.services.derive.catalog.sources import new_draft
from callisto_dagster.services.derive.catalog.writing import WriteScope, among
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.reader import StoreReader

# A part is worked out at least twice, so one with a greater share of the jobs costs more than the whole.
MAX_SHARE = 0.3
_JOB = ("job_namespace", "job_name")


@dataclass(frozen=True)
class StoredGraph:
    """The rows of `graph_jobs` and `graph_datasets`."""

    jobs: pl.DataFrame
    datasets: pl.DataFrame


class GraphPartBuilder:
    def __init__(
        self, store: StoreReader, config: Config, history: UsageHistory, stored: StoredGraph
    ) -> None:
        self._store, self._config, self._history, self._stored = store, config, history, stored
        self._jobs = stored.jobs.rename(dict(zip(("namespace", "name"), _JOB, strict=True)))
        self._links = self._jobs.select(*_JOB, "links").explode("links").drop_nulls("links").unnest("links")
        self._identities = read_identities(store)
        self._known = _datasets(history.uses)
        self.bound = 0

    def build(
        self, changes: GraphChanges, index: LineageCache, contents: LineageCache
    ) -> tuple[CatalogDraft, WriteScope] | None:
        """The draft, and which of its jobs and datasets it has in full. None if only the whole will do.

        A dataset's rows need every job that names it, and a job's rows need the writers of all that it
        names. Binding shows what a change reaches, so the part grows until a draft reaches nothing outside.
        """
        changed, datasets = _jobs(changes.jobs), _datasets(changes.datasets)
        edited, seen, is_reshaped = set(changed), set[Dataset](), False
        while True:
            datasets |= _datasets(self._links.filter(among(changed, _JOB), "is_written"))
            jobs = self._with_siblings(changed | _jobs(self._links.filter(among(datasets))))
            seen |= datasets | self._named_by(jobs)
            writers = _jobs(self._links.filter("is_written", among(seen))) - jobs
            if len(jobs) + len(writers) > MAX_SHARE * self._jobs.height:
                return None
            draft = self._draft(jobs, writers, seen, index, contents)
            before = _by_job(to_rows(GRAPH_JOBS, self._stored.jobs.filter(among(jobs | writers))))
            after = _by_job(graph_jobs(draft, draft.by_job()))
            if not is_local(draft) or any(row.is_order_bound for row in (*before.values(), *after.values())):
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
                return draft, WriteScope(jobs, datasets)
            changed, datasets, seen = changed | reached, datasets | needed, seen | named

    def _draft(
        self,
        jobs: set[Job],
        writers: set[Job],
        seen: set[Dataset],
        index: LineageCache,
        contents: LineageCache,
    ) -> CatalogDraft:
        """The `writers` are there for the columns of their tables, and keep their cached lineage."""
        variants = to_rows(JOB_VARIANTS, self._history.variants.filter(among(jobs | writers, _JOB)))
        used = self._history.uses.filter(among(seen)).select(FacetUse._fields)
        uses = list(map(FacetUse._make, used.iter_rows()))
        cadences = self._history.cadences.filter(among(jobs))
        draft = new_draft(
            self._store, self._config, self._identities, variants, uses, cadences, self._history.now
        )
        self.bound += build_part(draft, variants, uses, self._known, writers, index, contents)
        return draft

    def _named_by(self, jobs: set[Job]) -> set[Dataset]:
        listed = listed_datasets(self._history.variants.filter(among(jobs, _JOB)))
        linked = self._links.filter(among(jobs, _JOB))
        return _datasets(linked) | _datasets(self._history.names.resolve(listed))

    def _with_siblings(self, jobs: set[Job]) -> set[Job]:
        """Whether an action of Spark is a consumer depends on the others of its application."""
        applications = {
            Job(job.namespace, name) for job in jobs for name in (job.name, job.name.partition(".")[0])
        }
        return jobs | _jobs(self._jobs.filter(among(applications, ("job_namespace", "application"))))

    def _downstream(self, jobs: set[Job], after: dict[Job, GraphJobRow]) -> set[Job]:
        found, level = set(jobs), jobs
        while level:
            written = _datasets(self._links.filter(among(level, _JOB), "is_written"))
            written |= {
                _dataset(link) for job in level & after.keys() for link in after[job].links if link.is_written
            }
            level = _jobs(self._links.filter(among(written))) - found
            found |= level
        return found

    def _volatile(self, draft: CatalogDraft) -> set[Dataset]:
        now = {Dataset(row.namespace, row.name) for row in graph_datasets(draft) if row.is_volatile}
        return now | _datasets(self._stored.datasets.filter("is_volatile"))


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


def _datasets(rows: pl.DataFrame) -> set[Dataset]:
    return set(map(Dataset, rows["namespace"].to_list(), rows["name"].to_list()))


def _jobs(rows: pl.DataFrame) -> set[Job]:
    return set(map(Job, rows["job_namespace"].to_list(), rows["job_name"].to_list()))
