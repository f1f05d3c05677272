select old.city, new.town, rates.*
from {{ ref('cities', v=1) }} as old
join {{ ref('cities') }} as new using (shop_id)
cross join {{ ref('tax_rates') }} as rates
