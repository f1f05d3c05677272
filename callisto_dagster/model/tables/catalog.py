"""The production graph. Every dataset here goes by its one identity, and no row depends on the wall clock.

A row that has left the graph stays, with `ended_at` set. Filter on it to see the graph at any moment.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct

from callisto_dagster.model.graph import ConsumerKind, DatasetKind, SeenIn
from callisto_dagster.model.names import Dataset, EdgeType, Evidence, Job
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.treatment import Treatment

JobKind = Literal["job", "view", "load", "code", "consumer", "test", "link", "wildcard"]
SchemaSource = Literal["snowflake", "avro", "sql", "facet", "code", "config"]


class NamespaceIdentityRow(Struct, gc=False):
    """A way to spell an account, bucket or cluster, and the one name that it goes by."""

    spelling: Annotated[str, "The spelling, without parts that never matter, such as a default port."]
    namespace: Annotated[str, "The name that it goes by."]


class DatasetIdentityRow(Struct, gc=False):
    """A dataset as a producer or a source named it, and the one identity that it has in the graph."""

    reported_namespace: Annotated[str, "The namespace as it was reported."]
    reported_name: Annotated[str, "The name as it was reported."]
    namespace: Annotated[str, "Its identity's namespace."]
    name: Annotated[str, "Its identity's name."]
    reason: Annotated[str, "same, spelling, symlink, rename, alias, or run for a name that only one run has."]


class DatasetRow(Struct, kw_only=True, gc=False):
    """A table, view, folder, topic or consumer."""

    namespace: Annotated[str, "Its account, bucket or cluster."]
    name: Annotated[str, "Its name there."]
    kind: Annotated[
        DatasetKind, "table, view, stream, files, topic, stage, object, dataset, or a consumer's."
    ]
    platform: Annotated[str, "Such as snowflake, s3 or tableau."]
    aliases: Annotated[list[Dataset], "Its other identities: a table's path, an earlier name."]
    description: Annotated[str | None, "From the platform's comment or the documentation facet."]
    owners: Annotated[list[str], "Its own owners, else those of the jobs that write it."]
    schema_source: Annotated[SchemaSource | None, "Where its columns come from."]
    schema_closed: Annotated[bool, "Whether all of its columns are known."]
    column_count: Annotated[int, "How many are known."]
    schema_file: Annotated[str | None, "The `.avsc` file that describes it."]
    seen_in: Annotated[SeenIn, "code, runtime or both."]
    first_seen: Annotated[datetime | None, "When it was first mentioned."]
    last_written_at: Annotated[datetime | None, "The end of the last successful run that wrote it."]
    last_read_at: Annotated[datetime | None, "The last run or query that read it."]
    stale: Annotated[bool, "Every job that writes it is stale."]
    ended_at: Annotated[datetime | None, "When it was dropped."]

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.namespace, self.name)


class ColumnRow(Struct, gc=False):
    """A column of a dataset's current schema. A nested field has a dotted name."""

    namespace: Annotated[str, "The dataset's namespace."]
    name: Annotated[str, "The dataset's name."]
    column: Annotated[str, "The column's name."]
    position: Annotated[int, "Its place, from 1."]
    type: Annotated[str | None, "Its type, as its source spells it."]
    description: Annotated[str | None, "Its comment."]
    nested: Annotated[bool, "It is a field inside another column."]
    schema_id: Annotated[str, "A hash of the dataset's schema; a refresh keeps the rows whose hash stays."]


class SchemaVersionRow(Struct, gc=False):
    """A schema that a dataset has had, as one source told it."""

    namespace: Annotated[str, "The dataset's namespace."]
    name: Annotated[str, "The dataset's name."]
    source: Annotated[SchemaSource, "snowflake, avro, sql, facet, code or config."]
    schema_id: Annotated[str, "A hash of the dataset, the source, the time and the schema."]
    first_seen: Annotated[datetime | None, "When it was first seen."]
    closed: Annotated[bool, "Whether it lists every column."]
    columns: Annotated[list[str], "The columns, in order."]
    types: Annotated[list[str], "Their types; empty where unknown."]


class NamedDataset(Struct, frozen=True, order=True, gc=False):
    """What a name in SQL stands for."""

    written: Annotated[str, "The name as the binder asks for it: with the defaults applied."]
    namespace: str
    name: str

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.namespace, self.name)


class ScriptRow(Struct, kw_only=True, gc=False):
    """SQL that a job runs now. A job whose inputs vary, or a consumer with several queries, has several."""

    job_namespace: Annotated[str, "The job's namespace."]
    job_name: Annotated[str, "The job's name."]
    position: Annotated[int, "From 1, the most recently run first. Scripts do not depend on each other."]
    sql: Annotated[str, "All the statements of one run, in order. It holds literals: never post it."]
    dialect: Annotated[str, "A sqlglot dialect, or ansi."]
    namespace: Annotated[str, "Where its tables are, unless `names` says otherwise."]
    default_db: Annotated[str | None, "The database of unqualified names."]
    default_schema: Annotated[str | None, "Their schema."]
    target: Annotated[str | None, "What a bare SELECT fills, as one of `names`; null for a consumer."]
    names: Annotated[list[NamedDataset], "The dataset behind each table that it reads or writes."]
    problem: Annotated[str | None, "Why some of it could not be read."]
    places: Annotated[
        list[str] | None, "For DataFrame code, the file and line behind each line of `sql`."
    ] = None


class JobRow(Struct, kw_only=True, gc=False):
    """Anything that makes edges: a production job, a view, a load, a definition in code or a consumer."""

    namespace: Annotated[str, "Its namespace; that of its dataset for a view or a consumer."]
    name: Annotated[str, "Its name; that of its dataset for a view or a consumer."]
    kind: Annotated[
        JobKind, "job, view, load (pipe or external table), code, consumer, test, link, wildcard."
    ]
    integration: Annotated[str | None, "The tool that runs it, such as dbt, airflow or spark."]
    evidence: Annotated[Evidence | None, "The best evidence for its column edges; null if it has none."]
    inputs: Annotated[list[Dataset], "What it reads now."]
    outputs: Annotated[list[Dataset], "What it writes now."]
    dialect: Annotated[str | None, "The dialect of its SQL; null if it has none."]
    default_db: Annotated[str | None, "The database of its unqualified names."]
    default_schema: Annotated[str | None, "Their schema."]
    unique_id: Annotated[str | None, "dbt's id for it."]
    repository: Annotated[str | None, "The URL or OWNER/REPO of its code."]
    code_path: Annotated[str | None, "Its file as reported: from the repository, the dbt project or /."]
    owners: Annotated[list[str], "Its owners."]
    description: Annotated[str | None, "From the documentation facet."]
    problem: Annotated[str | None, "Why some of its SQL could not be read."]
    seen_in: Annotated[SeenIn, "code, runtime or both."]
    runs: Annotated[int, "Its production runs, or a consumer's queries."]
    first_seen: Annotated[datetime | None, "Its first run."]
    last_seen: Annotated[datetime | None, "Its latest run."]
    cadence_s: Annotated[float | None, "The median time between its runs."]
    stale: Annotated[bool, "It has not run for much longer than its usual interval."]
    ended_at: Annotated[datetime | None, "When it was deleted."]

    @property
    def job(self) -> Job:
        return Job(self.namespace, self.name)


class ConsumerRow(Struct, kw_only=True, gc=False):
    """Something outside the pipelines that reads data. It is also a row of `datasets`."""

    namespace: Annotated[str, "Its namespace."]
    name: Annotated[str, "Its name."]
    kind: Annotated[ConsumerKind, "Such as dashboard, sync or ml_model; `reader` for a user we cannot name."]
    tool: Annotated[str | None, "Such as tableau."]
    found_in: Annotated[list[str], "code, query_history, account, exposure, openlineage or registry."]
    owners: Annotated[list[str], "Its owners."]
    url: Annotated[str | None, "Where to open it."]
    uses: Annotated[int | None, "Its queries or runs in the store's last 30 days; null if none is seen."]
    last_used_at: Annotated[datetime | None, "When it was last used."]
    stale: Annotated[bool, "It has not been used for much longer than its usual interval."]
    roles: Annotated[
        list[str] | None, "The roles of its recent queries, and all that those inherit from."
    ] = None

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.namespace, self.name)


class TableEdgeRow(Struct, kw_only=True, gc=False):
    """One job's use of one dataset to make another, over one stretch of time."""

    from_namespace: Annotated[str, "The namespace of what is read."]
    from_name: Annotated[str, "Its name."]
    to_namespace: Annotated[str, "The namespace of what is written."]
    to_name: Annotated[str, "Its name."]
    job_namespace: Annotated[str, "The job's namespace."]
    job_name: Annotated[str, "The job's name."]
    type: Annotated[EdgeType, "INDIRECT if it only decides rows, else DIRECT."]
    evidence: Annotated[Evidence, "parsed, declared or inferred."]
    column_evidence: Annotated[Evidence | None, "The best evidence for its column edges; null if none."]
    columns_known: Annotated[bool, "False if the job may read columns that `column_lineage` does not list."]
    reason: Annotated[str, "Why the edge exists."]
    seen_in: Annotated[SeenIn, "code, runtime or both."]
    first_seen: Annotated[datetime | None, "Its first run; null if it has no known beginning."]
    last_seen: Annotated[datetime | None, "Its latest run."]
    stale: Annotated[bool, "Its job is stale."]
    ended_at: Annotated[datetime | None, "When it left the graph."]


class ColumnEdgeRow(Struct, kw_only=True, gc=False):
    """One job's use of one column, over one stretch of time."""

    from_namespace: Annotated[str, "The namespace of what is read."]
    from_name: Annotated[str, "Its name."]
    from_column: Annotated[str, "The column that is read."]
    from_field: Annotated[str | None, "The field inside it, if it is semi-structured."]
    to_namespace: Annotated[str, "The namespace of what is written."]
    to_name: Annotated[str, "Its name."]
    to_column: Annotated[str | None, "The column that is written; null if every row is affected."]
    to_field: Annotated[str | None, "The field inside it, where whole records are loaded into one column."]
    type: Annotated[EdgeType, "DIRECT or INDIRECT."]
    subtype: Annotated[str | None, "OpenLineage's, such as IDENTITY, AGGREGATION or FILTER."]
    masked: Annotated[bool, "Hashed, encrypted or counted on the way."]
    evidence: Annotated[Evidence, "parsed, declared or inferred."]
    reason: Annotated[str, "Why the edge exists."]
    job_namespace: Annotated[str, "The job's namespace."]
    job_name: Annotated[str, "The job's name."]
    seen_in: Annotated[SeenIn, "code, runtime or both."]
    first_seen: Annotated[datetime | None, "Its first run; null if it has no known beginning."]
    last_seen: Annotated[datetime | None, "Its last run if it has ended; until then see `table_lineage`."]
    ended_at: Annotated[datetime | None, "When it left the graph."]
    lineage_id: Annotated[str, "A hash of the job's lineage; a refresh keeps the rows whose hash stays."]
    treatment: Annotated[Treatment | None, "What SQL does to the value, such as hashed or decrypted."] = None


class TagRow(Struct, frozen=True, gc=False):
    """A tag on a dataset or on one of its columns."""

    namespace: Annotated[str, "The dataset's namespace."]
    name: Annotated[str, "The dataset's name."]
    column: Annotated[str | None, "The column; null for the whole dataset."]
    tag: Annotated[str, "The tag's name."]
    value: Annotated[str | None, "Its value."]
    source: Annotated[str, "snowflake, facet, sql or registry."]


class AssertionRow(Struct, kw_only=True, gc=False):
    """A quality assertion's result in production: every failure, and the latest pass."""

    namespace: Annotated[str, "The dataset's namespace."]
    name: Annotated[str, "The dataset's name."]
    column: Annotated[str | None, "The column that it checks."]
    assertion: Annotated[str, "Such as not_null."]
    success: Annotated[bool, "Whether it held."]
    severity: Annotated[str | None, "Such as error or warn."]
    checked_at: Annotated[datetime, "When the run ended."]
    job_namespace: Annotated[str, "The job's namespace."]
    job_name: Annotated[str, "The job's name."]
    run_id: Annotated[str, "The run's id."]


class CoverageRow(Struct, kw_only=True):
    """How much is known of one account, bucket or cluster."""

    namespace: Annotated[str, "The namespace."]
    status: Annotated[Literal["mapped", "not_yet_mapped"], "Whether a source or a config entry covers it."]
    mapped_by: Annotated[str | None, "What covers it."]
    datasets: Annotated[int, "Its datasets."]
    datasets_with_columns: Annotated[int, "Those whose columns are all known."]
    jobs: Annotated[int, "The jobs that read or write them."]
    stale_jobs: Annotated[int, "Those that are stale."]
    last_event_at: Annotated[datetime | None, "When one of them last ran."]
    parsed_edges: Annotated[int, "Table edges from or into it whose columns were read from SQL."]
    declared_edges: Annotated[int, "Those whose columns a producer, a platform or a person stated."]
    inferred_edges: Annotated[int, "Those whose columns were matched by name."]
    table_only_edges: Annotated[int, "Those with no column lineage."]
    unparsed_jobs: Annotated[int, "Jobs with SQL that could not be read."]
    code_only_edges: Annotated[int, "Edges into it that are in code and were never seen at run time."]
    runtime_only_edges: Annotated[int, "Edges that ran, into a dataset whose code does not have them."]
    config: Annotated[str | None, "The lines of callisto.toml that would map it."]


class CacheRow(Struct, gc=False):
    """Work kept from one refresh for the next, so that unchanged SQL is not bound again. Not an interface."""

    key: Annotated[str, "The value's encoding, and a hash of all that it depends on."]
    value: Annotated[bytes, "The result."]


_JOB = ("job_namespace", "job_name")
_EDGE_KEY = ("from_namespace", "from_name", "to_namespace", "to_name", *_JOB, "ended_at")

NAMESPACE_IDENTITIES = Table("namespace_identities", NamespaceIdentityRow, key=("spelling",))
DATASET_IDENTITIES = Table(
    "dataset_identities", DatasetIdentityRow, key=("reported_namespace", "reported_name")
)
DATASETS = Table("datasets", DatasetRow, key=("namespace", "name"))
COLUMNS = Table("columns", ColumnRow, key=("namespace", "name", "column"))
SCHEMA_VERSIONS = Table("schema_versions", SchemaVersionRow, key=("schema_id",))
JOBS = Table("jobs", JobRow, key=("namespace", "name"))
JOB_SCRIPTS = Table("job_scripts", ScriptRow, key=(*_JOB, "position"))
CONSUMERS = Table("consumers", ConsumerRow, key=("namespace", "name"))
TABLE_LINEAGE = Table("table_lineage", TableEdgeRow, key=_EDGE_KEY)
COLUMN_LINEAGE = Table(
    "column_lineage",
    ColumnEdgeRow,
    key=(*_EDGE_KEY, "from_column", "from_field", "to_column", "to_field", "type", "subtype"),
)
TAGS = Table("tags", TagRow, key=("namespace", "name", "column", "tag", "value", "source"))
QUALITY_ASSERTIONS = Table(
    "quality_assertions",
    AssertionRow,
    key=("namespace", "name", "column", "assertion", "success", *_JOB, "run_id"),
)
NAMESPACE_COVERAGE = Table("namespace_coverage", CoverageRow, key=("namespace",))
LINEAGE_INDEX = Table("lineage_index", CacheRow, key=("key",))
LINEAGE_CACHE = Table("lineage_cache", CacheRow, key=("key",))
