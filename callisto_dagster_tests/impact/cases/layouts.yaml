base:
  sql/my-shop/core/orders_v1/query.sql: SELECT id, SAFE_CAST(amount AS FLOAT64) AS amount FROM `my-shop.raw.orders`
  sql/my-shop/core/orders_v1/schema.yaml: "fields: [{name: id, type: INTEGER}, {name: amount, type: FLOAT}]"
  sql/my-shop/core/orders_v1/metadata.yaml: "{owners: [ann], partitions: {expiration_days: 30}}"
  sql/my-shop/old/orders_v1/query.sql: SELECT id, amount FROM `my-shop.raw.old_orders`
  sql/my-shop/mart/total/query.sql: SELECT SUM(amount) AS total FROM `my-shop.core.orders_v1`
cases:
  folders name the table, and its SQL shows the dialect:
    head:
      sql/my-shop/core/orders_v1/query.sql: SELECT id FROM `my-shop.raw.orders`
      sql/my-shop/core/orders_v1/schema.yaml: "fields: [{name: id, type: INTEGER}]"
    verdict: breaks
    impacts: [removed orders_v1.amount, "fails total :1", fails total.total]
    says: [my-shop, "read as bigquery SQL, which its syntax shows", '"unanalysed":[]']
  a namesake in another dataset is another table:
    head: {sql/my-shop/old/orders_v1/query.sql: "SELECT id FROM `my-shop.raw.old_orders`"}
    verdict: changes
    impacts: [removed orders_v1.amount]
  a new field and a new owner beside the query:
    head:
      sql/my-shop/core/orders_v1/schema.yaml: "fields: [{name: id, type: INTEGER, description: Key}, {name: new, type: DATE}, {name: amount, type: FLOAT}]"
      sql/my-shop/core/orders_v1/metadata.yaml: "{owners: [bob], partitions: {expiration_days: 30}}"
    verdict: safe
  a setting beside the query:
    head: {sql/my-shop/core/orders_v1/metadata.yaml: "{owners: [ann], partitions: {expiration_days: 3}}"}
    verdict: unknown
    says: ["`expiration_days`"]
  a new table with its settings:
    head: {sql/my-shop/mart/ids/query.sql: "SELECT id FROM `my-shop.core.orders_v1`", sql/my-shop/mart/ids/metadata.yaml: "expiration_days: 3"}
    verdict: safe
    impacts: [added ids]
  a check beside the query:
    base: {sql/my-shop/old/orders_v1/checks.sql: "SELECT MIN(amount) FROM `my-shop.old.orders_v1`"}
    head: {sql/my-shop/old/orders_v1/query.sql: "SELECT id FROM `my-shop.raw.old_orders`"}
    verdict: breaks
    impacts: [removed orders_v1.amount, "fails orders_v1_checks :1"]
  a pattern in the config:
    config: "[[repositories]]\nname = 'acme/shop'\ntable_paths = ['etl/{schema}__{table}.sql']"
    repository: acme/shop
    base: {etl/raw__orders.sql: "SELECT 1 AS id, 2 AS amount"}
    head: {etl/raw__orders.sql: "SELECT 1 AS key, 2 AS amount"}
    verdict: breaks
    impacts: [removed orders.id, added orders.key, "fails orders_v1 :1", fails orders_v1.id, blocked total]
  a wildcard table reads each of its tables:
    base: {sql/my-shop/mart/every/query.sql: "SELECT id FROM `my-shop.old.orders_*`"}
    head: {sql/my-shop/old/orders_v1/query.sql: "SELECT id + 1 AS id, amount FROM `my-shop.raw.old_orders`"}
    verdict: changes
    impacts: [changed orders_v1.id, changed every.id]
