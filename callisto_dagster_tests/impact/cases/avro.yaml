config: |
  [[avro]]
  schemas = { "order.avsc" = "s3://lake/orders" }
base:
  order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}, {"name": "amount", "type": "int"}]}'
cases:
  an optional field is safe:
    head:
      order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}, {"name": "amount", "type": "int"},
        {"name": "note", "type": ["null", "string"], "default": null}]}'
    verdict: safe
    impacts: [added orders.note]
    says: [is fully compatible]
  a default that does not fit its type is unknown:
    head:
      order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}, {"name": "amount", "type": "int"},
        {"name": "note", "type": "string", "default": null}]}'
    verdict: unknown
    impacts: [added orders.note]
    says: [does not fit its type]
    never: [is fully compatible]
  a removed field may break the job that reads it:
    jobs: [{name: clean, inputs: {"s3://lake orders": id amount}, outputs: {db.s.clean: id amount}}]
    head: {order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}]}'}
    verdict: changes
    impacts: [removed orders.amount, fails clean inferred, fails clean.amount inferred]
    says: [backward compatible only]
  a removed field loads as NULL:
    snowflake:
      stages.csv: |
        STAGE_CATALOG,STAGE_SCHEMA,STAGE_NAME,STAGE_URL,STAGE_TYPE
        DB,RAW,LAKE,s3://lake/orders/,External Named
      pipes.csv: |
        PIPE_CATALOG,PIPE_SCHEMA,PIPE_NAME,DEFINITION
        DB,RAW,LOAD,"copy into db.raw.landed (id, total) from (select $1:id, $1:amount from @db.raw.lake)"
    base: {use.sql: "create table db.m.use as select id, total from db.raw.landed"}
    head: {order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}]}'}
    verdict: changes
    impacts: [removed orders.amount, changed landed.total, changed use.total]
    says: [new rows get NULL]
  documentation and layout are safe:
    head:
      order.avsc: '{"type": "record", "name": "Order", "doc": "One order.", "fields": [{"type": "int", "name": "id"}, {"name": "amount", "type": "int"}]}'
    verdict: safe
  a file that is no schema is unknown:
    head: {order.avsc: '{"type": '}
    verdict: unknown
  a type in another file changes the records that use it:
    base:
      money.avsc: '{"type": "record", "name": "Money", "fields": [{"name": "cents", "type": "int"}]}'
      order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "price", "type": "Money"}]}'
    head: {money.avsc: '{"type": "record", "name": "Money", "fields": [{"name": "cents", "type": "long"}]}'}
    verdict: changes
    impacts: [changed orders.price.cents, changed Money.cents]
  a field that takes the place of another is a rename:
    head: {order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}, {"name": "total", "type": "int"}]}'}
    verdict: changes
    impacts: [removed orders.amount, added orders.total]
    says: ["`orders.amount` is renamed to `total`."]
  whole records in one column change only the readers of that field:
    avro: {orders/order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}, {"name": "amount", "type": "int"}]}'}
    snowflake:
      stages.csv: |
        STAGE_CATALOG,STAGE_SCHEMA,STAGE_NAME,STAGE_URL,STAGE_TYPE
        DB,RAW,LAKE,s3://lake/orders/,External Named
      pipes.csv: |
        PIPE_CATALOG,PIPE_SCHEMA,PIPE_NAME,DEFINITION
        DB,RAW,LOAD,"copy into db.raw.landed (record) from (select $1 from @db.raw.lake)"
    base:
      use.sql: "create table db.m.use as select record:id::int as id, record:amount::int as total from db.raw.landed where record:id > 0"
      ids.sql: create table db.m.ids as select max(id) as last_id from db.m.use
    head: {order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}]}'}
    verdict: changes
    impacts: [removed orders.amount, changed landed.record, changed use.total]
  a deleted schema leaves its data alone:
    head: {order.avsc: null}
    verdict: changes
    impacts: [removed Order]
  a nested field reaches only what reads it from a VARIANT:
    snowflake:
      pipes.csv: |
        PIPE_CATALOG,PIPE_SCHEMA,PIPE_NAME,DEFINITION
        DB,RAW,LOAD,copy into db.raw.landed from 's3://lake/orders/' file_format = (type = avro)
      columns.csv: |
        TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,COLUMN_NAME,DATA_TYPE
        DB,RAW,LANDED,REC,VARIANT
    avro:
      order.avsc: &buyer '{"type": "record", "name": "Order", "fields": [{"name": "buyer", "type": {"type": "record", "name": "B",
        "fields": [{"name": "zip", "type": "int"}, {"name": "city", "type": "string"}]}}]}'
    base:
      order.avsc: *buyer
      use.sql: "create table db.m.use as select rec:buyer:zip as zip, rec:buyer.city as city from db.raw.landed"
    head:
      order.avsc: '{"type": "record", "name": "Order", "fields": [{"name": "buyer", "type": {"type": "record", "name": "B",
        "fields": [{"name": "zip", "type": "int"}]}}]}'
    verdict: changes
    impacts: [removed orders.buyer.city, changed landed.rec, changed use.city]
