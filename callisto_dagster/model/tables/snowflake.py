"""What Snowflake says about an account, read live or from exports.

Names are in the spelling of `model.spelling`: `analytics.mart.orders`, `amount`. A stage is
`@db.schema.stage`, as the binder writes it. SQL is stored less its credentials. The tables of objects hold
the account as it is now; the tables with a `batch` column only grow.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Struct

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow

Account = Annotated[str, "The account, such as snowflake://acme-prod."]
Batch = Annotated[int, "Counts the writes to this table, so a later step can read only what is new."]
FullName = Annotated[str, "database.schema.name."]
QueryId = Annotated[str, "Snowflake's id for the query, in lower case."]

TableKind = Literal["table", "view", "materialized_view", "dynamic_table", "external_table", "event_table"]
DefinitionKind = Literal[
    "function", "procedure", "masking policy", "row access policy", "task", "alert", "stream", "file format",
    "search service", "semantic view",
    "semantic table", "semantic relationship", "semantic fact", "semantic dimension", "semantic metric",
]  # fmt: skip
QueryStatus = Literal["success", "fail"]


class AccountRow(Struct):
    """An account that has been read, with its other spellings and what could not be seen in it."""

    namespace: Account
    aliases: Annotated[list[str], "Its other namespaces: by name, by locator, and those from config."]
    gaps: Annotated[list[str], "Each view that could not be read, what that costs and what would fix it."]


class TableRow(Struct, gc=False):
    """A table or view, by name: the live one, else the last that was dropped. Never a temporary table."""

    namespace: Account
    name: FullName
    kind: Annotated[TableKind, "table, view, or a materialized view, dynamic, external or event table."]
    table_id: Annotated[int | None, "Snowflake's id; CREATE OR REPLACE gives a new one."] = None
    owner: Annotated[str | None, "The role that owns it."] = None
    comment: Annotated[str | None, "Its comment."] = None
    row_count: Annotated[int | None, "The rows that it holds."] = None
    size_bytes: Annotated[int | None, "The bytes that a full scan would read."] = None
    created_at: Annotated[datetime | None, "When it was created or last replaced."] = None
    altered_at: Annotated[datetime | None, "LAST_ALTERED, which DML, DDL and Snowflake's upkeep move."] = None
    ddl_at: Annotated[datetime | None, "When its definition last changed."] = None
    ddl_by: Annotated[str | None, "The user who changed it then."] = None
    dropped_at: Annotated[datetime | None, "When it was dropped; null while it exists."] = None
    written_at: Annotated[datetime | None, "The last `altered_at` that may have come from a write."] = None
    write_seen: Annotated[bool | None, "Whether a new row count or a new id shows that it did."] = None


class SnowflakeColumnRow(Struct, gc=False):
    """A column of a table or view that exists. A table that is listed here has all its columns listed."""

    namespace: Account
    name: FullName
    column: Annotated[str, "The column's name."]
    position: Annotated[int, "Its place in the table, from 1."]
    type: Annotated[str | None, "Its type, such as NUMBER(38,0) or VARIANT."] = None
    nullable: Annotated[bool | None, "Whether it may be null."] = None
    comment: Annotated[str | None, "Its comment."] = None


class ViewRow(Struct, gc=False):
    """The SQL of a view or dynamic table that exists. Short names in it resolve in its own schema."""

    namespace: Account
    name: FullName
    definition: Annotated[str | None, "A CREATE statement or a bare query; null where it is hidden."] = None
    dynamic: Annotated[bool, "Whether it is a dynamic table."] = False


class DependencyRow(Struct, gc=False):
    """An object that is defined over another, from OBJECT_DEPENDENCIES."""

    namespace: Account
    upstream: Annotated[str, "The object that is referred to."]
    downstream: Annotated[str, "The object that refers to it."]
    upstream_domain: Annotated[str | None, "In lower case: table, view, stage, function and so on."] = None
    downstream_domain: Annotated[str | None, "In lower case: view, external table, task and so on."] = None


class StageRow(Struct):
    """A named stage that exists."""

    namespace: Account
    name: Annotated[str, "@database.schema.name."]
    url: Annotated[str | None, "The folder that it stands for; null for an internal stage."] = None


class PipeRow(Struct):
    """A pipe that exists. Short names in its statement resolve in its own schema."""

    namespace: Account
    name: FullName
    definition: Annotated[str | None, "Its COPY statement."] = None


class ExternalTableRow(Struct):
    """Where an external table's files are."""

    namespace: Account
    name: FullName
    location: Annotated[str | None, "A URL, or @database.schema.stage/path."] = None
    file_format: Annotated[str | None, "In lower case: avro, parquet, csv and so on."] = None


class SnowflakeTagRow(Struct, gc=False):
    """A tag that is set on an object or a column. A tag inherited from a schema is not repeated."""

    namespace: Account
    name: Annotated[str, "The tagged object: a table, else database.schema or database."]
    column: Annotated[str | None, "The tagged column."]
    tag: Annotated[str, "The tag's own name, without its database and schema."]
    value: Annotated[str | None, "The tag's value."] = None
    domain: Annotated[str | None, "In lower case: column, table, schema or database."] = None


class DefinitionRow(Struct, gc=False):
    """A task, stream, routine, policy or the like that exists, as the SQL that would create it."""

    namespace: Account
    name: FullName
    kind: Annotated[
        DefinitionKind, "Such as task or masking policy; or a semantic view's part, by its clause."
    ]
    part: Annotated[str, "A routine's signature, or the name of a semantic view's part. Else empty."]
    sql: Annotated[str | None, "Its CREATE statement, or a part's item in one. Null where it is hidden."]
    owner: Annotated[str | None, "The role that owns it."] = None
    suspended: Annotated[bool | None, "Whether a task or an alert is switched off."] = None


class PolicyReferenceRow(Struct, gc=False):
    """A masking or row access policy that is set on a table, a view or a tag, from POLICY_REFERENCES."""

    namespace: Account
    name: Annotated[str, "What the policy is set on, as database.schema.name."]
    column: Annotated[str | None, "The masked column."]
    policy: Annotated[str, "The policy, as database.schema.name."]
    kind: Annotated[str, "masking policy or row access policy."]
    arguments: Annotated[list[str], "The other columns that the policy is given."]
    domain: Annotated[str | None, "In lower case: table, view, tag and so on."] = None
    tag: Annotated[str | None, "The tag through which it applies, without its database and schema."] = None


class GrantRow(Struct, gc=False):
    """A privilege to read, write or use something, from GRANTS_TO_ROLES."""

    namespace: Account
    name: Annotated[str, "The object; for a role, its name as Snowflake spells it."]
    domain: Annotated[str, "In lower case: table, view, schema, role and so on."]
    privilege: Annotated[str, "In lower case. `usage` on a role means that the grantee inherits from it."]
    grantee: Annotated[str, "The role that holds it, as Snowflake spells it."]


class QueryRow(Struct, gc=False):
    """A finished query, from QUERY_HISTORY. A number that was not reported is null."""

    namespace: Account
    query_id: QueryId
    batch: Batch
    status: Annotated[QueryStatus, "success or fail; success where an export has no status or error."]
    started_at: Annotated[datetime | None, "When it started."] = None
    ended_at: Annotated[datetime | None, "When it ended."] = None
    query_text: Annotated[str | None, "Its SQL; null where Snowflake redacted it."] = None
    text_id: Annotated[str | None, "A hash of the text, database and schema: equal ids bind alike."] = None
    truncated: Annotated[bool, "Whether the text was cut, by Snowflake or by a spreadsheet."] = False
    query_type: Annotated[str | None, "In upper case, such as SELECT or CREATE_TABLE_AS_SELECT."] = None
    query_tag: Annotated[str | None, "Its query tag."] = None
    query_hash: Annotated[str | None, "Snowflake's hash of its text."] = None
    parameterized_hash: Annotated[str | None, "That hash, ignoring the literals in comparisons."] = None
    database: Annotated[str | None, "The session's default database."] = None
    schema: Annotated[str | None, "The session's default schema."] = None
    session_id: Annotated[str | None, "Its session, in `raw_snowflake_sessions`."] = None
    user: Annotated[str | None, "The user who ran it, as Snowflake spells it."] = None
    role: Annotated[str | None, "The role that it ran with, as Snowflake spells it."] = None
    warehouse: Annotated[str | None, "The session's warehouse, as Snowflake spells it."] = None
    warehouse_size: Annotated[str | None, "Opaque text; null where no warehouse ran it."] = None
    error: Annotated[str | None, "Its error message."] = None
    elapsed_ms: Annotated[int | None, "From start to end, waiting included."] = None
    compilation_ms: Annotated[int | None, "Time spent compiling."] = None
    execution_ms: Annotated[int | None, "Time spent executing."] = None
    waiting_ms: Annotated[int | None, "Time spent in queues or blocked by another transaction."] = None
    rows_written_to_result: Annotated[int | None, "Rows in its result; 1 for every write."] = None
    bytes_written_to_result: Annotated[int | None, "The size of its result."] = None
    rows_produced: Annotated[int | None, "A deprecated count, not always the logical one."] = None
    rows_inserted: Annotated[int | None, "Rows inserted."] = None
    rows_updated: Annotated[int | None, "Rows updated."] = None
    rows_deleted: Annotated[int | None, "Rows deleted."] = None
    rows_unloaded: Annotated[int | None, "Rows exported to files."] = None
    bytes_written: Annotated[int | None, "Bytes written to a table."] = None
    bytes_scanned: Annotated[int | None, "Bytes scanned; withheld behind a secure view."] = None
    partitions_scanned: Annotated[int | None, "Micro-partitions scanned."] = None
    partitions_total: Annotated[int | None, "Micro-partitions in the tables that it read."] = None
    cached_share: Annotated[float | None, "The share scanned from the warehouse's cache, 0 to 1."] = None
    bytes_spilled: Annotated[int | None, "Bytes spilled to local and remote storage."] = None


class Scan(Struct, frozen=True, gc=False):
    """All the scans of one table or stage in one query, summed."""

    name: str
    row_count: int | None
    size_bytes: int | None


class ScansRow(Struct, gc=False):
    """What one query read from each source: from its operator statistics, or an export of pruning history."""

    namespace: Account
    query_id: QueryId
    batch: Batch
    scans: Annotated[list[Scan], "By name. Empty if it scanned nothing, or Snowflake no longer knows."]


class CreditsRow(Struct, gc=False):
    """What one query cost, from QUERY_ATTRIBUTION_HISTORY. Very short queries have no row."""

    namespace: Account
    query_id: QueryId
    batch: Batch
    credits: Annotated[float | None, "Compute credits, with those for query acceleration."] = None


class ColumnSource(Struct, frozen=True, gc=False):
    name: str
    column: str


class AccessedColumn(Struct, frozen=True, gc=False):
    name: str
    sources: Annotated[list[ColumnSource], "For a written column: the columns that the SQL takes it from."]


class Accessed(Struct, frozen=True, gc=False):
    name: Annotated[str, "A table or view, @database.schema.stage, or a URL."]
    domain: Annotated[str, "In lower case: table, view, stage, location and so on."]
    columns: list[AccessedColumn]


class AccessRow(Struct, gc=False):
    """What one query read and wrote, from ACCESS_HISTORY. Functions and procedures are left out."""

    namespace: Account
    query_id: QueryId
    batch: Batch
    started_at: Annotated[datetime | None, "When it started."]
    user: Annotated[str | None, "The user who ran it."]
    root_query_id: Annotated[str | None, "The outermost query, for one inside a procedure."]
    access_id: Annotated[str, "A hash of the three lists, which repeat from run to run."]
    reads: Annotated[list[Accessed], "The objects that its SQL names."]
    base_reads: Annotated[list[Accessed], "The tables underneath those."]
    writes: Annotated[list[Accessed], "The objects that it wrote."]
    truncated: Annotated[bool, "Whether Snowflake left part of the record out."]


class LoadRow(Struct, gc=False):
    """One attempt to load a file into a table, from COPY_HISTORY."""

    namespace: Account
    load_id: Annotated[str, "A hash of the table, the file and the time."]
    batch: Batch
    name: Annotated[str, "The table, as database.schema.name."]
    location: Annotated[str | None, "The file's folder: a URL, or @database.schema.stage/path."] = None
    file_name: Annotated[str | None, "The file's path below that."] = None
    pipe: Annotated[str | None, "The pipe that loaded it; a full name where the view gives one."] = None
    status: Annotated[str | None, "loaded, partially loaded, load failed or load skipped."] = None
    row_count: Annotated[int | None, "Rows loaded."] = None
    loaded_at: Annotated[datetime | None, "When the attempt ended."] = None


class SessionRow(Struct, gc=False):
    """The program behind a session, from SESSIONS."""

    namespace: Account
    session_id: Annotated[str, "Snowflake's id for the session."]
    batch: Batch
    application: Annotated[str | None, "The name that the program gave, such as dbt or Tableau."] = None
    driver: Annotated[str | None, "Its driver and version."] = None


class ExportRejectRow(Struct, gc=False):
    """A row of an exported file that was set aside."""

    origin: Annotated[str, "The file."]
    line: Annotated[int, "The line that the row starts on, or its number in a Parquet file."]
    reason: Annotated[str, "Why it cannot be used."]


class ExportEnd(Struct, frozen=True):
    object: str
    row: str


class ExportFileRow(Struct):
    """An exported file as it was last loaded. A later export is compared with it to detect truncation."""

    namespace: Account
    origin: Annotated[str, "The file."]
    configured: Annotated[bool, "Whether it is in the `exports` folder, and not given to `callisto ingest`."]
    view: Annotated[str, "The view that it holds."]
    size_bytes: Annotated[int, "Its size."]
    modified_ns: Annotated[int, "When it was written, in nanoseconds since 1970."]
    ends_line: Annotated[bool | None, "Whether a line break ends it; null for gzip and Parquet."]
    row_count: Annotated[int, "Its rows, less those that a later file has in their place."]
    ends: Annotated[list[ExportEnd], "The last row of its last two objects, or a history's first and last."]
    doubted_bytes: Annotated[int | None, "The size of the view's files that are held back as cut."] = None
    doubted_ns: Annotated[int | None, "When the last of those was written."] = None


_OBJECT = ("namespace", "name")
_QUERY = ("namespace", "query_id")

ACCOUNTS = Table("raw_snowflake_accounts", AccountRow, key=("namespace",), raw=True)
TABLES = Table("raw_snowflake_tables", TableRow, key=_OBJECT, raw=True)
COLUMNS = Table("raw_snowflake_columns", SnowflakeColumnRow, key=(*_OBJECT, "column"), raw=True)
SCHEMA_HISTORY = Table("raw_snowflake_schema_history", SchemaHistoryRow, key=(*_OBJECT, "version"), raw=True)
VIEWS = Table("raw_snowflake_views", ViewRow, key=_OBJECT, raw=True)
DEPENDENCIES = Table(
    "raw_snowflake_dependencies", DependencyRow, key=("namespace", "upstream", "downstream"), raw=True
)
STAGES = Table("raw_snowflake_stages", StageRow, key=_OBJECT, raw=True)
PIPES = Table("raw_snowflake_pipes", PipeRow, key=_OBJECT, raw=True)
EXTERNAL_TABLES = Table("raw_snowflake_external_tables", ExternalTableRow, key=_OBJECT, raw=True)
TAGS = Table("raw_snowflake_tags", SnowflakeTagRow, key=(*_OBJECT, "column", "tag"), raw=True)
DEFINITIONS = Table("raw_snowflake_definitions", DefinitionRow, key=(*_OBJECT, "kind", "part"), raw=True)
POLICY_REFERENCES = Table(
    "raw_snowflake_policy_references", PolicyReferenceRow, key=(*_OBJECT, "column", "policy"), raw=True
)
GRANTS = Table("raw_snowflake_grants", GrantRow, key=(*_OBJECT, "domain", "privilege", "grantee"), raw=True)
QUERIES = Table("raw_snowflake_queries", QueryRow, key=_QUERY, raw=True, recency="batch")
SCANS = Table("raw_snowflake_scans", ScansRow, key=_QUERY, raw=True, recency="batch")
CREDITS = Table("raw_snowflake_credits", CreditsRow, key=_QUERY, raw=True, recency="batch")
ACCESSES = Table("raw_snowflake_accesses", AccessRow, key=_QUERY, raw=True, recency="batch")
LOADS = Table("raw_snowflake_loads", LoadRow, key=("namespace", "load_id"), raw=True, recency="batch")
SESSIONS = Table(
    "raw_snowflake_sessions", SessionRow, key=("namespace", "session_id"), raw=True, recency="batch"
)
EXPORT_FILES = Table(
    "raw_snowflake_files", ExportFileRow, key=("namespace", "origin", "configured"), raw=True
)
EXPORT_REJECTS = Table("raw_snowflake_rejects", ExportRejectRow, key=("origin", "line"), raw=True)

# The tables that hold an account as it is now, and those that hold its history.
OBJECTS: tuple[Table[Any], ...] = (
    *(TABLES, COLUMNS, VIEWS, DEPENDENCIES, STAGES, PIPES, EXTERNAL_TABLES, TAGS),
    *(DEFINITIONS, POLICY_REFERENCES, GRANTS),
)
HISTORIES: tuple[Table[Any], ...] = (QUERIES, SCANS, CREDITS, ACCESSES, LOADS, SESSIONS)
