bakery:
  target: dev
  outputs:
    dev: {type: duckdb, path: scratch.duckdb, schema: someone}
    prod: {type: duckdb, path: bakery.duckdb, schema: core}
