create or replace table mart.revenue_monthly as
select
    date_trunc('month', order_date) as order_month,
    sum(revenue) as revenue
from mart.revenue_daily
group by 1
