MODEL (name shop.together);

@UNION('distinct', shop.latest, raw.orders)
