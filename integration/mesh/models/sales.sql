MODEL (
  name shop.sales,
  kind INCREMENTAL_BY_TIME_RANGE (time_column placed),
  audits (not_null(columns := (id, buyer)), above(column := euros))
);

@DEF(gross, (net, extra) -> net + COALESCE(extra, 0));

SELECT
  id::BIGINT,
  buyer,
  @euros(cents) AS euros,
  @gross(cents, tax) AS gross,
  @SAFE_ADD(cents, tax) AS added,
  @SAFE_SUB(cents, tax) AS taken,
  @SAFE_DIV(tax, cents - 500) AS rate,
  @GENERATE_SURROGATE_KEY(buyer, tax) AS sale_key,
  @shouted(status),
  @IF(@strict, status, 'any') AS status,
  @IF(@gateway = 'other', cents AS hidden),
  placed,
FROM raw.orders
WHERE placed BETWEEN @start_date AND @end_date AND @AND(cents > @floor, NULL, @OR(id = 2, id > 2))
