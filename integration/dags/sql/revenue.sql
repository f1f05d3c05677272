drop table if exists mart.revenue;
create table mart.revenue as
select country, sum(amount) as revenue
from staging.orders
group by country;
