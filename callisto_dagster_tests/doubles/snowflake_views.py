"""The views that fakesnow lacks, with the columns and roles that Snowflake's reference gives them.

They are written out here, apart from the product's own list, so that a misspelt column there fails a test.
SEMANTIC_TABLES lacks UNIQUE_KEYS, as a view does before Snowflake adds a column to it.
"""

_TABLE = "table_id int, table_catalog, table_schema, table_name"
_ENDS = ", ".join(
    f"{end}_database, {end}_schema, {end}_object_name, {end}_object_id int, {end}_object_domain"
    for end in ("referenced", "referencing")
)
_SEMANTIC = """semantic_view_id int, semantic_view_database_name, semantic_view_schema_name,
    semantic_view_name, deleted time"""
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
        table_name, pipe_catalog_name, pipe_schema_name, pipe_name, status, row_count int,
        last_load_time time"""),
    "sessions": ("SECURITY_VIEWER", """session_id int, created_on time, client_application_id,
        client_environment"""),
    "tasks": ("OBJECT_VIEWER", """task_database, task_schema, task_name, task_owner, warehouse, schedule,
        predecessors json, state, definition, condition, task_relations json, last_altered time,
        deleted time"""),
    **{f"{kind}s": ("OBJECT_VIEWER", f"""{kind}_catalog, {kind}_schema, {kind}_name, {kind}_owner,
        argument_signature, data_type, {kind}_language, {kind}_definition, deleted time""")
       for kind in ("function", "procedure")},
    **dict.fromkeys(("masking_policies", "row_access_policies"), ("GOVERNANCE_VIEWER", """policy_catalog,
        policy_schema, policy_name, policy_owner, policy_signature, policy_return_type, policy_body,
        deleted time""")),
    "policy_references": ("GOVERNANCE_VIEWER", """policy_db, policy_schema, policy_name, policy_kind,
        ref_database_name, ref_schema_name, ref_entity_name, ref_entity_domain, ref_column_name,
        ref_arg_column_names, tag_database, tag_schema, tag_name, policy_status"""),
    "file_formats": ("OBJECT_VIEWER", """file_format_catalog, file_format_schema, file_format_name,
        file_format_owner, file_format_type, record_delimiter, field_delimiter, skip_header int,
        field_optionally_enclosed_by, deleted time"""),
    "grants_to_roles": ("SECURITY_VIEWER", """privilege, granted_on, name, table_catalog, table_schema,
        granted_to, grantee_name, deleted_on time"""),
    "semantic_views": ("OBJECT_VIEWER", f"{_SEMANTIC}, owner"),
    "semantic_tables": ("OBJECT_VIEWER", f"""{_SEMANTIC}, semantic_table_name, base_table_database_name,
        base_table_schema_name, base_table_name, primary_keys json, definition"""),
    "semantic_relationships": ("OBJECT_VIEWER", f"""{_SEMANTIC}, semantic_relationship_name,
        semantic_table_name, foreign_keys json, ref_semantic_table_name, ref_keys json"""),
    **{f"semantic_{kind}s": ("OBJECT_VIEWER", f"""{_SEMANTIC}, semantic_{kind}_name,
        semantic_table_name, expression""")
       for kind in ("fact", "dimension", "metric")},
}  # fmt: skip

# What SHOW and the table functions give.
OTHERS = {
    "dynamic_tables": "name, database_name, schema_name, text",
    "external_tables": "name, database_name, schema_name, stage, location, file_format_type",
    "streams": "name, database_name, schema_name, owner, table_name, source_type, base_tables, stale, mode",
    "alerts": "name, database_name, schema_name, owner, warehouse, schedule, state, condition, action",
    "cortex_search_services": """name, database_name, schema_name, warehouse, target_lag, definition,
        search_column, attribute_columns""",
    "warehouses": "name, size, auto_suspend int",
    "operator_stats": """query_id, step_id int, operator_id int, operator_type, operator_statistics json,
        operator_attributes json""",
}
