AUDIT (name above, defaults (least = 0, column = id));

SELECT * FROM @this_model WHERE @column <= @least
