{% set sales = ref('stg_sales') %}
select
    {% for column in adapter.get_columns_in_relation(sales) if column.name != 'method' %}
    {{ adapter.quote(column.name) }} as {{ this.identifier }}_{{ column.name }},
    {% endfor %}
    '{{ target.name }}' as environment
from {{ sales }}
