"""The closed lists of dbt's settings: those whose effect is modelled, and those that cannot shape data.

A key on no list is set aside as unread when it changes.
"""

import re


def _words(*texts: str) -> frozenset[str]:
    return frozenset(" ".join(texts).split())


PROSE = _words("description docs persist_docs label labels tags meta")

# These decide which rows a run keeps, beyond the SQL and the unique key.
BATCH_SETTINGS = _words(
    "incremental_strategy incremental_predicates predicates merge_update_columns merge_exclude_columns",
    "partitions strategy hard_deletes invalidate_hard_deletes",
    "matched_condition not_matched_condition not_matched_by_source_condition not_matched_by_source_action",
    "skip_matched_step skip_not_matched_step",
    "insert_condition update_condition delete_condition",
)
MICROBATCH_SETTINGS = ("event_time", "batch_size", "begin", "lookback")
PARTITION_SETTINGS = ("partition_by", "partitioned_by")

MATERIALIZATIONS = _words(
    "view table incremental ephemeral snapshot seed materialized_view materializedview dynamic_table",
    "streaming_table external table_function metric_view",
)
STRATEGIES = _words(
    "default append merge delete+insert delete_insert insert_overwrite microbatch replace_where legacy"
)

# These mean the same under any materialization.
PLACEMENT = _words(
    "enabled materialized database schema alias target_database target_schema quoting",
    "pre_hook post_hook sql_header contract access group",
)
MODELLED_CONFIG = _words(
    *PLACEMENT,
    *BATCH_SETTINGS,
    *MICROBATCH_SETTINGS,
    "unique_key on_schema_change target_alias source_alias grants partition_expiration_days",
    "column_types quote_columns delimiter",
    "updated_at check_cols dbt_valid_to_current snapshot_meta_column_names",
)

HARMLESS_CONFIG = PROSE | _words(
    # What only describes, monitors or schedules a table.
    "tag owner contributors labels_from_meta databricks_tags table_tag",
    "query_tag query_tags query_band query_group",
    "freshness loaded_at_field loaded_at_query elementary static_analysis on_configuration_change",
    # Where and how the work is done.
    "snowflake_warehouse snowflake_initialization_warehouse refresh_warehouse databricks_compute http_path",
    "threads concurrent_batches tmp_relation_type copy_partitions reservation job_execution_timeout_seconds",
    "maximum_bytes_billed priority timeout submission_method cluster_id job_cluster_config create_notebook",
    "dataproc_cluster_name dataproc_region gcs_bucket user_folder_for_python use_anonymous_sproc",
    "work_group views_enabled on_table_exists force_batch partitions_limit temp_schema ha versions_to_keep",
    "unique_tmp_table_suffix native_drop view_update_via_alter use_safer_relation_operations fast",
    "incremental_apply_config_changes seed_by_insert",
    # How the rows are stored.
    *PARTITION_SETTINGS,
    "cluster_by automatic_clustering transient clustered_by buckets liquid_clustered_by auto_liquid_cluster",
    "zorder file_format table_format format compression write_compression include_full_name_in_path",
    "sort sort_type dist bind backup indexes index unlogged as_columnstore",
    "bucketed_by bucket_count s3_data_naming order_by primary_key projections codec",
)

# Settings that hold the engine's own table properties, which are checked one by one.
TABLE_PROPERTIES = ("properties", "tblproperties", "table_properties")
HARMLESS_TABLE_PROPERTY = re.compile(
    r"partitioning|partitioned_by|sorted_by|bucketed_by|bucket_count|format|(orc|parquet)_bloom_filter_\w+"
    r"|checkpoint_interval|write_compression|compression_(codec|level)|optimize_rewrite_\w+|comment"
    r"|delta\.(autoOptimize\.\w+|targetFileSize|tuneFileSizesForRewrites|dataSkipping\w+|checkpoint[\w.]+)"
    r"|write\.(target-file-size-bytes|format\.default|distribution-mode|\w+\.compression-\w+)"
)

# Packages and adapters act on these, though they stand under `meta`.
ACTIVE_META = re.compile(r"masking_policy|row_access_policy|external_location|^plugin$")

# The keys of a YAML entry for a model, a seed, a snapshot or a source's table, and of one of its columns.
_TESTED = PROSE | _words("name config tests data_tests quote constraints")
KNOWN_PROPERTIES = _TESTED | _words(
    "columns access group versions latest_version v defined_in relation identifier quoting",
    "contributors deprecation_date loader freshness loaded_at_field loaded_at_query",
)
KNOWN_COLUMN_PROPERTIES = _TESTED | _words(
    "data_type type databricks_tags codec encoding granularity dimension entity"
)
# The other keys of a column that dbt or an adapter acts on. The rest reach only templates.
ACTIVE_COLUMN_KEY = re.compile(
    r"polic|mask|_tags?$|^(default|generated|identity|collation|ttl|expression|nullable)$"
)

# The keys of the entries that define no table, by section.
KNOWN_ENTRY_KEYS = {
    "sources": PROSE
    | _words(
        "name config tables database project catalog schema dataset quoting",
        "loader freshness loaded_at_field loaded_at_query",
    ),
    "exposures": PROSE | _words("name config type maturity url owner depends_on"),
    "groups": PROSE | _words("name config owner"),
    "macros": PROSE | _words("name config arguments"),
    "analyses": PROSE | _words("name config columns"),
    "unit_tests": PROSE | _words("name config model given expect overrides versions"),
}
TABLE_SECTIONS = ("models", "seeds", "snapshots")
SEMANTIC_SECTIONS = _words("semantic_models semantic-models metrics saved_queries saved-queries")
NULL_FILLING = _words("fill_nulls_with join_to_timespine")
_AGGREGATION = "agg expr agg_time_dimension non_additive_dimension percentile percentile_type"
# The modelled keys of the semantic layer's entries, in both spellings, by the kind of entry.
SEMANTIC_KEYS = {
    "semantic model": _words("model defaults entities dimensions measures primary_entity group"),
    "element": _words("type expr role type_params granularity time_granularity validity_params is_partition"),
    "measure": _words(
        _AGGREGATION,
        "agg_params create_metric create_metric_display_name",
        "use_discrete_percentile use_approximate_percentile",
    ),
    "non-additive dimension": _words("window_choice window_groupings window_agg group_by"),
    "metric": _words(
        _AGGREGATION,
        *NULL_FILLING,
        "type type_params filter time_granularity hidden group measure numerator denominator metrics",
        "input_metric input_metrics cumulative_type_params window grain_to_date period_agg",
        "conversion_type_params entity calculation constant_properties",
        "base_measure conversion_measure base_metric conversion_metric",
    ),
    "input": _words(*NULL_FILLING, "filter alias offset_window offset_to_grain"),
    "saved query": _words("query_params exports group"),
    "query": _words("metrics group_by where order_by limit"),
    "export": frozenset[str](),
}
SEMANTIC_CONFIG = PROSE | _words("enabled group cache export_as schema schema_name alias database")
KNOWN_SECTIONS = _words("version anchors functions tests data_tests")

KNOWN_PROJECT_KEYS = _words(
    "name profile vars dispatch quoting on-run-start on-run-end functions restrict-access",
    "version config-version require-dbt-version clean-targets query-comment dbt-cloud anchors",
    "target-path log-path packages-install-path modules-path",
    "tests data_tests unit_tests exposures analyses",
)
HARMLESS_FLAGS = _words(
    "send_anonymous_usage_stats use_colors use_colors_file printer_width debug quiet print write_json",
    "log_format log_format_file log_level log_level_file partial_parse static_parser version_check",
    "use_experimental_parser populate_cache cache_selected_only fail_fast indirect_selection",
    "state_modified_compare_more_unrendered_values state_modified_compare_vars",
    "require_certificate_validation",
)
