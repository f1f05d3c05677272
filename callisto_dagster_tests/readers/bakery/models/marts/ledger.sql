{{ config(materialized='incremental', unique_key='sale_id', schema='finance') }}
select sale_id, amount, sold_at from {{ ref('stg_sales') }}
{% if is_incremental() %}
where sold_at > (select max(sold_at) from {{ this }})
{% endif %}
