{{ config(materialized='ephemeral') }}
select shop_id, city, opened_on from {{ ref('shops') }}
