"""All that the catalog knows about one dataset or job."""

from collections.abc import Iterable

from callisto_dagster.catalog.questions.timeline import summary_of
from callisto_dagster.model.answers import RunSummary, Shown, ShownColumn, ShownDataset, ShownJob
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.runs import timelines

_RUNS_SHOWN = 10


def show(catalog: Catalog, name: str, *, job: bool = False) -> Shown:
    """A name that fits both a dataset and a job means the dataset, unless `job` is set."""
    if job or (catalog.job_names.matches(name) and not catalog.dataset_names.matches(name)):
        return Shown(job=_job(catalog, catalog.find_job(name)))
    return Shown(dataset=_dataset(catalog, catalog.find_dataset(name)))


def _dataset(catalog: Catalog, dataset: Dataset) -> ShownDataset:
    if (facts := catalog.dataset(dataset)) is None:
        raise InputError(
            f"`{dataset.name}` is no longer in the graph", next_step="`callisto search` finds others."
        )
    tags: dict[str | None, set[str]] = {}
    for tag in catalog.tags(dataset):
        tags.setdefault(tag.column, set()).add(f"{tag.tag}={tag.value}" if tag.value else tag.tag)
    writers = [row.job for row in catalog.writers(dataset) if row.kind != "consumer"]
    sources = {Dataset(edge.from_namespace, edge.from_name) for edge in catalog.table_edges_into(dataset)}
    targets = {Dataset(edge.to_namespace, edge.to_name) for edge in catalog.table_edges_from(dataset)}
    return ShownDataset(
        facts=facts,
        consumer=catalog.consumer(dataset),
        tags=sorted(tags.get(None, ())),
        columns=[
            ShownColumn(
                column=row.column,
                type=row.type,
                description=row.description,
                tags=sorted(tags.get(row.column, ())),
            )
            for row in catalog.columns(dataset)
        ],
        written_by=writers,
        upstream=list(catalog.described(sources - {dataset})),
        downstream=list(catalog.described(targets - {dataset})),
        runs=_latest_runs(catalog, writers),
    )


def _job(catalog: Catalog, job: Job) -> ShownJob:
    if (facts := catalog.job(job)) is None:
        raise InputError(
            f"`{job.name}` is no longer in the graph", next_step="`callisto search` finds others."
        )
    return ShownJob(
        facts=facts, runs=_latest_runs(catalog, [job]), sql=[row.sql for row in catalog.scripts(job)]
    )


def _latest_runs(catalog: Catalog, jobs: Iterable[Job]) -> list[RunSummary]:
    runs = [run for timeline in timelines(catalog, set(jobs)).values() for run in timeline.runs]
    return [
        summary_of(run) for run in sorted(runs, key=lambda run: run.started_at, reverse=True)[:_RUNS_SHOWN]
    ]
