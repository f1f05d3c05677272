base:
  stg.sql: create or replace table db.s.stg as select id, amount, kind from db.raw.orders
jobs:
  - {name: stg, path: stg.sql, sql: "create or replace table db.s.stg as select id, amount, kind from db.raw.orders",
     inputs: {db.raw.orders: id amount kind note}, outputs: {db.s.stg: id amount kind}}
  - {name: score, path: jobs/score.py, inputs: {db.s.stg: id amount kind}, outputs: {"s3://lake scores": amount rank}}
  - {name: publish, inputs: {"s3://lake scores": amount rank}, outputs: {db.m.ranks: total place}, lineage: {total: amount, place: rank}}
  - {name: best, sql: "create or replace table db.m.best as select max(total) as most, min(place) as top from db.m.ranks",
     inputs: {db.m.ranks: total place}, outputs: {db.m.best: }}
cases:
  a change crosses jobs without SQL and comes back to SQL:
    head: {stg.sql: "create or replace table db.s.stg as select id, amount * 2 as amount, kind from db.raw.orders"}
    verdict: changes
    impacts: [changed stg.amount, changed scores.amount inferred, changed ranks.total inferred, changed best.most inferred]
    says: [inferred by name, '"not_yet_mapped":["s3://lake"']
  a column that is matched by name may break:
    head: {stg.sql: "create or replace table db.s.stg as select id, kind from db.raw.orders"}
    verdict: changes
    impacts: [removed stg.amount, fails scores inferred, fails scores.amount inferred, blocked ranks inferred,
              blocked ranks.total inferred, blocked best inferred, blocked best.most inferred]
  a column that nothing matches is a warning:
    head: {stg.sql: "create or replace table db.s.stg as select id, amount from db.raw.orders"}
    verdict: changes
    impacts: [removed stg.kind]
    says: [it may use]
  an added column disturbs no job:
    head: {stg.sql: "create or replace table db.s.stg as select id, amount, kind, note from db.raw.orders"}
    verdict: safe
    impacts: [added stg.note]
  a column that the catalog does not have fails:
    head: {stg.sql: "create or replace table db.s.stg as select id, amount, kind, nope from db.raw.orders"}
    verdict: breaks
    impacts: ["fails stg :1", fails scores inferred, blocked ranks inferred, blocked best inferred]
  an edited DataFrame job is unknown, with its tables:
    base: {jobs/score.py: "frame = spark.table('stg')\n"}
    head: {jobs/score.py: "frame = spark.table('stg').limit(5)\n"}
    verdict: unknown
    impacts: [changed scores.amount inferred, changed scores.rank inferred, changed ranks.total inferred,
              changed ranks.place inferred, changed best.most inferred, changed best.top inferred]
    says: ['"file":"jobs/score.py"', '"downstream":[{"namespace":"s3://lake","name":"scores"},']
  a declared edge is a sure failure:
    jobs: [{name: sync, inputs: {db.s.stg: }, outputs: {"postgres://crm:5432 crm.public.totals": total}, lineage: {total: amount}}]
    head: {stg.sql: "create or replace table db.s.stg as select id, kind from db.raw.orders"}
    verdict: breaks
    impacts: [removed stg.amount, fails totals declared, fails totals.total declared]
  a job that matches no column may read any:
    jobs: [{name: train, inputs: {db.s.stg: }, outputs: {"s3://lake churn": }}]
    head: {stg.sql: "create or replace table db.s.stg as select id, kind from db.raw.orders"}
    verdict: changes
    impacts: [removed stg.amount, fails churn inferred]
  a job whose SQL cannot be read is unknown:
    jobs: [{name: odd, sql: "select from from (((", inputs: {db.s.stg: }, outputs: {db.m.odd: }}]
    head: {stg.sql: "create or replace table db.s.stg as select id, -amount as amount, kind from db.raw.orders"}
    verdict: unknown
    impacts: [changed stg.amount, changed odd inferred]
  a star view in the warehouse fails on a new column:
    jobs: []
    snowflake:
      columns.csv: |
        TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,COLUMN_NAME,ORDINAL_POSITION,DATA_TYPE
        DB,S,STG,ID,1,NUMBER
        DB,S,STG,AMOUNT,2,NUMBER
        DB,S,STG,KIND,3,TEXT
      views.csv: |
        TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,VIEW_DEFINITION
        DB,S,EVERY,create or replace view every as select * from stg
        DB,S,SOME_IDS,select id from stg
    head: {stg.sql: "create or replace table db.s.stg as select id, amount, kind, note from db.raw.orders"}
    verdict: breaks
    impacts: [added stg.note, fails every]
    says: [until it is recreated]
  the queries of a dashboard are judged, the most used first:
    jobs: []
    snowflake:
      query_history.csv: |
        QUERY_ID,QUERY_TEXT,QUERY_TYPE,USER_NAME,EXECUTION_STATUS,START_TIME,END_TIME
        1,select kind from db.s.stg,SELECT,RARE,SUCCESS,2026-01-01 01:00:00,2026-01-01 01:00:01
        2,select id from db.s.stg,SELECT,OTHER,SUCCESS,2026-01-01 01:00:00,2026-01-01 01:00:01
        3,select kind from db.s.stg where id = 1,SELECT,USUAL,SUCCESS,2026-01-01 02:00:00,2026-01-01 02:00:01
        4,select kind from db.s.stg where id = 2,SELECT,USUAL,SUCCESS,2026-01-02 02:00:00,2026-01-02 02:00:01
    head: {stg.sql: "create or replace table db.s.stg as select id, amount from db.raw.orders"}
    verdict: breaks
    impacts: [removed stg.kind, fails user USUAL, fails user USUAL.kind, fails user RARE, fails user RARE.kind]
    first: user USUAL
    says: ['"uses":2']
