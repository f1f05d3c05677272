{{ config(tags=['report']) }}
with {% call cte('sales') %}select * from {{ ref('bakery', 'stg_sales') }}{% endcall %}
select
    shops.city,
    {%- for method in var('methods') %}
    sum(case when method = '{{ method | upper }}' then amount end) as {{ method }}_amount{{ ',' if not loop.last }}
    {%- endfor %}
from sales join {{ ref('stg_shops') }} as shops using (shop_id)
group by 1
