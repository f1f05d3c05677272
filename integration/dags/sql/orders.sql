drop table if exists staging.orders;
create table staging.orders as
select id, country, amount
from raw.orders
where amount > 0;
