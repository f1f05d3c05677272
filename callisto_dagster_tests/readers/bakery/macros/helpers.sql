{# {% macro commented_out() %} #}
{% macro duckdb__euros(column) %}round({{ column }} / 100, 2){% endmacro %}

{% macro label(column) %}{{ adapter.dispatch('label')(column) }}{% endmacro %}
{% macro default__label(column) %}'none'{% endmacro %}
{% macro duckdb__label(column) %}upper({{ column }}){% endmacro %}

{% macro sum_of(columns) %}
    {% if columns | length == 1 %}{{ return(columns[0]) }}{% endif %}
    {{ return(columns[0] ~ ' + ' ~ sum_of(columns[1:])) }}
{% endmacro %}

{% macro cte(name) %}{{ name }} as ({{ caller() }}){% endmacro %}

{% macro latest(model) %}
    {{ config(alias='newest_' ~ model) }}
    select * from {{ ref(model) }} qualify row_number() over (order by sold_at desc) = 1
{% endmacro %}
