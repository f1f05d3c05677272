base:
  migrations/V1__orders.sql: |
    create table db.s.orders (id int, amount int, note text);
    create view db.s.notes as select id, note from db.s.orders;
  migrations/V2__backfill.sql: create table db.s.snapshot as select id, amount from db.s.orders
  jobs/total.sql: create or replace table db.m.total as select sum(amount) as total from db.s.orders
cases:
  a dropped column fails the job and not the migration that ran once:
    head: {migrations/V3__drop.sql: alter table db.s.orders drop column amount}
    verdict: breaks
    impacts: [removed orders.amount, "fails total :1", fails total.total]
  a renamed column fails the view of an old migration:
    head: {migrations/V3__rename.sql: alter table db.s.orders rename column note to remark}
    verdict: breaks
    impacts: [removed orders.note, added orders.remark, "fails notes :2", fails notes.note]
    says: ["`orders.note` is renamed to `remark`."]
  a view that the new migration recreates is fixed:
    head:
      migrations/V3__rename.sql: |
        alter table db.s.orders rename column note to remark;
        create or replace view db.s.notes as select id, remark as note from db.s.orders;
    verdict: changes
    impacts: [removed orders.note, added orders.remark]
  a retyped column changes what is made from it:
    head: {migrations/V3__retype.sql: "alter table db.s.orders alter column amount set data type number(12, 2)"}
    verdict: changes
    impacts: [changed orders.amount, changed total.total]
    says: [changes type from]
  an added column is safe:
    head: {migrations/V3__add.sql: alter table db.s.orders add column paid boolean}
    verdict: safe
    impacts: [added orders.paid]
  a column may be copied before a later migration drops it:
    head:
      migrations/V3__keep.sql: create table db.s.kept as select id, amount from db.s.snapshot
      migrations/V4__drop.sql: alter table db.s.snapshot drop column amount
    verdict: changes
    impacts: [added kept, removed snapshot.amount]
  a dropped table fails its readers:
    head: {migrations/V3__drop.sql: drop table db.s.orders}
    verdict: breaks
    impacts: [removed orders, "fails total :1", "fails notes :2"]
  deleting an applied migration undoes nothing, though Flyway may refuse it:
    head: {migrations/V2__backfill.sql: null}
    verdict: unknown
    says: [ignoreMigrationPatterns]
  a table that only the warehouse knows:
    base: {jobs/kinds.sql: create or replace table db.m.kinds as select kind from db.raw.events}
    head: {migrations/V3__drop.sql: alter table db.raw.events drop column kind}
    verdict: breaks
    impacts: [removed events.kind, "fails kinds :1", fails kinds.kind]
  a version that is taken:
    head: {migrations/V2.0__other.sql: create table db.s.other (id int)}
    verdict: breaks
    impacts: [added other, fails V2_0__other]
  the same version for another database:
    base: {db/mysql/V1__a.sql: create table a (id int)}
    head: {db/oracle/V1__a.sql: create table b (id int)}
    verdict: safe
    impacts: [added b]
  a version before one that is applied:
    head: {migrations/V1.5__other.sql: create table db.s.other (id int)}
    verdict: unknown
    impacts: [added other]
  Flyway refuses even a comment in an applied migration:
    head: {migrations/V2__backfill.sql: "create table db.s.snapshot as select id, amount from db.s.orders -- once"}
    verdict: breaks
    impacts: [fails V2__backfill]
  schemachange never runs the edit:
    base: {migrations/schemachange-config.yml: "config-version: 1"}
    head: {migrations/V2__backfill.sql: "create table db.s.snapshot as select id, amount, note from db.s.orders"}
    verdict: unknown
    impacts: [added snapshot.note]
    says: [will not run the edit]
