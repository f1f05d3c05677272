cases:
  a declared column changes though its table lists no columns:
    jobs: [{name: train, inputs: {db.s.t: a}, outputs: {"mlflow://prod churn": }, lineage: {spend: a}}]
    head: {migrations/V2__fix.sql: update db.s.t set a = 0}
    verdict: changes
    impacts: [changed t.a, changed churn.spend declared]
  a dropped column is removed though the table's own job then fails:
    jobs: [{name: fill, sql: "insert into db.s.t (a) select a from db.s.u", inputs: {db.s.u: a}, outputs: {db.s.t: a b}}]
    head: {migrations/V2__drop.sql: alter table db.s.t drop column a}
    verdict: breaks
    impacts: [fails t, removed t.a]
  a table of that name in two accounts is not guessed:
    jobs:
      - {name: us, inputs: {db.s.t: a b}, outputs: {db.s.us: b}}
      - {name: eu, inputs: {"snowflake://acme-eu db.s.t": a b}, outputs: {"snowflake://acme-eu db.s.eu": b}}
    head: {migrations/V2__drop.sql: alter table db.s.t drop column a}
    verdict: unknown
    impacts: [removed t.a]
    says: ["snowflake://acme-prod/db.s.t"]
  a migration takes the dialect of its table's readers:
    jobs:
      - {name: copy, sql: "insert into app.public.u (a) select a from app.public.t",
         inputs: {"postgres://db app.public.t": a b}, outputs: {"postgres://db app.public.u": a}}
    head: {migrations/002_drop.sql: 'alter table "public"."t" drop column "b"'}
    verdict: changes
    impacts: [removed t.b]
  more retries for a task change no data:
    jobs: [{name: fill, path: dag.py, inputs: {db.s.u: a}, outputs: {db.s.t: a}}]
    base: {dag.py: "task = Operator(task_id='fill', retries=1)"}
    head: {dag.py: "task = Operator(task_id='fill', retries=3, owner='finance')"}
    verdict: safe
  a column that no Trino query has used may still be there:
    jobs: [{name: query, inputs: {"trino://lake lake.s.t": a}, outputs: {"trino://lake lake.s.u": a}}]
    base: {sql/v.sql: create table lake.s.v as select a from lake.s.t}
    head: {sql/v.sql: "create table lake.s.v as select a, b from lake.s.t"}
    verdict: safe
    impacts: [added v.b]
  a shard's change reaches the catalog's readers of its wildcard:
    config: &bigquery "[[repositories]]\nname = 'a/b'\ndialect = 'bigquery'"
    repository: a/b
    jobs: &shards
      - {name: fill, inputs: {"bigquery p.s.raw": a b c}, outputs: {"bigquery p.s.scans_eu": a b c}}
      - {name: total, sql: "insert into p.s.total (a) select a from `p.s.scans_*`",
         inputs: {"bigquery p.s.scans_*": }, outputs: {"bigquery p.s.total": a}}
    base: &shard {sql/eu.sql: "create or replace table p.s.scans_eu as select a, b, c from p.s.raw"}
    head: {sql/eu.sql: "create or replace table p.s.scans_eu as select a + 1 as a, b from p.s.raw"}
    verdict: changes
    impacts: [changed scans_eu.a, removed scans_eu.c, changed scans_*.a, removed scans_*.c, changed total.a]
  a column that every shard loses breaks the catalog's readers of its wildcard:
    config: *bigquery
    repository: a/b
    jobs: *shards
    base: *shard
    head: {sql/eu.sql: "create or replace table p.s.scans_eu as select b, c from p.s.raw"}
    verdict: breaks
    impacts: [removed scans_eu.a, removed scans_*.a, fails total, fails total.a]
