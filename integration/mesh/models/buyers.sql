MODEL (name shop.buyers, kind FULL);

SELECT
  buyer,
  @EACH(@states, s -> COUNT_IF(status = s) AS n_@s),
  @PIVOT(status, ['paid', 'open'], then_value := gross, prefix := 'gross_'),
  @REDUCE(@EACH(@FILTER([1, 2, 3], x -> x > 1), x -> x * COUNT(*)), (a, b) -> a + b) AS weight,
  @EVAL(@VAR('floor') + @VAR('missing', 5)) AS threshold,
  ROUND(MAX(@HAVERSINE_DISTANCE(id, 2, 3, 4, 'km')), 3) AS distance,
  MAX(placed) AS updated_at
FROM shop.sales
LEFT @JOIN(FALSE) raw.nowhere ON TRUE
@WHERE(@floor < 10) id < 0
@GROUP_BY(TRUE) buyer
