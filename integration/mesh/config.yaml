gateways:
  local:
    connection: {type: duckdb, database: db.duckdb}
    variables: {floor: 200}
model_defaults: {dialect: duckdb, start: 2024-01-01}
variables: {floor: 0, states: [paid, sent], strict: true}
disable_anonymized_analytics: true
