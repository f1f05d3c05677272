create or replace table ml.customer_features as
select
    c.email_hash,
    datediff(day, c.signup_date, current_date) as tenure_days,
    count(o.order_id) as orders,
    sum(o.amount) as spend
from staging.stg_customers as c
join raw.orders as o on o.customer_id = c.customer_id
where o.status = 'paid'
    and o.ordered_at >= dateadd(day, -90, current_date)
group by c.email_hash, c.signup_date
