"""The views that fakesnow lacks, with the columns and roles that Snowflake's reference gives them.

They are written out here, apart from the product's own list, so that a misspelt column there fails a test.
"""

_TABLE = "table_id int, table_catalog, table_schema, table_name"
_ENDS = ", ".join(
    f"{end}_database, {end}_schema, {end}_object_name, {end}_object_id int, {end}_object_domain"
    for end in ("referenced", "referencing")
)
_COUNTS = """total_elapsed_time compilation_time execution_time queued_provisioning_time queued_repair_time
    queued_overload_time transaction_blocked_time rows_written_to_result bytes_written_to_result rows_produced
    rows_inserted rows_updated rows_deleted rows_unloaded bytes_written bytes_scanned partitions_scanned
    partitions_total bytes_spilled_to_local_storage bytes_spilled_to_remote_storage"""

# Each view's role, and its columns; one with no type is text.
ACCOUNT_USAGE = {
    "tables": ("OBJECT_VIEWER", f"""{_TABLE}, table_owner, table_type, is_transient, is_dynamic,
        row_count int, bytes int, created time, last_altered time, last_ddl time, last_ddl_by, deleted time,
        comment"""),
    "columns": ("OBJECT_VIEWER", f"""column_id int, column_name, {_TABLE}, ordinal_position int, data_type,
        is_nullable, character_maximum_length int, numeric_precision int, numeric_scale int, comment,
        deleted time"""),
    "views": ("OBJECT_VIEWER", f"{_TABLE}, view_definition, is_secure, last_ddl time, deleted time"),
    "object_dependencies": ("OBJECT_VIEWER", f"{_ENDS}, dependency_type"),
    "stages": ("OBJECT_VIEWER", """stage_catalog, stage_schema, stage_name, stage_url, stage_type,
        deleted time"""),
    "pipes": ("OBJECT_VIEWER", "pipe_catalog, pipe_schema, pipe_name, definition, pattern, deleted time"),
    "query_history": ("GOVERNANCE_VIEWER", f"""query_id, query_text, query_type, query_tag, query_hash,
        query_parameterized_hash, database_name, schema_name, session_id int, user_name, role_name,
        warehouse_name, warehouse_size, execution_status, error_message, start_time time, end_time time,
        percentage_scanned_from_cache float, {", ".join(f"{name} int" for name in _COUNTS.split())}"""),
    "access_history": ("GOVERNANCE_VIEWER", """query_id, query_start_time time, user_name,
        direct_objects_accessed json, base_objects_accessed json, objects_modified json,
        object_modified_by_ddl json, parent_query_id, root_query_id"""),
    "tag_references": ("GOVERNANCE_VIEWER", """tag_database, tag_schema, tag_name, tag_value, object_database,
        object_schema, object_name, domain, column_name, object_deleted time"""),
    "query_attribution_history": ("GOVERNANCE_VIEWER", """query_id, root_query_id, end_time time,
        credits_attributed_compute float, credits_used_query_acceleration float"""),
    "copy_history": ("USAGE_VIEWER", """stage_location, file_name, table_catalog_name, table_schema_name,
        table_name, pipe_name, status, row_count int, last_load_time time"""),
    "sessions": ("SECURITY_VIEWER", """session_id int, created_on time, client_application_id,
        client_environment"""),
}  # fmt: skip

# What SHOW and the table functions give.
OTHERS = {
    "dynamic_tables": "name, database_name, schema_name, text",
    "external_tables": "name, database_name, schema_name, stage, location, file_format_type",
    "operator_stats": """query_id, step_id int, operator_id int, operator_type, operator_statistics json,
        operator_attributes json""",
}
