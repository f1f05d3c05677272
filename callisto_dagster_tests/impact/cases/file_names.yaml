cases:
  a mart that is named like its raw table is not its own source:
    base:
      stg_orders.sql: select id, amount from raw.orders
      orders.sql: select id, amount from staging.stg_orders
      report.sql: select sum(amount) as total from mart.orders
      audit.sql: select max(amount) as most from raw.orders
    head: {orders.sql: select id from staging.stg_orders}
    verdict: breaks
    impacts: [removed orders.amount, "fails report :1", fails report.total]
    says: ['"name":"mart.orders"']
  files of one name in two folders are two tables:
    base:
      staging/orders.sql: select id, amount from raw.orders
      mart/orders.sql: select id, amount from staging.orders
      mart/report.sql: select sum(amount) as total from mart.orders
      mart/check.sql: select sum(amount) as total from staging.orders
    head: {mart/orders.sql: select id from staging.orders}
    verdict: breaks
    impacts: [removed orders.amount, "fails report :1", fails report.total]
  names of different lengths reach one table:
    base:
      stg.sql: select id, amount from db.raw.orders
      one.sql: select amount from stg
      two.sql: select amount from s.stg
      three.sql: select amount from DB.S.STG
    head: {stg.sql: "select id, -amount as amount from db.raw.orders"}
    verdict: changes
    impacts: [changed stg.amount, changed one.amount, changed two.amount, changed three.amount]
  a name that fits two tables is never safe:
    base:
      stg.sql: select id, amount from raw.orders
      one.sql: select amount from east.stg
      two.sql: select amount from west.stg
    head: {stg.sql: select id from raw.orders}
    verdict: unknown
    impacts: [removed stg.amount]
    says: [cannot tell whether]
  only the catalog knows the target:
    base: {sql/load.sql: "select id, amount from db.raw.orders", sql/sum.sql: select sum(amount) as total from db.s.clean}
    jobs:
      - {name: load, path: sql/load.sql, sql: "select id, amount from db.raw.orders", inputs: {db.raw.orders: id amount}, outputs: {db.s.clean: }}
    head: {sql/load.sql: select id from db.raw.orders}
    verdict: breaks
    impacts: [removed clean.amount, "fails sum :1", fails sum.total]
  a job that is named like the file gives the target:
    base: {sql/load.sql: "select id, amount from db.raw.orders", sql/sum.sql: select sum(amount) as total from db.s.clean}
    jobs:
      - {name: nightly.load, sql: "select id, amount from db.raw.orders", inputs: {db.raw.orders: id amount}, outputs: {db.s.clean: }}
    head: {sql/load.sql: select id from db.raw.orders}
    verdict: breaks
    impacts: [removed clean.amount, "fails sum :1", fails sum.total]
  a name that only happens to match is a guess:
    base: {eu/orders.sql: "select id, amount from raw.eu_orders", report.sql: create table mart.report as select amount from shop.orders}
    head: {eu/orders.sql: select id from raw.eu_orders}
    verdict: unknown
    impacts: [removed orders.amount, "fails report inferred :1", fails report.amount inferred]
    says: ["`table_paths`"]
