"""The views and SHOW commands that give the account's code, its policies and its grants.

The synonyms are the headers of the same rows in SHOW's output or in INFORMATION_SCHEMA.
"""

from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView


def _shown_as(database: str, schema: str, name: str) -> dict[str, str]:
    return {"database_name": database, "schema_name": schema, "name": name}


def _routines(kind: str, cost: str) -> UsageView:
    return UsageView(
        f"{kind}s",
        (f"{kind}_catalog", f"{kind}_schema", f"{kind}_name"),
        f"argument_signature data_type {kind}_language {kind}_definition {kind}_owner deleted:time",
        cost,
        "OBJECT_VIEWER",
        database=f"{kind}_catalog",
        parts=("argument_signature",),
    )


def _policies(name: str, cost: str) -> UsageView:
    # Not filtered by `databases`: policies are usually kept in a database of their own.
    return UsageView(
        name,
        ("policy_catalog", "policy_schema", "policy_name"),
        "policy_signature policy_return_type policy_body policy_owner deleted:time",
        cost,
        "GOVERNANCE_VIEWER",
    )


def _semantic(name: str, optional: str, own_name: str | None = None, **synonyms: str) -> UsageView:
    return UsageView(
        f"semantic_{name}",
        ("semantic_view_database_name", "semantic_view_schema_name", "semantic_view_name"),
        f"{own_name or ''} {optional} semantic_view_id:id deleted:time",
        "semantic views are not checked",
        "OBJECT_VIEWER",
        database="semantic_view_database_name",
        synonyms={
            "semantic_view_catalog": "semantic_view_database_name",
            "semantic_view_schema": "semantic_view_schema_name",
            "table_name": "semantic_table_name",
            "name": own_name or "semantic_view_name",
            **synonyms,
        },
        parts=("semantic_table_name", own_name) if own_name else (),
    )


def _shown(name: str, optional: str, cost: str) -> UsageView:
    return UsageView(name, ("database_name", "schema_name", "name"), optional, cost, database="database_name")


FUNCTIONS = _routines("function", "functions that no repository defines are not followed into their bodies")
PROCEDURES = _routines("procedure", "procedures that no repository defines are known only from their queries")
MASKING_POLICIES = _policies("masking_policies", "the tables that masking policies read are not known")
ROW_ACCESS_POLICIES = _policies(
    "row_access_policies", "the tables that row access policies read are not known"
)
TASKS = UsageView(
    "tasks",
    ("task_database", "task_schema", "task_name"),
    "definition condition schedule warehouse predecessors task_relations state task_owner deleted:time",
    "tasks that no repository defines are known only from their queries",
    "OBJECT_VIEWER",
    database="task_database",
    synonyms=_shown_as("task_database", "task_schema", "task_name") | {"owner": "task_owner"},
)
FILE_FORMATS = UsageView(
    "file_formats",
    ("file_format_catalog", "file_format_schema", "file_format_name"),
    "file_format_type record_delimiter field_delimiter skip_header:count field_optionally_enclosed_by "
    "file_format_owner deleted:time",
    "file formats are missing from the graph",
    "OBJECT_VIEWER",
    database="file_format_catalog",
    synonyms=_shown_as("file_format_catalog", "file_format_schema", "file_format_name")
    | {"type": "file_format_type", "owner": "file_format_owner"},
)
SEMANTIC_VIEWS = _semantic(
    "views",
    "owner",
    catalog="semantic_view_database_name",
    schema="semantic_view_schema_name",
    database_name="semantic_view_database_name",
    schema_name="semantic_view_schema_name",
)
SEMANTIC_TABLES = _semantic(
    "tables",
    "base_table_database_name base_table_schema_name base_table_name primary_keys unique_keys definition",
    "semantic_table_name",
    base_table_catalog="base_table_database_name",
    base_table_schema="base_table_schema_name",
)
SEMANTIC_RELATIONSHIPS = _semantic(
    "relationships",
    "semantic_table_name foreign_keys ref_semantic_table_name ref_keys",
    "semantic_relationship_name",
    ref_table_name="ref_semantic_table_name",
)
SEMANTIC_FACTS = _semantic("facts", "semantic_table_name expression", "semantic_fact_name")
SEMANTIC_DIMENSIONS = _semantic("dimensions", "semantic_table_name expression", "semantic_dimension_name")
SEMANTIC_METRICS = _semantic("metrics", "semantic_table_name expression", "semantic_metric_name")
POLICY_REFERENCES = UsageView(
    "policy_references",
    ("policy_name", "ref_entity_name"),
    "policy_db policy_schema policy_kind ref_database_name ref_schema_name ref_entity_domain ref_column_name "
    "ref_arg_column_names tag_name policy_status",
    "masked columns and row access policies are not known",
    "GOVERNANCE_VIEWER",
    about=("ref_database_name", "ref_schema_name", "ref_entity_name"),
    parts=("ref_column_name",),
)

# The privileges that let a role read or write data, or use another role or a container.
DATA_PRIVILEGES = ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "USAGE", "READ", "OWNERSHIP")
GRANTS_TO_ROLES = UsageView(
    "grants_to_roles",
    ("privilege", "name", "grantee_name"),
    "granted_on table_catalog table_schema granted_to deleted_on:time",
    "a lost grant is not traced to the roles that inherit it",
    "SECURITY_VIEWER",
    about=("table_catalog", "table_schema", "name"),
    condition=f"privilege in {DATA_PRIVILEGES}",
)

STREAMS = _shown(
    "streams", "table_name source_type mode owner", "streams are known only from OBJECT_DEPENDENCIES"
)
ALERTS = _shown("alerts", "condition action schedule warehouse state owner", "alerts are not checked")
SEARCH_SERVICES = _shown(
    "cortex_search_services",
    "definition search_column attribute_columns warehouse target_lag",
    "search services are not checked",
)

SEMANTIC = (
    SEMANTIC_VIEWS,
    SEMANTIC_TABLES,
    SEMANTIC_RELATIONSHIPS,
    SEMANTIC_FACTS,
    SEMANTIC_DIMENSIONS,
    SEMANTIC_METRICS,
)
LISTED = (
    *(TASKS, FUNCTIONS, PROCEDURES, FILE_FORMATS),
    *SEMANTIC,
    *(MASKING_POLICIES, ROW_ACCESS_POLICIES, POLICY_REFERENCES, GRANTS_TO_ROLES),
)
SHOWN = (STREAMS, ALERTS, SEARCH_SERVICES)
