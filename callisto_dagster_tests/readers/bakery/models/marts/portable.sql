select
    {{ dbt.dateadd('day', 'shop_id', 'sold_at') }} as due_at,
    {{ dbt.datediff('sold_at', dbt.current_timestamp(), 'day') }} as age_days,
    {{ date_trunc('month', 'sold_at') }} as sold_month,
    {{ dbt.last_day('sold_at', 'month') }} as month_end,
    {{ dbt.hash(dbt.concat(['method', 'shop_id'])) }} as till_key,
    {{ dbt.split_part('method', "'A'", 1) }} as method_start,
    {{ dbt.replace('method', "'A'", "'B'") }} as respelled,
    {{ dbt.right('method', 2) }} as method_end,
    {{ dbt.length('method') }} + {{ dbt.position("'A'", 'method') }} as measure,
    {{ dbt.safe_cast('amount', dbt.type_int()) }} as whole_amount,
    {{ dbt.cast_bool_to_text('amount > 4') }} as is_large
from {{ ref('stg_sales') }}
