"""The views that list tables and history, and the groups in which all views are read."""

from datetime import timedelta

from callisto_dagster.sources.warehouses.snowflake import definition_views
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

TABLE = ("table_catalog", "table_schema", "table_name")
_SHOWN = {"database_name": "table_catalog", "schema_name": "table_schema", "name": "table_name"}

TABLES = UsageView(
    "tables",
    TABLE,
    "table_id:id table_owner table_type is_dynamic row_count:count bytes:count created:time "
    "last_altered:time last_ddl:time last_ddl_by deleted:time comment",
    "tables have no owner, size or last update, and dropped ones are not noticed",
    "OBJECT_VIEWER",
    lag=timedelta(minutes=90),
    database="table_catalog",
    synonyms=_SHOWN,
)
COLUMNS = UsageView(
    "columns",
    (*TABLE, "column_name"),
    "table_id:id ordinal_position:count data_type is_nullable character_maximum_length:count "
    "numeric_precision:count numeric_scale:count comment deleted:time",
    "`select *` cannot be expanded, and fewer failures can be proved",
    "OBJECT_VIEWER",
    database="table_catalog",
    synonyms=_SHOWN,
)
VIEWS = UsageView(
    "views",
    TABLE,
    "table_id:id view_definition deleted:time",
    "lineage stops at views that no repository defines",
    "OBJECT_VIEWER",
    database="table_catalog",
    synonyms=_SHOWN | {"text": "view_definition"},
)
OBJECT_DEPENDENCIES = UsageView(
    "object_dependencies",
    tuple(
        f"{end}_{part}"
        for end in ("referenced", "referencing")
        for part in ("database", "schema", "object_name")
    ),
    "referenced_object_domain referencing_object_domain",
    "views and dynamic tables whose SQL is hidden have no edges",
    "OBJECT_VIEWER",
    database="referencing_database",
    about=("referencing_database", "referencing_schema", "referencing_object_name"),
)
STAGES = UsageView(
    "stages",
    ("stage_catalog", "stage_schema", "stage_name"),
    "stage_url deleted:time",
    "loads cannot be traced back to their bucket",
    "OBJECT_VIEWER",
    database="stage_catalog",
    synonyms={
        "database_name": "stage_catalog",
        "schema_name": "stage_schema",
        "name": "stage_name",
        "url": "stage_url",
    },
)
PIPES = UsageView(
    "pipes",
    ("pipe_catalog", "pipe_schema", "pipe_name"),
    "definition deleted:time",
    "tables that Snowpipe loads have no column lineage",
    "OBJECT_VIEWER",
    database="pipe_catalog",
    synonyms={"database_name": "pipe_catalog", "schema_name": "pipe_schema", "name": "pipe_name"},
)
TAG_REFERENCES = UsageView(
    "tag_references",
    ("tag_name", "object_name"),
    "tag_value object_database object_schema domain column_name object_deleted:time",
    "Snowflake's tags are not followed",
    "GOVERNANCE_VIEWER",
    about=("object_database", "object_schema", "object_name"),
)
DYNAMIC_TABLES = UsageView(
    "dynamic_tables", TABLE, "text", "dynamic tables have no column lineage", synonyms=_SHOWN
)
EXTERNAL_TABLES = UsageView(
    "external_tables",
    TABLE,
    "location file_format_type",
    "external tables are tied to their stage, not to their folder",
    synonyms=_SHOWN,
)
QUERY_HISTORY = UsageView(
    "query_history",
    ("query_id",),
    "query_text query_type query_tag query_hash query_parameterized_hash database_name schema_name "
    "session_id:id user_name role_name warehouse_name warehouse_size execution_status error_message "
    "start_time:time end_time:time total_elapsed_time:count compilation_time:count execution_time:count "
    "queued_provisioning_time:count queued_repair_time:count queued_overload_time:count "
    "transaction_blocked_time:count rows_written_to_result:count bytes_written_to_result:count "
    "rows_produced:count rows_inserted:count rows_updated:count rows_deleted:count rows_unloaded:count "
    "bytes_written:count bytes_scanned:count partitions_scanned:count partitions_total:count "
    "percentage_scanned_from_cache:ratio bytes_spilled_to_local_storage:count "
    "bytes_spilled_to_remote_storage:count",
    "there are no run figures from Snowflake, and no dashboards or other readers are found",
    "GOVERNANCE_VIEWER",
    "end_time",
    timedelta(minutes=45),
)
ACCESS_HISTORY = UsageView(
    "access_history",
    ("query_id",),
    "query_start_time:time user_name root_query_id direct_objects_accessed base_objects_accessed "
    "objects_modified",
    "lineage comes from parsing the query history alone, which misses SQL that is cut short or unreadable",
    "GOVERNANCE_VIEWER",
    "query_start_time",
    timedelta(hours=3),
)
QUERY_ATTRIBUTION_HISTORY = UsageView(
    "query_attribution_history",
    ("query_id",),
    "end_time:time credits_attributed_compute:ratio credits_used_query_acceleration:ratio",
    "credits are not reported",
    "GOVERNANCE_VIEWER",
    "end_time",
    timedelta(hours=8),
)
COPY_HISTORY = UsageView(
    "copy_history",
    ("table_catalog_name", "table_schema_name", "table_name"),
    "stage_location file_name pipe_catalog_name pipe_schema_name pipe_name status row_count:count "
    "last_load_time:time",
    "failed and late loads are not seen",
    "USAGE_VIEWER",
    "last_load_time",
    timedelta(days=2),
)
SESSIONS = UsageView(
    "sessions",
    ("session_id:id",),
    "created_on:time client_application_id client_environment",
    "readers that leave no marker in their SQL are named by user, not by program",
    "SECURITY_VIEWER",
    "created_on",
    timedelta(hours=3),
)
OPERATOR_STATS = UsageView(
    "operator_stats",
    ("query_id",),
    "step_id:count operator_id:count operator_type operator_statistics operator_attributes",
    "records read per source are not reported",
)
# Only from exports, where it stands in for operator statistics.
TABLE_QUERY_PRUNING_HISTORY = UsageView(
    "table_query_pruning_history",
    (*TABLE, "query_hash"),
    "interval_start_time:time num_queries:count rows_scanned:count",
    synonyms=_SHOWN,
)

ESSENTIAL = (TABLES, COLUMNS, QUERY_HISTORY)
OBJECTS = (
    TABLES,
    COLUMNS,
    VIEWS,
    OBJECT_DEPENDENCIES,
    STAGES,
    PIPES,
    TAG_REFERENCES,
    *definition_views.LISTED,
)
SHOWN = (DYNAMIC_TABLES, EXTERNAL_TABLES, *definition_views.SHOWN)
HISTORIES = (QUERY_HISTORY, ACCESS_HISTORY, QUERY_ATTRIBUTION_HISTORY, COPY_HISTORY, SESSIONS)
ALL = (*OBJECTS, *SHOWN, *HISTORIES, OPERATOR_STATS, TABLE_QUERY_PRUNING_HISTORY)
