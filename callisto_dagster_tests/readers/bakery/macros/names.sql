{% macro generate_schema_name(custom_schema_name, node) -%}
    {{ generate_schema_name_for_env(custom_schema_name, node) }}
{%- endmacro %}

{% macro generate_alias_name(custom_alias_name=none, node=none) -%}
    {%- if 'report' in node.config.tags -%} rpt_{{ node.name }}
    {%- else -%} {{ dbt.default__generate_alias_name(custom_alias_name, node) }}
    {%- endif -%}
{%- endmacro %}
