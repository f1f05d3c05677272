"""What a refresh keeps of history, so that the next one reads only new rows. None of it is an interface."""

from datetime import datetime
from typing import Annotated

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
