{% snapshot shop_history %}
{{ config(target_schema='history', unique_key='shop_id', strategy='check', check_cols=['city']) }}
select * from {{ ref('shops') }}
{% endsnapshot %}
