"""Executions of logical jobs, their versions, and the figures of each version.

Dataset names stay as producers spelled them. Every figure is null where nobody reported it.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct

from callisto_dagster.model.names import Environment
from callisto_dagster.model.runtime import Cause, Metric, Mode
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import RunDataset, RunState

# A `group` only holds other jobs (a DAG, a dbt invocation, a Spark application); a `test` checks a table.
JobKind = Literal["job", "test", "group"]
Origin = Literal["events", "query_history", "job_event"]

JobNamespace = Annotated[str, "The logical job's namespace."]
JobName = Annotated[str, "The job's name: a dbt node's unique id, else its reported name made stable."]


class SentSql(Struct, frozen=True, gc=False):
    """One SQL text that a job sent; it may hold several statements."""

    sql_id: Annotated[str | None, "The text, in `sql_texts`."]
    query_id: Annotated[str | None, "Else the query, in Snowflake's history."]
    dialect: Annotated[str | None, "A sqlglot name: the producer's, else that of the platform."]
    default_database: str | None
    default_schema: str | None


class StatementText(SentSql, frozen=True, gc=False):
    text: str


class SourceRead(Struct, frozen=True, gc=False):
    dataset: str
    records: int


class Measures(Struct, gc=False, kw_only=True):
    """The figures of one execution, each with where it came from."""

    duration_ms: Annotated[int | None, "Its queries' total time, else from its start to its end."] = None
    duration_source: Annotated[str | None, "Where duration_ms came from."] = None
    wall_ms: Annotated[int | None, "From its start to its end, as its producer reported them."] = None
    queued_ms: Annotated[int | None, "The part of duration_ms spent waiting for a warehouse or lock."] = None
    rows_returned: Annotated[int | None, "Rows written, or for a read, rows sent to the client."] = None
    rows_source: Annotated[str | None, "Where rows_returned came from."] = None
    bytes_returned: Annotated[int | None, "Bytes written, or for a read, the size of the result."] = None
    bytes_source: Annotated[str | None, "Where bytes_returned came from."] = None
    bytes_scanned: Annotated[int | None, "Bytes read from storage."] = None
    scanned_source: Annotated[str | None, "Where bytes_scanned came from."] = None
    records_read: Annotated[list[SourceRead], "Records read from each source."] = []
    records_source: Annotated[str | None, "Where records_read came from."] = None
    credits: Annotated[float | None, "Snowflake credits attributed to its queries."] = None
    warehouse_size: Annotated[str | None, "The size of the warehouse that ran its longest query."] = None
    cached: Annotated[bool, "It reused a cached result, so its figures do not reflect its logic."] = False


class FoldedRunRow(Measures, gc=False, kw_only=True):
    """The reported runs and queries that make up one execution of a job, before it is given a version."""

    execution_id: Annotated[str, "A hash of its main run's job and id, or of its first query's id."]
    family: Annotated[str, "The parent run's id or the query's id. A family is recomputed as a whole."]
    started_at: Annotated[datetime, "Its start, else its earliest event."]
    ended_at: Annotated[datetime | None, "Its end."] = None
    last_event_at: Annotated[datetime, "The time of its latest event."]
    job_namespace: Annotated[str, "The namespace that it was reported in."]
    job_name: Annotated[str, "Its logical name."]
    reported_names: Annotated[list[str], "The job names that its producer used."] = []
    run_id: Annotated[str | None, "Its main run's id."] = None
    query_ids: Annotated[list[str], "Its queries, each once."] = []
    origin: Annotated[Origin, "events, or query_history if no event reports it."]
    kind: Annotated[JobKind, "job, test, or a group of other jobs."] = "job"
    integration: Annotated[str | None, "dbt, airflow, spark and so on."] = None
    state: Annotated[RunState, "COMPLETE, FAIL, ABORT or RUNNING."]
    error: Annotated[str | None, "Why it failed."] = None
    delivered: Annotated[bool, "It succeeded, or it is a stream, which writes while it runs."] = False
    map_index: Annotated[int | None, "For an instance of a mapped Airflow task, its index."] = None
    dag_run_id: Annotated[str | None, "For such an instance, its parent run's id."] = None
    environment: Annotated[Environment, "Judged by its facets and by what it writes."] = "production"
    pull_request: Annotated[int | None, "The pull request that it ran for."] = None
    repository: Annotated[str | None, "The repository of its code, as OWNER/REPO."] = None
    commit: Annotated[str | None, "The commit that it ran."] = None
    code_path: Annotated[str | None, "The file of its code."] = None
    dbt_unique_id: Annotated[str | None, "Its dbt node."] = None
    materialization: Annotated[str | None, "How dbt builds it."] = None
    mode: Annotated[Mode | None, "full, incremental or view, where the run itself shows it."] = None
    target: Annotated[str | None, "Its first output's name, in lower case and less environment names."] = None
    shape_id: Annotated[str | None, "A hash of its logic, less literals and schemas."] = None
    core_id: Annotated[str | None, "A hash of its logic, less the filters that make it incremental."] = None
    constants: Annotated[str | None, "The literals and schemas left out of the shape."] = None
    dates: Annotated[str | None, "The dates left out of the shape."] = None
    awaits_history: Annotated[bool, "It ran on Snowflake, and the history lacks some of its queries."] = False
    datasets_id: Annotated[str, "A hash of its inputs' and outputs' names, less partitions."] = ""
    job_facets_id: Annotated[str | None, "Its job facets, in `facet_sets`."] = None
    statements: Annotated[list[SentSql], "Its SQL, in order."] = []
    inputs: Annotated[list[RunDataset], "What it read, less scratch tables."] = []
    outputs: Annotated[list[RunDataset], "What it wrote, less scratch tables."] = []


class ExecutionRow(Measures, gc=False, kw_only=True):
    """One execution of one logical job, in any environment."""

    execution_id: Annotated[str, "Its SQL, datasets and queries are under this id in `folded_runs`."]
    job_namespace: JobNamespace
    job_name: JobName
    run_id: Annotated[str | None, "Its main run's id, in `runs`."]
    kind: Annotated[JobKind, "job, test, or a group of other jobs."]
    environment: Annotated[Environment, "production, preview or development."]
    state: Annotated[RunState, "COMPLETE, FAIL, ABORT or RUNNING."]
    started_at: Annotated[datetime, "Its start, else its earliest event."]
    ended_at: Annotated[datetime | None, "Its end."]
    version_id: Annotated[str, "Its version, in `job_versions`."]
    version: Annotated[int | None, "That version's number."]
    mode: Annotated[Mode | None, "full, incremental or view."]
    commit: Annotated[str | None, "The commit that it ran."]
    repository: Annotated[str | None, "The repository of that commit, as OWNER/REPO."]
    pull_request: Annotated[int | None, "For a preview, the pull request that it ran for."]
    pending: Annotated[bool, "It is newer than what Snowflake's history is known to cover."]


class JobVersionRow(Struct, gc=False):
    """One state of a job's logic."""

    job_namespace: JobNamespace
    job_name: JobName
    version_id: Annotated[str, "A hash of the logic."]
    version: Annotated[int | None, "Its number, in order of first production run. Provisional in a preview."]
    environment: Annotated[Environment, "production if it ever ran there, else preview, else development."]
    current: Annotated[bool, "Production ran this version last."]
    first_seen_at: Annotated[datetime, "Its first execution in that environment."]
    last_seen_at: Annotated[datetime, "Its latest execution in that environment."]
    executions: Annotated[int, "How many it had there."]
    commit: Annotated[str | None, "The commit that edited it, else the one that it first ran at."]
    repository: Annotated[str | None, "The repository, as OWNER/REPO."]
    pull_request: Annotated[int | None, "The pull request that brought it."]


class JobVariantRow(Struct, gc=False):
    """A job's executions that agree in environment, version, mode and datasets, with the latest one's SQL.

    A job event is a variant with no version and no executions. Lineage needs this table alone.
    """

    variant_id: Annotated[str, "A hash of what those executions agree in."]
    job_namespace: JobNamespace
    job_name: JobName
    reported_names: Annotated[list[str], "The job names that its producer used."]
    origin: Annotated[Origin, "events, query_history or job_event."]
    kind: Annotated[JobKind, "job, test, or a group of other jobs."]
    integration: Annotated[str | None, "dbt, airflow, spark and so on."]
    environment: Annotated[Environment, "production, preview or development."]
    version_id: Annotated[str | None, "Its version, in `job_versions`."]
    version: Annotated[int | None, "That version's number."]
    current: Annotated[bool, "Production ran this version last; or it is the job's latest job event."]
    mode: Annotated[Mode | None, "full, incremental or view."]
    first_seen_at: Annotated[datetime, "The start of the first of those executions."]
    last_seen_at: Annotated[datetime, "The time of their latest event."]
    executions: Annotated[int, "How many there are."]
    completed: Annotated[int, "How many of them succeeded, or are streams that have written."]
    last_state: Annotated[RunState | None, "The state of the latest."]
    dbt_unique_id: Annotated[str | None, "Its dbt node."]
    materialization: Annotated[str | None, "How dbt builds it."]
    target: Annotated[str | None, "Its first output's name, in lower case and less environment names."]
    repository: Annotated[str | None, "The repository of its code, as OWNER/REPO."]
    code_path: Annotated[str | None, "Its file: within the dbt project or repository, or absolute."]
    job_facets_id: Annotated[str | None, "Its job facets, in `facet_sets`."]
    statements: Annotated[list[StatementText], "The SQL of the latest successful execution, else the latest."]
    inputs: Annotated[list[RunDataset], "What that execution read, less scratch tables."]
    outputs: Annotated[list[RunDataset], "What it wrote, less scratch tables."]
    execution_id: Annotated[str | None, "That execution, in `executions`."] = None


class VersionStatRow(Struct, gc=False):
    """One metric over a version's successful, uncached executions in one environment and mode."""

    job_namespace: JobNamespace
    job_name: JobName
    version_id: Annotated[str, "The version, in `job_versions`."]
    version: Annotated[int | None, "Its number."]
    environment: Annotated[Environment, "production, preview or development."]
    mode: Annotated[Mode | None, "full, incremental or view."]
    metric: Annotated[Metric, "The metric, whose name gives the unit."]
    dataset: Annotated[str | None, "For records_read, the source."]
    source: Annotated[str, "Where the figures came from. Those of different sources are never mixed."]
    median: Annotated[float, "The median."]
    low: Annotated[float, "The least."]
    high: Annotated[float, "The greatest."]
    runs: Annotated[int, "How many executions reported it."]


class ChartPoint(Struct, frozen=True, gc=False):
    at: datetime
    value: float
    version: int


class RegressionRow(Struct):
    """A lasting increase in what a production job costs, with its likeliest cause."""

    rank: Annotated[int, "From 1: those that still last come first, then the steepest."]
    job_namespace: JobNamespace
    job_name: JobName
    metric: Annotated[Metric, "The metric that shows it best."]
    other_metrics: Annotated[list[Metric], "Those that rose with it."]
    started_at: Annotated[datetime, "The first execution after the step."]
    before: Annotated[float, "The median just before it."]
    after: Annotated[float, "The median just after it."]
    ratio: Annotated[float, "after / before."]
    ongoing: Annotated[bool, "The latest executions are still at the higher level."]
    cause: Annotated[Cause, "code_change, upstream_change, input_growth, warehouse_change or unexplained."]
    reason: Annotated[str, "The cause, in words."]
    cause_namespace: Annotated[str | None, "The namespace of the job that changed, which may be upstream."]
    cause_name: Annotated[str | None, "That job's name."]
    version: Annotated[int | None, "That job's new version."]
    commit: Annotated[str | None, "That version's commit."]
    repository: Annotated[str | None, "Its repository, as OWNER/REPO."]
    pull_request: Annotated[int | None, "Its pull request."]
    points: Annotated[list[ChartPoint], "The executions around the step."]


class CommitRow(Struct, gc=False):
    """A recent commit on the production branch of a repository that has a local clone."""

    repository: Annotated[str, "The repository's name in the config."]
    commit: Annotated[str, "The commit's id."]
    position: Annotated[int, "Its place on the branch, from 1, along first parents."]
    committed_at: Annotated[datetime, "Its committer's time."]
    pull_request: Annotated[int | None, "The pull request that its subject names."]
    files: Annotated[list[str], "The files that it changed."]


_JOB = ("job_namespace", "job_name")

COMMITS = Table("raw_commits", CommitRow, key=("repository", "commit"), raw=True)
FOLDED_RUNS = Table(
    "folded_runs", FoldedRunRow, key=("execution_id",), recency="started_at", ids=("execution_id", "family")
)
EXECUTIONS = Table("executions", ExecutionRow, key=("execution_id",), recency="started_at")
JOB_VERSIONS = Table("job_versions", JobVersionRow, key=(*_JOB, "version_id"))
JOB_VARIANTS = Table("job_variants", JobVariantRow, key=("variant_id",))
JOB_VERSION_STATS = Table(
    "job_version_stats",
    VersionStatRow,
    key=(*_JOB, "version_id", "environment", "mode", "metric", "dataset", "source"),
)
REGRESSIONS = Table("regressions", RegressionRow, key=("rank",))
