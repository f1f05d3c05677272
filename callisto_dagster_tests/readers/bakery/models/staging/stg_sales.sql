select
    id as sale_id,
    shop_id,
    {{ label('method') }} as method,
    {{ pantry.euros(sum_of(['cents', 'tip_cents'])) }} as amount,
    sold_at
from {{ source('till', 'receipts') }}
where sold_at >= '{{ var("since") }}'
