create or replace table staging.stg_customers as
select
    customer_id,
    sha2(lower(email), 256) as email_hash,
    country,
    signed_up_at::date as signup_date
from raw.customers
