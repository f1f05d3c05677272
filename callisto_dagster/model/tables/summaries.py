"""What a refresh keeps of history, so that the next one reads only new rows. None of it is an interface."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct

from callisto_dagster.model.names import Environment
from callisto_dagster.model.runtime import Mode
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.runtime import JobKind, JobName, JobNamespace, Origin


class SightingRow(Struct, gc=False):
    """A dataset's name as one job's events report it. Not an interface."""

    namespace: Annotated[str, "The namespace as it was reported."]
    name: Annotated[str, "The name as it was reported."]
    facets_id: Annotated[str | None, "Its facets, if they hold a symlink or an earlier name."]
    job_namespace: Annotated[
        str | None, "The namespace of the job whose runs name it; null in static events."
    ]
    job_name: Annotated[str | None, "That job's name as it was reported."]
    is_written: Annotated[bool | None, "Whether they write it."]
    mentions: Annotated[int, "How many runs or static events name it so."]
    first_start: Annotated[datetime | None, "The first event of the earliest of those runs."]
    last_start: Annotated[datetime | None, "That of the latest."]
    last_seen: Annotated[datetime, "The time of the latest event."]


class PlacementRow(Struct, gc=False):
    """A job as its executions report it, and the logical job that they belong to. Not an interface."""

    job_namespace: Annotated[str, "The namespace that it was reported in."]
    job_name: Annotated[str, "Its name there."]
    origin: Annotated[Origin, "events or query_history."]
    environment: Annotated[Environment, "Judged by its facets, what it writes and its commit."]
    kind: Annotated[JobKind, "job, test or group."]
    dbt_unique_id: Annotated[str | None, "Its dbt node."]
    target: Annotated[str | None, "What it writes, as in `folded_runs`."]
    shape_id: Annotated[str | None, "Its logic, as in `folded_runs`."]
    executions: Annotated[int, "How many agree in all of that."]
    started_at: Annotated[datetime, "The start of the latest."]
    placed_namespace: JobNamespace
    placed_name: JobName
    placed_environment: Annotated[Environment, "Their final environment."]


class CheckpointRow(Struct, gc=False):
    """What a job's next execution must match to share the version of its latest. Not an interface."""

    job_namespace: JobNamespace
    job_name: JobName
    version_id: Annotated[str | None, "That version. Null if any new execution may change earlier versions."]
    mode: Annotated[Mode | None, "The mode that it then has."]
    logic: Annotated[str, "Its node, materialization, reported mode, target, shape and repository."]
    core_id: Annotated[str | None, "Its core, if the job has previews, which are matched by that."]
    constants: Annotated[str | None, "The latest execution's literals."]
    dates: Annotated[str | None, "Its dates."]
    literals: Annotated[bytes | None, "How those that vary from run to run have changed so far."]
    open_commits: Annotated[list[str], "The commits of executions with no SQL that it would give a version."]
    by_commit: Annotated[bool, "Some of the job's executions have only a commit to be versioned by."]
    in_history: Annotated[bool, "Some were found in Snowflake's query history."]


class ArrivalRow(Struct, gc=False):
    """A version's first production execution, which its commit is traced from. Not an interface."""

    job_namespace: JobNamespace
    job_name: JobName
    version_id: Annotated[str, "The version."]
    commit: Annotated[str | None, "The commit that the execution ran."]
    repository: Annotated[str | None, "The repository that it named."]
    code_path: Annotated[str | None, "The file of its code."]
    target: Annotated[str | None, "The table that its SQL fills."]
    started_at: Annotated[datetime, "Its start."]
    previous_commit: Annotated[str | None, "The commit of the job's execution before it."]
    previous_at: Annotated[datetime | None, "That execution's start."]
    previous_since: Annotated[datetime | None, "When the version before it arrived."]
    any_repository: Annotated[str | None, "The first repository that any of its executions named."]
    previewed_in: Annotated[int | None, "The first pull request that ran it before production did."]


class DatasetUseRow(Struct, gc=False):
    """The production runs or static events that name a dataset with one set of facets. Not an interface."""

    namespace: Annotated[str, "The dataset's namespace."]
    name: Annotated[str, "Its name."]
    facets_id: Annotated[str | None, "Those facets, in `facet_sets`."]
    role: Annotated[str, "inputs, outputs, described by a dataset event, or designed by a job event."]
    integration: Annotated[str | None, "The tool that reported the runs."]
    mentions: Annotated[int, "How many there are."]
    successes: Annotated[int, "How many of them succeeded."]
    first_seen: Annotated[datetime, "The start of the first."]
    last_seen: Annotated[datetime, "The time of their latest event."]
    last_success: Annotated[datetime | None, "That of the latest success."]


class DatasetCheckRow(Struct, gc=False):
    """The latest production run with one set of assertions, or any in which one failed. Not an interface."""

    namespace: Annotated[str, "The dataset's namespace."]
    name: Annotated[str, "Its name."]
    facets_id: Annotated[str, "The facets that hold the assertions, in `facet_sets`."]
    failed_in: Annotated[str | None, "If one of them failed, the execution."]
    mentions: Annotated[int, "How often they were reported."]
    checked_at: Annotated[datetime, "When the run ended."]
    run_id: Annotated[str | None, "The run's id."]
    job_namespace: JobNamespace
    job_name: JobName


class UnclaimedQueryRow(Struct, gc=False):
    """A consumer's SELECT, or a write that only ACCESS_HISTORY shows. Not an interface."""

    namespace: Annotated[str, "The account."]
    query_id: Annotated[str, "The query."]
    batch: Annotated[int, "The batch of its raw row."]
    role: Annotated[str | None, "The role that a SELECT ran with."]
    tool: Annotated[str | None, "The tool of its consumer; null for a write."]
    consumer: Annotated[str | None, "Its consumer."]
    shape: Annotated[int | None, "A hash of its text, less literals."]
    access_id: Annotated[str | None, "For a write, a hash of what it read and wrote."]
    at: Annotated[datetime | None, "Its start."]
    until: Annotated[datetime | None, "The end of a SELECT."]


class CadenceRow(Struct, gc=False):
    """How often a production job runs, or a consumer sends queries. Not an interface."""

    source: Annotated[Literal["executions", "queries"], "executions or queries."]
    namespace: Annotated[str, "The job's namespace, or the consumer's tool."]
    name: Annotated[str, "Its name."]
    runs: Annotated[int, "How many there have been."]
    last_seen: Annotated[datetime, "The end of the latest."]
    median_gap_s: Annotated[float | None, "The median time between two."]
    long_gap_s: Annotated[float | None, "The time that 99% of those stay within."]


class DatasetLink(Struct, gc=False):
    """A dataset that a job names, or whose columns its lineage looks up."""

    namespace: str
    name: str
    is_read: bool = False
    is_written: Annotated[bool, "The job writes or drops it."] = False
    in_code: bool = False
    at_runtime: bool = False
    first_seen: datetime | None = None
    is_dated: Annotated[bool, "The time of its last read comes from the job's SQL."] = False
    follows_read: Annotated[bool, "A run of the steady variant moves that time."] = False
    follows_write: Annotated[bool, "It moves the time of its last write."] = False


class GraphJobRow(Struct, gc=False, kw_only=True):
    """What a job's rows in the graph depend on. Not an interface."""

    namespace: JobNamespace
    name: JobName
    steady_variant: Annotated[str | None, "The variant of which one more run would move only times."]
    application: Annotated[str, "For an action of Spark, its application; else its own name."]
    is_order_bound: Annotated[bool, "Its lineage depends on the order of other jobs, as in a cycle."]
    links: Annotated[list[DatasetLink], "The datasets."]
    looked_up: Annotated[list[str], "The last part of each name that its lineage looks up; / for any path."]
    tool: Annotated[str | None, "For a consumer in query history, its tool there."]
    consumer: Annotated[str | None, "Its name there."]


class GraphDatasetRow(Struct, gc=False):
    """A dataset that a refresh has to treat with care. Not an interface."""

    namespace: Annotated[str, "Its namespace."]
    name: Annotated[str, "Its name."]
    is_invented: Annotated[bool, "It is a consumer that no producer reports as a dataset."]
    is_volatile: Annotated[
        bool, "It has been dropped, or is a staging table, so any use may change its rows."
    ]
    contested_until: Annotated[datetime | None, "Uses up to this time have facets that later ones replaced."]
    is_only_in_sql: Annotated[bool | None, "No source names it, but the SQL of some job."] = None
    is_registered: Annotated[bool | None, "The registry names it."] = None


_JOB = ("job_namespace", "job_name")

DATASET_SIGHTINGS = Table(
    "dataset_sightings", SightingRow, key=("namespace", "name", "facets_id", *_JOB, "is_written")
)
JOB_PLACEMENTS = Table(
    "job_placements",
    PlacementRow,
    key=(*_JOB, "origin", "environment", "kind", "dbt_unique_id", "target", "shape_id"),
)
JOB_CHECKPOINTS = Table("job_checkpoints", CheckpointRow, key=_JOB)
VERSION_ARRIVALS = Table("version_arrivals", ArrivalRow, key=(*_JOB, "version_id"))
DATASET_USES = Table(
    "dataset_uses", DatasetUseRow, key=("namespace", "name", "facets_id", "role", "integration")
)
DATASET_CHECKS = Table("dataset_checks", DatasetCheckRow, key=("namespace", "name", "facets_id", "failed_in"))
UNCLAIMED_QUERIES = Table(
    "unclaimed_queries", UnclaimedQueryRow, key=("namespace", "query_id"), recency="batch"
)
CADENCES = Table("cadences", CadenceRow, key=("source", "namespace", "name"))
GRAPH_JOBS = Table("graph_jobs", GraphJobRow, key=("namespace", "name"))
GRAPH_DATASETS = Table("graph_datasets", GraphDatasetRow, key=("namespace", "name"))
