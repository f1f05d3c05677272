"""One job's versions, side by side or in a list."""

from collections import defaultdict
from collections.abc import Collection

import polars as pl

from callisto_dagster.identity.search import NameIndex
from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import Comparison, History, VersionChoice
from callisto_dagster.model.tables.runtime import (
    EXECUTIONS,
    JOB_VARIANTS,
    JOB_VERSIONS,
    ExecutionRow,
    JobVariantRow,
    JobVersionRow,
)
from callisto_dagster.runtime.analysis.record import JobRecord, compare_versions, history
from callisto_dagster.runtime.executions.jobs import JOB
from callisto_dagster.store.reader import Snapshot, StoreReader

_DEFAULT = VersionChoice()


def compare_job(
    snapshot: Snapshot,
    name: str,
    before: VersionChoice = _DEFAULT,
    after: VersionChoice = _DEFAULT,
    *,
    with_difference: bool = False,
) -> Comparison:
    """By default, the version that production runs now against the one before it."""
    return compare_versions(_record(snapshot, name), before, after, with_difference=with_difference)


def job_history(snapshot: Snapshot, name: str) -> History:
    return history(_record(snapshot, name))


def _record(snapshot: Snapshot, name: str) -> JobRecord:
    job = find_job(snapshot, name)
    return read_records(snapshot, [job])[job]


def find_job(snapshot: StoreReader, name: str) -> Job:
    """By its name, one that its producer used, or the table that it fills; production's jobs come first."""
    known = snapshot.scan(JOB_VARIANTS).filter(pl.col("executions") > 0)
    described = (
        known.select(*JOB, "reported_names", "target", "environment", "kind", "origin").unique().collect()
    )
    in_production = described.filter(pl.col("environment") == "production")
    for jobs in (in_production.filter(pl.col("origin") == "events"), in_production, described):
        for spellings in (pl.col("job_name"), pl.col("reported_names"), pl.col("target")):
            index = _index(jobs, spellings)
            if index.matches(name):
                return index.find(name, "job")
    return _index(described, pl.col("job_name")).find(name, "job")


def _index(jobs: pl.DataFrame, spellings: pl.Expr) -> NameIndex[Job]:
    rows = jobs.select(*JOB, spelling=pl.concat_list(spellings)).explode("spelling").drop_nulls().unique()
    return NameIndex(
        aliases=[(Job(space, spelling), Job(space, name)) for space, name, spelling in rows.iter_rows()]
    )


def read_records(snapshot: StoreReader, jobs: Collection[Job]) -> dict[Job, JobRecord]:
    """Leaves out the jobs that never ran."""
    named = pl.col("job_name").is_in([job.name for job in jobs])
    executions: dict[Job, list[ExecutionRow]] = defaultdict(list)
    versions: dict[Job, dict[str, JobVersionRow]] = defaultdict(dict)
    variants: dict[Job, list[JobVariantRow]] = defaultdict(list)
    for run in sorted(snapshot.rows(EXECUTIONS, named), key=lambda run: (run.started_at, run.execution_id)):
        executions[Job(run.job_namespace, run.job_name)].append(run)
    for version in snapshot.rows(JOB_VERSIONS, named):
        versions[Job(version.job_namespace, version.job_name)][version.version_id] = version
    for variant in snapshot.rows(JOB_VARIANTS, named):
        variants[Job(variant.job_namespace, variant.job_name)].append(variant)
    return {
        job: JobRecord(job, versions[job], executions[job], variants[job])
        for job in jobs
        if job in executions
    }
