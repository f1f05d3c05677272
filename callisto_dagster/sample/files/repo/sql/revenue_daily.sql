delete from mart.revenue_daily where order_date = '{{ ds }}';

insert into mart.revenue_daily (order_date, orders, revenue)
select
    o.order_date,
    count(o.order_id) as orders,
    sum(o.amount * r.usd_rate) as revenue
from staging.stg_orders as o
join raw.fx_rates as r on r.currency = o.currency
where o.order_date = '{{ ds }}' and o.status = 'paid'
group by o.order_date
