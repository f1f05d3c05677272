MODEL (name @{state}.sales, blueprints ((state := paid, shown := euros), (state := sent, shown := gross)));

SELECT @STAR(raw.orders, o, exclude := [tax, placed], prefix := 'raw_'), s.@{shown} AS amount
FROM shop.sales AS s JOIN raw.orders AS o ON o.id = s.id
WHERE o.status = @'@state'
