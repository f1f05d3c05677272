create or replace table mart.orders_by_country as
select
    c.country,
    o.order_date,
    count(o.order_id) as orders
from staging.stg_orders as o
join staging.stg_customers as c on c.customer_id = o.customer_id
group by c.country, o.order_date
