select
    shop_id,
    {{ dbt.any_value('sale_id') }} as some_sale,
    {{ dbt.bool_or('amount > 4') }} as any_large,
    {{ dbt.listagg('method', "','", 'order by sold_at') }} as methods
from {{ ref('stg_sales') }}
group by shop_id
