"""OpenLineage events as they were received, and the runs that they add up to.

Names here are exactly as producers spelled them. Facets that repeat from run to run are kept once, in
`facet_sets` and `sql_texts`, so later steps do their work once per distinct value instead of once per run.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct

from callisto_dagster.model.tables.declare import Table

EventKind = Literal["run", "job", "dataset"]
RunState = Literal["COMPLETE", "FAIL", "ABORT", "RUNNING"]


class EventRow(Struct, gc=False):
    """One distinct OpenLineage event, less its credentials."""

    event_id: Annotated[str, "A hash of the event's JSON, blind to layout and key order."]
    batch: Annotated[int, "Grows with each write to this table, so a later step can read only what is new."]
    received_at: Annotated[datetime, "When it was stored."]
    origin: Annotated[str, "The file, URL or topic that it came from."]
    kind: Annotated[EventKind, "run, job or dataset."]
    event_type: Annotated[str | None, "START, RUNNING, COMPLETE, FAIL, ABORT or OTHER."]
    event_time: Annotated[datetime, "The producer's time; one with no zone is taken as UTC."]
    job_namespace: Annotated[str | None, "The job's namespace."]
    job_name: Annotated[str | None, "The job's name."]
    run_id: Annotated[str | None, "The run's id."]
    event_json: Annotated[str, "The event."]


class RejectRow(Struct):
    """Something that was offered as an event and cannot be used."""

    reject_id: Annotated[str, "A hash of the origin and the content."]
    origin: Annotated[str, "The file, URL or topic that it came from."]
    line: Annotated[int | None, "The line that it starts on."]
    reason: Annotated[str, "Why it cannot be used."]
    content: Annotated[str, "All of it, less credentials; empty if it is nothing like an event."]


class EventFileRow(Struct):
    """An event file that has been read to its end, and is skipped until it changes."""

    origin: Annotated[str, "The file's path or URL."]
    stamp: Annotated[str, "Its size and modification time, or its ETag."]
    read_bytes: Annotated[int | None, "The size of its complete lines, which are not parsed again."] = None
    read_lines: Annotated[int | None, "The number of those lines."] = None
    read_hash: Annotated[str | None, "Their hash: if they change, the whole file is read again."] = None
    read_by: Annotated[str | None, "A hash of the code that read it. Other code retries its rejects."] = None


class KafkaOffsetRow(Struct):
    """How far this store has read a partition of a Kafka topic."""

    cluster: Annotated[str, "The cluster's id."]
    topic: Annotated[str, "The topic."]
    partition: Annotated[int, "The partition's number."]
    next_offset: Annotated[int, "The offset of the first message that has not been read."]


class RemovedEventRow(Struct, gc=False):
    """An event that `callisto remove-events` deleted. It is not stored again if a source repeats it."""

    event_id: Annotated[str, "The id that it had."]
    removed_at: Annotated[datetime, "When it was removed."]
    received_at: Annotated[datetime, "When it had been stored."]
    origin: Annotated[str, "The file, URL or topic that it came from."]
    event_time: Annotated[datetime, "The producer's time."]
    job_namespace: Annotated[str | None, "The job's namespace."]
    job_name: Annotated[str | None, "The job's name."]
    run_id: Annotated[str | None, "The run's id."]


class RunDataset(Struct, gc=False):
    """A dataset that a run read or wrote."""

    namespace: str
    name: str
    facets_id: Annotated[str | None, "Its dataset facets, in `facet_sets`."]
    io_facets_id: Annotated[str | None, "Its input or output facets except statistics, in `facet_sets`."]
    row_count: Annotated[int | None, "From inputStatistics or outputStatistics."]
    size_bytes: Annotated[int | None, "From inputStatistics or outputStatistics."]


class RunRow(Struct, gc=False):
    """One run as its producer reported it, with all its events merged in time order."""

    job_namespace: Annotated[str, "The job's namespace."]
    job_name: Annotated[str, "The job's name."]
    run_id: Annotated[str, "The run's id; one id can span several jobs."]
    batch: Annotated[int, "The latest batch of events that added to it."]
    state: Annotated[RunState, "How its last attempt ended, or RUNNING. Spark's FAIL outweighs its COMPLETE."]
    started_at: Annotated[datetime | None, "The earliest START of its last attempt."]
    ended_at: Annotated[datetime | None, "The end of that attempt."]
    duration_ms: Annotated[int | None, "From `started_at` to `ended_at`."]
    first_event_at: Annotated[datetime, "Its earliest event of any type."]
    last_event_at: Annotated[datetime, "Its latest event of any type."]
    producer: Annotated[str | None, "The URI of the program that reported it."]
    parent_namespace: Annotated[str | None, "The parent job's namespace."]
    parent_name: Annotated[str | None, "The parent job's name."]
    parent_run_id: Annotated[str | None, "The parent run's id."]
    query_id: Annotated[str | None, "The warehouse's id for its query, from the externalQuery facet."]
    query_source: Annotated[str | None, "That warehouse's namespace."]
    error: Annotated[str | None, "The message of the errorMessage facet."]
    sql_id: Annotated[str | None, "Its SQL, in `sql_texts`."]
    job_facets_id: Annotated[str | None, "Its job facets but `sql`, in `facet_sets`."]
    run_facets_json: Annotated[str | None, "Its other run facets, as a JSON object."]
    inputs: Annotated[list[RunDataset], "What it read, in order of name."]
    outputs: Annotated[list[RunDataset], "What it wrote, in the producer's order."]


class JobEventRow(Struct, gc=False):
    """A job event: what a producer says about a job apart from any run."""

    event_id: Annotated[str, "The event, in `raw_openlineage_events`."]
    event_time: Annotated[datetime, "The producer's time."]
    job_namespace: Annotated[str, "The job's namespace."]
    job_name: Annotated[str, "The job's name."]
    sql_id: Annotated[str | None, "Its SQL, in `sql_texts`."]
    job_facets_id: Annotated[str | None, "Its job facets but `sql`, in `facet_sets`."]
    inputs: Annotated[list[RunDataset], "What it reads."]
    outputs: Annotated[list[RunDataset], "What it writes."]


class DatasetEventRow(Struct, gc=False):
    """A dataset event: what a producer says about a dataset apart from any job."""

    event_id: Annotated[str, "The event, in `raw_openlineage_events`."]
    event_time: Annotated[datetime, "The producer's time."]
    namespace: Annotated[str, "The dataset's namespace."]
    name: Annotated[str, "The dataset's name."]
    facets_id: Annotated[str | None, "Its facets, in `facet_sets`."]


class FacetSetRow(Struct, gc=False):
    """A distinct set of facets. One that a producer deleted stays in it, with `_deleted` true."""

    facets_id: Annotated[str, "A hash of the JSON."]
    facets_json: Annotated[str, "A JSON object from each facet's name to its content."]


class SqlTextRow(Struct, gc=False):
    """A distinct `sql` facet."""

    sql_id: Annotated[str, "A hash of the text and the dialect."]
    query: Annotated[str, "The text; it may hold several statements."]
    dialect: Annotated[str | None, "The dialect, where the producer named one."]


RAW_EVENTS = Table("raw_openlineage_events", EventRow, key=("event_id",), raw=True, ids=("run_id",))
RAW_REJECTS = Table("raw_openlineage_rejects", RejectRow, key=("reject_id",), raw=True)
EVENT_FILES = Table("raw_openlineage_files", EventFileRow, key=("origin",), raw=True)
KAFKA_OFFSETS = Table("raw_kafka_offsets", KafkaOffsetRow, key=("cluster", "topic", "partition"), raw=True)
REMOVED_EVENTS = Table("raw_openlineage_removals", RemovedEventRow, key=("event_id",), raw=True)
RUNS = Table(
    "runs",
    RunRow,
    key=("job_namespace", "job_name", "run_id"),
    recency="batch",
    ids=("run_id", "parent_run_id"),
)
JOB_EVENTS = Table("job_events", JobEventRow, key=("event_id",))
DATASET_EVENTS = Table("dataset_events", DatasetEventRow, key=("event_id",))
FACET_SETS = Table("facet_sets", FacetSetRow, key=("facets_id",))
SQL_TEXTS = Table("sql_texts", SqlTextRow, key=("sql_id",))
