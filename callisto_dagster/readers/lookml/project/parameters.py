"""Which LookML parameters cannot shape data, which are modelled, and how two blocks merge."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.sql_text import without_layout

# They decide how something looks, what is suggested, or when and how a result is cached.
HARMLESS = frozenset(
    """label description group_label group_item_label view_label hidden tags synonyms html link action
    value_format value_format_name named_value_format map_layer map_layer_name drill_fields skip_drill_filter
    order_by_field alpha_sort allow_fill label_from_parameter fields_hidden_by_default final precision
    suggestions suggestable suggest_dimension suggest_explore suggest_persist_for full_suggestions
    bypass_suggest_restrictions persist_for persist_with max_cache_age datagroup_trigger interval_trigger
    indexes sortkeys distribution distribution_style cluster_keys partition_keys publish_as_db_view
    materialized_view table_compression table_format materialization dev_filters query assert export
    project localization_settings application visualization new_lookml_runtime
    allow_approximate_optimization""".split()  # noqa: SIM905
)
# Of a field: they change its values in ways that SQL need not spell out. Each has its default, if any.
FIELD_SETTINGS = {
    "convert_tz": "yes", "datatype": "timestamp", "tiers": "", "bins": "", "style": "classic", "units": "",
    "percentile": "", "approximate": "no", "approximate_threshold": "", "direction": "column", "period": "",
    "kind": "previous", "value_to_date": "no", "case_sensitive": "yes", "string_datatype": "",
    "fanout_on": "",
}  # fmt: skip
# Of a model or an explore: they may change the result of any query.
QUERY_SETTINGS = {
    "case_sensitive": "yes", "symmetric_aggregates": "yes", "required_access_grants": "",
    "cancel_grouping_fields": "",
}  # fmt: skip
# Of a model: they change only the timeframes and filters that have the first word of their name.
CALENDAR_SETTINGS = {"week_start_day": "monday", "fiscal_month_offset": "0"}
_MODELLED = frozenset(
    """include connection constant value view explore extends extension from view_name join type relationship
    sql sql_table_name sql_on sql_where sql_foreign_key foreign_key required_joins outer_only always_join
    fields set sql_always_where sql_always_having always_filter conditionally_filter unless access_filter
    field user_attribute aggregate_table dimension dimension_group measure filter parameter primary_key alias
    timeframes intervals sql_start sql_end sql_latitude sql_longitude sql_distinct_key start_location_field
    end_location_field list_field based_on based_on_time required_fields can_filter case when else filters
    allowed_value default_value derived_table explore_source column derived_column bind_filters from_field
    to_field bind_all_filters expression_custom_filter sorts sort desc limit timezone increment_key
    increment_offset sql_trigger_value sql_create create_process sql_step datagroup sql_trigger test
    local_dependency""".split()  # noqa: SIM905
).union(FIELD_SETTINGS, QUERY_SETTINGS, CALENDAR_SETTINGS)
# A refinement or an extension adds to these, where it replaces any other parameter.
_ADDITIVE = frozenset({"filters", "link", "action", "allowed_value", "bind_filters", "access_filter"})
_ONE_OF = ({"sql_table_name", "derived_table"}, {"sql", "explore_source", "sql_create", "create_process"})


def logic(parameter: LookmlParameter) -> str:
    """All of it that may shape data, as text without layout. Empty for a block that only has labels."""
    inner = [text for child in parameter.children if child.key not in HARMLESS and (text := logic(child))]
    if parameter.is_block and not inner and parameter.children:
        return ""
    return " ".join((parameter.key, without_layout(parameter.value), *parameter.items, *inner))


def settings_of(block: LookmlParameter, defaults: dict[str, str]) -> list[str]:
    given = ((key, " ".join(block.listed(key))) for key in defaults)
    return [f"{key}: {value}" for key, value in given if value and value.lower() != defaults[key]]


def unknown_parameters(block: LookmlParameter, path: str = "") -> Iterator[Skipped]:
    """The parameters that are neither harmless nor modelled."""
    for child in block.children:
        if child.key in _MODELLED:
            if child.is_block:
                yield from unknown_parameters(child, f"{path} {child.key} {child.value}")
        elif child.key not in HARMLESS:
            yield Skipped(
                what=f"the LookML parameter `{child.key}`",
                digest=digest(path, logic(child)),
                line=child.line,
                only_if_lost=child.key in ("access_grant", "project_name"),
            )


@lru_cache(maxsize=16_384)
def merged(under: LookmlParameter, over: LookmlParameter) -> LookmlParameter:
    """`over` applied to `under`, as by `extends` or a refinement. It stands where its logic last does."""
    replaced = {key for keys in _ONE_OF if any(map(over.get, keys)) for key in keys if not over.get(key)}
    children = {_slot(child): child for child in under.children if child.key not in replaced}
    for child in over.children:
        earlier = children.get(_slot(child))
        if earlier and child.is_block and child.key not in ("case", "always_filter", "conditionally_filter"):
            child = merged(earlier, child)
        elif earlier and "${EXTENDED}" in child.value:
            child = replace(child, value=child.value.replace("${EXTENDED}", earlier.value))
        children[_slot(child)] = child
    has_logic = any(child.key not in HARMLESS for child in over.children)
    return replace(over if has_logic else under, children=tuple(children.values()))


def _slot(child: LookmlParameter) -> object:
    """Equal for two parameters if the later one takes the place of the earlier."""
    if child.key in _ADDITIVE or child.key in ("when", "sql_step"):
        return child
    return (child.key, child.value) if child.is_block and child.key != "explore_source" else child.key
