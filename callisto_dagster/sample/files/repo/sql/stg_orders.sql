-- The last week's orders. An order arrives once per change of status, and the latest one counts.
create or replace table staging.stg_orders as
with latest as (
    select *
    from raw.orders
    where ordered_at >= dateadd(day, -7, current_date)
    qualify row_number() over (partition by order_id order by updated_at desc) = 1
)
select
    o.order_id,
    o.customer_id,
    o.ordered_at::date as order_date,
    o.amount,
    o.currency,
    o.status
from latest as o
