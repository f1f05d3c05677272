"""All that the catalog knows about one dataset or job."""

import polars as pl

from callisto_dagster.identity.search import NameIndex
from callisto_dagster.model.answers import Shown, ShownColumn, ShownDataset, ShownJob
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset, Job, Node
from callisto_dagster.model.tables.catalog import JOBS, JobRow
from callisto_dagster.model.tables.runtime import JOB_VARIANTS, JobVariantRow
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.runs import latest_runs
from callisto_dagster.services.questions.trace import find_node

_RUNS_SHOWN = 10


def show(catalog: Catalog, name: str, *, job: bool = False) -> Shown:
    """A name that fits both a dataset and a job means the dataset, unless `job` is set."""
    if job or not catalog.dataset_names.matches(name):
        if catalog.job_names.matches(name):
            return Shown(job=_job(catalog, catalog.find_job(name)))
        if outside := _outside_the_graph(catalog, name, anywhere=job):
            return Shown(job=_job_from_runs(catalog, outside))
    if job:
        return Shown(job=_job(catalog, catalog.find_job(name)))
    return Shown(dataset=_dataset(catalog, find_node(catalog, name)))


def _dataset(catalog: Catalog, node: Node) -> ShownDataset:
    dataset = node.dataset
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
        runs=latest_runs(catalog, writers, _RUNS_SHOWN, IN_PRODUCTION),
        column=node.column,
    )


def _job(catalog: Catalog, job: Job) -> ShownJob:
    if (facts := catalog.job(job)) is None:
        raise InputError(
            f"`{job.name}` is no longer in the graph", next_step="`callisto search` finds others."
        )
    return ShownJob(
        facts=facts,
        runs=latest_runs(catalog, [job], _RUNS_SHOWN, IN_PRODUCTION),
        sql=[row.sql for row in catalog.scripts(job)],
        datasets=list(catalog.described({*facts.inputs, *facts.outputs})),
    )


def _outside_the_graph(catalog: Catalog, name: str, *, anywhere: bool) -> Job | None:
    """A job that has run only in CI or development; with `anywhere`, also a deleted one or a whole DAG."""
    ran = catalog.snapshot.scan(JOB_VARIANTS).filter(pl.col("executions") > 0)
    ran = ran if anywhere else ran.filter(~IN_PRODUCTION.any().over(JOB))
    index = NameIndex(Job(*key) for key in ran.select(JOB).unique().collect().iter_rows())
    return index.find(name, "job") if index.matches(name) else None


def _job_from_runs(catalog: Catalog, job: Job) -> ShownJob:
    own = (pl.col("job_namespace") == job.namespace) & (pl.col("job_name") == job.name)
    variants = catalog.snapshot.rows(JOB_VARIANTS, own, pl.col("executions") > 0)
    latest = max(variants, key=lambda one: (one.environment == "production", one.last_seen_at))
    alike = [one for one in variants if one.environment == latest.environment]
    deleted = catalog.snapshot.rows(JOBS, pl.col("namespace") == job.namespace, pl.col("name") == job.name)
    facts = deleted[0] if deleted else _facts(catalog, latest, alike)
    return ShownJob(
        facts=facts,
        runs=latest_runs(catalog, [job], _RUNS_SHOWN),
        sql=[statement.text for statement in latest.statements],
        environment=latest.environment,
        datasets=list(catalog.described({*facts.inputs, *facts.outputs})),
    )


def _facts(catalog: Catalog, latest: JobVariantRow, variants: list[JobVariantRow]) -> JobRow:
    return JobRow(
        namespace=latest.job_namespace,
        name=latest.job_name,
        kind="test" if latest.kind == "test" else "job",
        integration=latest.integration,
        evidence=None,
        inputs=[catalog.identities.dataset(one.namespace, one.name) for one in latest.inputs],
        outputs=[catalog.identities.dataset(one.namespace, one.name) for one in latest.outputs],
        dialect=None,
        default_db=None,
        default_schema=None,
        unique_id=latest.dbt_unique_id,
        repository=latest.repository,
        code_path=latest.code_path,
        owners=[],
        description=None,
        problem=None,
        seen_in="runtime",
        runs=sum(one.executions for one in variants),
        first_seen=min(one.first_seen_at for one in variants),
        last_seen=latest.last_seen_at,
        cadence_s=None,
        stale=False,
        ended_at=None,
    )
