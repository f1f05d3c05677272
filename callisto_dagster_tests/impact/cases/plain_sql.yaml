base:
  stg.sql: create table db.s.stg as select id, amount, kind from db.raw.orders where kind <> 'secret'
  daily.sql: |
    create table db.m.daily as
    select kind,
      sum(amount) as revenue
    from db.s.stg group by kind
  top.sql: create table db.m.top as select max(revenue) as best, count(*) as kinds from db.m.daily
cases:
  a rename fails its reader and blocks the next:
    head: {stg.sql: "create table db.s.stg as select id, amount as total, kind from db.raw.orders where kind <> 'secret'"}
    verdict: breaks
    impacts: [removed stg.amount, added stg.total, "fails daily :3", fails daily.revenue, blocked top, blocked top.best]
    says: ["`stg.amount` is renamed to `total`.", "still reads `amount`", "built from `m.daily`"]
  a reader that the same change updates is no alarm:
    head:
      stg.sql: create table db.s.stg as select id, amount as total, kind from db.raw.orders where kind <> 'secret'
      daily.sql: create table db.m.daily as select kind, sum(total) as revenue from db.s.stg group by kind
    verdict: changes
    impacts: [removed stg.amount, added stg.total]
    says: ["updated for `stg.amount`"]
  a changed literal of the repository is shown:
    head: {stg.sql: "create table db.s.stg as select id, amount, kind from db.raw.orders where kind <> 'hidden'"}
    verdict: changes
    impacts: [changed stg.id, changed stg.amount, changed stg.kind, changed daily.kind, changed daily.revenue,
              changed top.best, changed top.kinds]
    says: ["filter changed: from `kind <> 'secret'` to `kind <> 'hidden'`"]
  a changed expression reaches only what is made from it:
    head: {stg.sql: "create table db.s.stg as select id, amount / 100 as amount, kind from db.raw.orders where kind <> 'secret'"}
    verdict: changes
    impacts: [changed stg.amount, changed daily.revenue, changed top.best]
  a moved file is safe:
    head: {top.sql: null, marts/best.sql: "create table db.m.top as select max(revenue) as best, count(*) as kinds from db.m.daily"}
    verdict: safe
  a renamed table is deleted for its readers:
    head: {daily.sql: "create table db.m.by_kind as select kind, sum(amount) as revenue from db.s.stg group by kind"}
    verdict: breaks
    impacts: [removed daily, added by_kind, "fails top :1"]
  a new model that reads a missing column fails:
    head: {new.sql: create table db.m.new as select price from db.s.stg}
    verdict: breaks
    impacts: ["fails new :1"]
  a file that no longer parses is unknown and not deleted:
    head: {daily.sql: "frobnicate daily with gusto"}
    verdict: unknown
    impacts: [changed daily.kind inferred, changed daily.revenue inferred, changed top.best inferred, changed top.kinds inferred]
  a file that no engine can parse fails:
    head: {daily.sql: "((( not sql"}
    verdict: breaks
    impacts: ["fails daily :1", blocked top]
  a file that is no longer text is unknown:
    head: {top.sql: !!binary /v8A2ADYAA==}
    verdict: unknown
    impacts: [changed top.best inferred, changed top.kinds inferred]
  an unreadable reader of a changed table is unknown:
    base: {odd.sql: "select from from db.m.top ((("}
    head: {top.sql: "create table db.m.top as select max(revenue) as best, count(*) as kinds, 1 as one from db.m.daily"}
    verdict: unknown
    impacts: [added top.one]
    says: ['"file":"odd.sql"']
  an unreadable file that the change does not reach costs nothing:
    base: {odd.sql: "select from from elsewhere ((("}
    head: {top.sql: "create table db.m.top as select max(revenue) as best, count(*) as kinds, 1 as one from db.m.daily"}
    verdict: safe
    impacts: [added top.one]
  an unqualified name does not pass to a table whose columns are unknown:
    base: {joined.sql: "create table db.m.joined as select revenue from db.m.daily d join db.raw.kinds k on d.kind = k.code", top.sql: null}
    head: {daily.sql: "create table db.m.daily as select kind, sum(amount) as sales from db.s.stg group by kind"}
    verdict: breaks
    impacts: [removed daily.revenue, added daily.sales, "fails joined :1", fails joined.revenue]
  an added column makes the name of an unknown table ambiguous:
    base: {joined.sql: "create table db.m.joined as select label from db.m.daily d join db.raw.kinds k on d.kind = k.code"}
    head: {daily.sql: "create table db.m.daily as select kind, sum(amount) as revenue, 'x' as label from db.s.stg group by kind"}
    verdict: breaks
    impacts: [added daily.label, "fails joined :1"]
  a column beside a star is provably dropped:
    base:
      wide.sql: create table db.s.wide as select *, a + b as c from db.raw.wide
      use.sql: create table db.m.use as select c from db.s.wide
    head: {wide.sql: create table db.s.wide as select * from db.raw.wide}
    verdict: breaks
    impacts: [removed wide.c, "fails use :1", fails use.c]
  a column added beside a star is safe:
    base: {wide.sql: create table db.s.wide as select * from db.raw.wide, use.sql: create table db.m.use as select * from db.s.wide}
    head: {wide.sql: "create table db.s.wide as select *, a + b as c from db.raw.wide"}
    verdict: safe
    impacts: [added wide.c, added use.c]
  spelling out a star over unknown columns proves nothing:
    base: {wide.sql: create table db.s.wide as select * from db.raw.wide}
    head: {wide.sql: "create table db.s.wide as select a, b from db.raw.wide"}
    verdict: changes
    impacts: [changed wide inferred]
  one bad statement of a file blames only its own table:
    base:
      many.sql: |
        create table db.m.ids as select id from db.s.stg;
        create table db.m.sums as select sum(amount) as s from db.s.stg;
        create table db.m.twice as select s * 2 as t from db.m.sums;
      daily.sql: null
      top.sql: null
    head: {stg.sql: "create table db.s.stg as select id, kind from db.raw.orders where kind <> 'secret'"}
    verdict: breaks
    impacts: [removed stg.amount, "fails sums :2", fails sums.s, blocked twice, blocked twice.t]
  a new column in a definition makes a positional insert uneven:
    config: dialect = "snowflake"
    base: {ddl.sql: "create table db.m.log (id int, amount int)", load.sql: "insert into db.m.log select id, amount from db.s.stg"}
    head: {ddl.sql: "create table db.m.log (id int, amount int, note text)"}
    verdict: breaks
    impacts: ["fails log :1"]
  an insert keeps its history:
    base: {ddl.sql: "create table db.m.log (id int, amount int)", load.sql: "insert into db.m.log select id, amount from db.s.stg"}
    head: {load.sql: "insert into db.m.log select id, amount * 2 from db.s.stg"}
    verdict: changes
    impacts: [changed log.amount]
    says: [keeps its earlier rows]
  the first of two scripts that build one table still counts:
    base: {a.sql: "create or replace table db.m.tmp as select id, amount from db.s.stg", b.sql: "create or replace table db.m.tmp as select id, amount from db.s.stg"}
    head: {a.sql: "create or replace table db.m.tmp as select id, -amount as amount from db.s.stg"}
    verdict: changes
    impacts: [changed tmp.amount]
  a change goes round a cycle:
    base:
      a.sql: create or replace table db.c.a as select x, z as w from db.c.b
      b.sql: create or replace table db.c.b as select r.x, a.x as z from db.raw.r as r cross join db.c.a as a
    head: {b.sql: "create or replace table db.c.b as select r.x + 1 as x, a.x as z from db.raw.r as r cross join db.c.a as a"}
    verdict: changes
    impacts: [changed a.x, changed a.w, changed b.x, changed b.z]
  a star view that its file recreates is a warning:
    base: {view.sql: create or replace view db.m.every as select * from db.m.top}
    head: {top.sql: "create table db.m.top as select max(revenue) as best, count(*) as kinds, 1 as one from db.m.daily"}
    verdict: safe
    impacts: [added top.one, added every.one]
    says: [until its file is run again]
  a star view that nothing recreates may fail where Snowflake is only the default:
    base: {view.sql: create view if not exists db.m.every as select * from db.m.top}
    head: {top.sql: "create table db.m.top as select max(revenue) as best, count(*) as kinds, 1 as one from db.m.daily"}
    verdict: unknown
    impacts: [added top.one, added every.one, "fails every inferred :1"]
    says: ["Set `dialect`", "read as snowflake SQL, the default"]
  a star view that nothing recreates fails:
    config: dialect = "snowflake"
    base: {view.sql: create view if not exists db.m.every as select * from db.m.top}
    head: {top.sql: "create table db.m.top as select max(revenue) as best, count(*) as kinds, 1 as one from db.m.daily"}
    verdict: breaks
    impacts: [added top.one, "fails every :1"]
  documentation touches no pipeline code:
    head: {README.md: Hello}
    verdict: safe
    says: ['"files":[]']
  a byte-order mark and CRLF are no change:
    head: {daily.sql: "\ufeffcreate table db.m.daily as\r\nselect kind,\r\n  sum(amount) as revenue\r\nfrom db.s.stg group by kind;\r\n"}
    verdict: safe
  an edit to a table that is created only if it does not exist counts:
    base: {ddl.sql: "create table if not exists db.m.log (id int, amount int)", use.sql: create table db.m.use as select amount from db.m.log}
    jobs: [{name: fill, outputs: {db.m.log: id amount}}]
    head: {ddl.sql: "create table if not exists db.m.log (id int)"}
    verdict: breaks
    impacts: [removed log.amount, "fails use :1", fails use.amount]
  a temporary table is traced through:
    base:
      merge.sql: |
        create temporary table batch as select id, amount from db.s.stg;
        merge into db.m.log t using batch b on t.id = b.id
        when matched then update set amount = b.amount
        when not matched then insert (id, amount) values (b.id, b.amount);
      daily.sql: null
      top.sql: null
    head: {stg.sql: "create table db.s.stg as select id, kind from db.raw.orders where kind <> 'secret'"}
    verdict: breaks
    impacts: [removed stg.amount, "fails log :1", fails log.amount]
  a procedure call that changes is unknown:
    base: {call.sql: call db.s.tidy(1)}
    head: {call.sql: call db.s.tidy(2)}
    impacts: [changed call inferred]
    verdict: unknown
  a grant is safe:
    head: {grants.sql: grant select on db.m.top to role bi}
    verdict: safe
  an Airflow template is read:
    base: {dags/load.sql: "insert into db.m.log (id, day) select id, '{{ ds }}' from db.s.stg"}
    head: {stg.sql: "create table db.s.stg as select amount, kind from db.raw.orders where kind <> 'secret'"}
    verdict: breaks
    impacts: [removed stg.id, "fails log :1", fails log.id]
  SQL in a Python file is read:
    base: {dags/load.py: "import airflow\n\nSQL = '''\ninsert into db.m.log (id)\nselect id from db.s.stg'''\n"}
    head: {stg.sql: "create table db.s.stg as select amount, kind from db.raw.orders where kind <> 'secret'"}
    verdict: breaks
    impacts: [removed stg.id, "fails log :5", fails log.id]
  a new column shadows a lateral alias:
    base: {use.sql: "create table db.m.use as select best * 2 as twice, twice + 1 as more from db.m.top"}
    head: {top.sql: "create table db.m.top as select max(revenue) as best, count(*) as kinds, 0 as twice from db.m.daily"}
    verdict: changes
    impacts: [added top.twice, changed use.more]
  a model that is split in two is safe:
    head:
      kept.sql: create table db.s.kept as select id, amount, kind from db.raw.orders where kind <> 'secret'
      stg.sql: create table db.s.stg as select * from db.s.kept
    verdict: safe
    impacts: [added kept]
  a table of constants is not masked by the job that runs its old text:
    base: {a.sql: create or replace table db.m.rates as select 1 as rate}
    jobs: [{name: task, sql: create or replace table db.m.rates as select 1 as rate, outputs: {db.m.rates: }}]
    head: {a.sql: create or replace table db.m.rates as select 2 as rate}
    verdict: changes
    impacts: [changed rates.rate]
  a table of constants is not masked by another script:
    base: {a.sql: create or replace table db.m.rates as select 1 as rate, b.sql: create or replace table db.m.rates as select 1 as rate}
    head: {a.sql: create or replace table db.m.rates as select 2 as rate}
    verdict: changes
    impacts: [changed rates.rate]
  a union takes its names from its first query, though they are unknown:
    base: {both.sql: "create table db.s.mixed as select * from db.raw.old union all select id, amount from db.s.stg"}
    head: {use.sql: create table db.m.use as select total from db.s.mixed}
    verdict: safe
    impacts: [added use]
  a model that is commented out is deleted:
    head: {daily.sql: "/* create table db.m.daily as select 1 as revenue */"}
    verdict: breaks
    impacts: [removed daily, "fails top :1"]
  nothing is said of the clauses of SQL that cannot be read:
    base: {one.sql: create table db.m.one as select id from db.s.stg where id > 1}
    head: {one.sql: create table db.m.one as selec id from db.s.stg where id > 1}
    verdict: unknown
    impacts: [changed one.id inferred]
    never: [filter removed]
  a message in Python is no query:
    head: {ask.py: "print('select one from the menu')"}
    verdict: safe
  a free-form property that closes a table to its readers:
    config: "dialect = 'trino'"
    base: &described
      t.sql: "alter table s.t set properties extra_properties = map_from_entries(array[row('x.public', 'true'), row('x.tier', 'a')])"
    head:
      t.sql: "alter table s.t set properties extra_properties = map_from_entries(array[row('x.public', 'false'), row('x.tier', 'a')])"
    verdict: unknown
  any other free-form property:
    config: "dialect = 'trino'"
    base: *described
    head:
      t.sql: "alter table s.t set properties extra_properties = map_from_entries(array[row('x.public', 'true'), row('x.tier', 'b')])"
    verdict: safe
