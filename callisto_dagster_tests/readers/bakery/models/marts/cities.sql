select shop_id, city as town from {{ ref('shop_history') }} where dbt_valid_to is null
