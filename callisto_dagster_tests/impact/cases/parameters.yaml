base:
  orders.sql: create or replace table db.s.orders as select id, amount from db.raw.sales
head:
  orders.sql: create or replace table db.s.orders as select id from db.raw.sales
verdict: breaks
impacts: [removed orders.amount, "fails total :1", fails total.total]
cases:
  a reader's schema:
    base: {total.sql: "create table db.m.total as select sum(amount) as total from {{ params.schema }}.orders"}
  a part of a reader's database:
    base: {total.sql: "create table db.m.total as select sum(amount) as total from db_{{ params.env }}.s.orders"}
  a migration's placeholder:
    base: {total.sql: create table db.m.total as select sum(amount) as total from db.s.orders}
    head: {migrations/V2__drop.sql: "alter table ${db}.s.orders drop column amount"}
  one parameter in two tools:
    base:
      orders.sql: ""
      migrations/V1__make.sql: "create table ${schema}.orders (id int, amount int)"
      total.sql: "create table db.m.total as select sum(amount) as total from {{ params.schema }}.orders"
    head: {migrations/V2__drop.sql: "alter table ${schema}.orders drop column amount"}
  two parameters are two schemas:
    base:
      orders.sql: "create table {{ params.mart }}.orders as select id, amount from db.raw.sales"
      total.sql: "create table db.m.total as select sum(amount) as total from {{ params.raw }}.orders"
    head: {orders.sql: "create table {{ params.mart }}.orders as select id from db.raw.sales"}
    verdict: changes
    impacts: [removed orders.amount]
  a table is not what it is made from:
    base:
      sales.sql: "create table db.raw.sales as select id, amount from {{ params.source }}.orders"
    verdict: changes
    impacts: [removed orders.amount]
  both sides of a condition on an unknown parameter are read:
    base: {both.sql: &both "create table s.both as select a from s.one {% if not params.all %} where b > 1 {% endif %}"}
    head: {both.sql: "create table s.both as select a from s.one {% if not params.all %} where b > 2 {% endif %}"}
    verdict: changes
    impacts: [changed both.a]
  a refactor of one of them is safe:
    base: {both.sql: "create table s.both as select a from s.one {% if is_init() %} where b > 1 {% endif %}"}
    head: {both.sql: "create table s.both as select o.a from s.one o {% if is_init() %} where o.b > 1 {% endif %}"}
    verdict: safe
    impacts: []
  a failure in one of them is in doubt:
    base: {both.sql: *both, one.sql: "create table s.one (a int, b int)"}
    head: {one.sql: "create table s.one (a int)"}
    verdict: unknown
    impacts: [removed one.b, changed both.a, "fails both inferred :1"]
