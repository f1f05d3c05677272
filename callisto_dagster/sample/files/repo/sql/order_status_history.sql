create or replace table mart.order_status_history as
select
    order_id,
    status,
    updated_at as valid_from,
    lead(updated_at) over (partition by order_id order by updated_at) as valid_to
from raw.orders
